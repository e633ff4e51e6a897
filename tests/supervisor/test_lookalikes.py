"""A program that only shares an agent's name is left alone, and a client is known in any form."""

import shutil

import pytest

from hydrad.agents import AGENTS
from hydrad.agents.interface.launching import StillStarting
from hydrad.supervisor import host, kernel
from tests.rig.fakes import fake_client
from tests.rig.home import put
from tests.supervisor.conftest import CLAUDE

SPENDS = "hydrad record s claude-sonnet-4-6 1k --spend input=1k > /dev/null"


def capped(home, script):
    """Run a script under a budget, to which it charges something itself."""
    env = {"PATH": f"{home.path}/bin:{home.env['PATH']}"}
    return home.run("hydrad", "run", "--max-cost", 5, "sh", "-c", f"{SPENDS}; {script}", env=env)


def test_a_namesake_gets_its_own_arguments_and_ends_nothing(home):
    put(home.path / "bin/pi", '#!/bin/sh\necho "$*" >> calls').chmod(0o755)
    put(home.path / "bin/gemini", '#!/bin/sh\necho "$@"').chmod(0o755)
    shutil.copy("/bin/sh", home.path / "codex")
    shutil.copy("/bin/sh", home.path / "node")
    put(home.path / "exec", "sleep 1")
    put(home.path / "src/package.json", {"name": "my-app"})
    put(home.path / "src/gemini.js", "echo once >> calls; sleep 1")
    script = "pi 10; gemini --sandbox -p x; ./node src/gemini.js -p x & ./codex exec; wait"
    done = capped(home, script)
    assert (done.returncode, done.stdout) == (0, "--sandbox -p x\n"), done.stderr
    assert (home.path / "calls").read_text() == "10\nonce\n"


def test_a_namesake_as_the_command_may_start_agents_like_any_script(home, agent):
    put(home.path / "pi", "#!/bin/sh\nclaude -p 'step && step && step'").chmod(0o755)
    done = home.run("hydrad", "run", "--max-calls", 2, "./pi")
    assert (done.returncode, "governing the agents that ./pi starts" in done.stderr) == (123, True)


@pytest.mark.parametrize(
    ("real", "wrapper"),
    [
        ("share/claude/versions/2.1.358", None),  # the native installer, and Homebrew
        ("store/.claude-wrapped", '#!/bin/sh\nexec "$HOME/store/.claude-wrapped" "$@"'),  # Nix
        ("tools/claude", '#!/bin/sh\n"$HOME/tools/${0##*/}" "$@"'),  # a version manager's shim
    ],
)
def test_a_client_outside_npm_is_known_by_its_answer(home, real, wrapper):
    put(home.path / real, CLAUDE).chmod(0o755)
    if wrapper:
        put(home.path / "claude", wrapper).chmod(0o755)
    else:
        (home.path / "claude").symlink_to(real)
    done = home.run("hydrad", "run", "--max-calls", 2, "./claude", "-p", "true", "--bare")
    assert (done.returncode, "--bare switches" in done.stderr) == (125, True)


def test_a_chore_is_left_alone_by_a_shim_by_its_path_and_as_the_command(home):
    fake_client(home.path / "bin/claude", '#!/bin/sh\necho "$*"')
    codex = fake_client(home.path / "codex")
    put(home.path / "exec", "sleep 1")
    done = capped(home, f"claude --bare --help; {codex} exec --help")
    assert (done.returncode, done.stdout) == (0, "--bare --help\n"), done.stderr
    done = home.run("hydrad", "run", "--max-cost", 5, "bin/claude", "--bare", "--help")
    assert (done.returncode, done.stdout) == (0, "--bare --help\n"), done.stderr


def test_a_probe_that_is_only_slow_is_told_from_one_that_fails(home, monkeypatch):
    class NoSignals:
        def release_for_exec(self):
            pass

    def wait(fd, seconds):
        return bool(kernel.readable([fd], seconds))

    machine = host.hosts(lambda: home.path, NoSignals(), wait)(AGENTS["codex"], home.env)
    assert machine.ask(["true"], [], bool) is None
    assert not machine.prints(["true"], "codex-cli")
    monkeypatch.setattr(host, "PROBE_TIMEOUT", 0.05)
    with pytest.raises(StillStarting):
        machine.ask(["sleep", "100"], [], bool)
    assert machine.prints(["sleep", "100"], "codex-cli")
