"""What is asked of a client before it starts: its version, its hooks, and its command line."""

import signal

import pytest

from hydrad.agents.claude_code.arguments import options_in
from hydrad.agents.codex.arguments import subcommand_in
from tests.rig.fakes import fake_client
from tests.rig.home import eventually, put

# Asked about its hooks, it hangs. Started for real, it leaves its arguments.
CODEX = """#!/bin/sh
case "$*" in
  --version) echo "codex-cli ${VERSION-0.177.4}" ;;
  *app-server) grep SigBlk /proc/self/status > probed; exec sleep 100 ;;
  *) echo "$*" > ran ;;
esac
"""


@pytest.fixture
def codex(home):
    fake_client(home.path / "bin/codex", CODEX)
    home.env["PATH"] = f"{home.path}/bin:{home.env['PATH']}"


def test_the_deadline_ends_a_probe_that_hangs(home, codex):
    done = home.run("hydrad", "run", "--max-calls", 3, "--timeout", "1s", "codex", "exec")
    assert (done.returncode, (home.path / "ran").exists(), home.processes()) == (124, False, [])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_probe_that_hangs(home, codex, number):
    argv = "env", "--default-signal", "hydrad", "run", "--max-calls", 3, "codex", "exec"
    front, probed = home.spawn(*argv), home.path / "probed"
    assert int(eventually(lambda: probed.exists() and probed.read_text()).split()[1], 16) == 0
    front.send_signal(number)
    assert (front.wait(), home.processes()) == (128 + number, [])
    assert not (home.path / "ran").exists()


@pytest.mark.parametrize(
    ("words", "subcommand"),
    [
        ("--profile review", None),
        ("-p review exec", "exec"),
        ("-preview", None),
        ("--model=exec review", "review"),
        ("-i a.png review", None),
        ("exec review", "exec"),
        ("-- review", None),
    ],
)
def test_only_codexs_subcommand_is_taken_for_one(words, subcommand):
    assert subcommand_in(words.split()) == subcommand


@pytest.mark.parametrize("words", ["queue hello", "--remote ws://elsewhere", "exec --cloud"])
def test_a_codex_that_would_work_elsewhere_is_refused(home, codex, words):
    done = home.run("hydrad", "run", "--timeout", "1m", "codex", *words.split())
    assert (done.returncode, "this process tree" in done.stderr) == (125, True)


def test_codex_with_a_profile_called_review_stays_in_the_process_tree(home, codex):
    assert home.run("hydrad", "run", "codex", "--profile", "review").returncode == 0
    assert (home.path / "ran").read_text().endswith(" --no-daemon --profile review\n")


@pytest.mark.parametrize(
    ("words", "options"),
    [
        ("--model -p", {"--model": "-p"}),
        ("--settings=a --settings b -p hello", {"--settings": "b", "-p": ""}),
        ("--system-prompt --bare", {"--system-prompt": "--bare", "--bare": ""}),
        ("--system-prompt=--bare", {"--system-prompt": "--bare"}),
        ("-- --bg", {}),
    ],
)
def test_claudes_options_are_read_as_it_reads_them(words, options):
    assert options_in(words.split()) == options


@pytest.mark.parametrize(
    ("flags", "version", "floor"),
    [
        (["--max-calls", 3], "2.1.294", "2.1.295"),
        (["--max-calls", 3], "2.1.295", None),
        (["--max-calls", 3], "2.1.1000", None),
        (["--max-calls", 3], "a build of my own", None),
        (["--advise"], "2.1.279", "2.1.280"),
        (["--advise"], "2.1.280", None),
        (["--timeout", "1m"], "1.0.0", None),
    ],
)
def test_a_run_needs_a_claude_that_can_do_what_it_asks(agent, flags, version, floor):
    agent.start("step", *flags, env={"VERSION": version})
    assert agent.finish() == ((125, 0) if floor else (0, 1))
    assert not floor or f"upgrade it to {floor} or later" in agent.said


@pytest.mark.parametrize(
    ("argv", "version", "floor"),
    [(["codex"], "0.155.1", "0.156.0"), (["--max-calls", 3, "codex", "e"], "0.144.6", "0.145.0")],
)
def test_a_run_needs_a_codex_that_can_do_what_it_asks(home, codex, argv, version, floor):
    done = home.run("hydrad", "run", *argv, env={"VERSION": version})
    assert (done.returncode, (home.path / "ran").exists()) == (125, False)
    assert f"upgrade it to {floor} or later" in done.stderr


def test_install_leaves_the_settings_of_too_old_a_claude_alone(home, agent):
    done = home.run("hydrad", "install", "--no-service", env={"VERSION": "2.1.138"})
    assert (done.returncode, home.claude_settings.exists()) == (1, False)
    assert "upgrade it to 2.1.139 or later" in done.stderr
    home.run("hydrad", "install", "--no-service", env={"VERSION": "2.1.139"}, check=True)


@pytest.mark.parametrize(("version", "floors"), [("2.1.138", 2), ("2.1.294", 1), ("2.1.295", 0)])
def test_doctor_names_each_floor_that_the_client_is_below(home, agent, version, floors):
    put(home.path / "bin/systemctl", "#!/bin/sh\nexit 1\n").chmod(0o755)
    put(home.claude_settings, {})
    said = " ".join(home.run("hydrad", "doctor", env={"VERSION": version}).stdout.split())
    assert said.count("upgrade it to 2.1.") == floors
