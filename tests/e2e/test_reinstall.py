"""A run goes on, with every call counted, while its installation is taken away and put back."""

import json
import os
import shutil
import site
import subprocess
import sys
import time
from contextlib import closing, contextmanager

import pytest

from tests.rig.api import Step
from tests.rig.clients import Sandbox
from tests.rig.home import BIN, ROOT, eventually, put
from tests.rig.profiles import PROFILES

# Stands in for Claude Code, and calls the hook that the run's plugin names. `claude -p N` runs a
# tool for each of N lines of its input.
CLAUDE = """#!/bin/sh
[ "$1" = --version ] && { echo 2.1.358; exit; }
hook=$(grep -o '/[^"]*/hydrad-hook' "${CLAUDE_CODE_PLUGIN_DIRS##*:}/hooks/hooks.json" | head -1)
echo "$hook" >> hooks
for _ in $(seq "$2"); do
  read -r id
  told='{"session_id":"'$$'","hook_event_name":"PreToolUse","tool_use_id":"'$id'"}'
  answer=$(echo "$told" | "$hook" --agent claude-code --via run) && [ -z "$answer" ] || exit 1
  echo "$id" >> marks
done
"""


@pytest.fixture
def venv(home):
    """Install a copy of the package, with this environment's dependencies, first on PATH."""
    folder = home.path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    packages = next(folder.glob("lib/*/site-packages"))
    shutil.copytree(ROOT / "hydrad", packages / "hydrad")
    shutil.copytree(ROOT / "registry", packages / "hydrad/data/registry")
    put(packages / "dependencies.pth", site.getsitepackages()[0])
    for name in "hydrad", "hydrad-hook":
        program = (BIN / name).read_text().partition("\n")[2]
        put(folder / "bin" / name, f"#!{folder}/bin/python\n{program}").chmod(0o755)
    home.env["PATH"] = f"{folder}/bin:{home.path}/bin:/usr/bin:/bin"
    return folder


@contextmanager
def without(venv, *patterns):
    found = [path for pattern in patterns for path in venv.glob(pattern)]
    assert len(found) == len(patterns)
    for path in found:
        path.rename(f"{path}~")
    yield
    for path in found:
        os.rename(f"{path}~", path)


GAPS = {
    "pip": ("bin/hydrad", "bin/hydrad-hook", "lib/*/*/hydrad", "lib/*/*/dependencies.pth"),
    "a new environment": ("bin", "lib"),
    "half installed": ("lib/*/*/hydrad/agents/pi/extension.js",),
}


def marks(home):
    path = home.path / "marks"
    return path.read_text().split() if path.exists() else []


def the_daemon(home):
    [found] = [x for x in home.processes() if "hydrad.daemon" in x.cmdline()]
    return found


@pytest.mark.parametrize("gap", GAPS)
def test_hooks_shims_and_a_lost_daemon_all_outlast_the_gap(home, venv, gap):
    put(home.path / "bin/claude", CLAUDE).chmod(0o755)
    script = "claude -p 3; touch between; claude -p 9"
    flags = "--max-calls", 5, "--report", "report"
    run = home.spawn("hydrad", "run", *flags, "sh", "-c", script, stdin=subprocess.PIPE, bufsize=0)

    def step(*ids):
        run.stdin.write("".join(f"{each}\n" for each in ids).encode())

    step("a")
    eventually(lambda: marks(home), timeout=60)
    with without(venv, *GAPS[gap]):
        step("b")
        eventually(lambda: len(marks(home)) == 2)  # no hook waits for the package
        the_daemon(home).kill()
        step("c")
        time.sleep(1.5)  # in which the supervisor tries to start another
    eventually((home.path / "between").exists, timeout=60)
    step("d")
    eventually(lambda: len(marks(home)) == 4, timeout=60)
    step("e", "f", "g")
    assert (run.wait(60), marks(home)) == (123, [*"abcde"])
    assert json.loads((home.path / "report").read_text())["counters"]["capability_calls"] == 5
    (home.state / "daemon.log").unlink()  # with the errors of those that could not start


@pytest.mark.parametrize("gap", GAPS)
def test_an_agent_that_starts_in_the_gap_waits_for_its_hooks(home, venv, gap):
    put(home.path / "bin/claude", CLAUDE).chmod(0o755)
    script = "echo; read _; echo a | claude -p 1"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    run = home.spawn(
        "hydrad", "run", "--max-calls", 5, "--report", "report", "sh", "-c", script, **pipes
    )
    run.stdout.readline()
    with without(venv, *GAPS[gap]):
        run.stdin.write(b"\n")
        time.sleep(1)
        assert run.poll() is None
    assert (run.wait(60), marks(home)) == (0, ["a"])
    assert json.loads((home.path / "report").read_text())["counters"]["capability_calls"] == 1


def test_a_hook_with_no_supervisor_starts_the_daemon_once_the_package_is_back(home, venv):
    put(home.path / "bin/claude", CLAUDE).chmod(0o755)
    orchestrator = (
        "import os, subprocess; from hydrad.client import Client\n"
        "with Client().run(max_capability_calls=2) as run:\n"
        "    subprocess.run(['claude', '-p', '3'], env={**os.environ, **run.env})"
    )
    run = home.spawn("python", "-c", orchestrator, stdin=subprocess.PIPE, bufsize=0)
    run.stdin.write(b"a\n")
    eventually(lambda: marks(home), timeout=60)
    with without(venv, *GAPS["a new environment"]):
        the_daemon(home).kill()
        run.stdin.write(b"b\nc\n")
        time.sleep(1)
    assert (run.wait(60), marks(home)) == (0, ["a", "b"])


def test_the_hook_has_one_path_for_every_run_and_follows_an_upgrade(home, venv):
    put(home.path / "bin/claude", CLAUDE).chmod(0o755)
    source = next(venv.glob("lib/*/*/hydrad/hook.py"))
    for release in "old", "new":
        source.write_text(f"{source.read_text()}\nopen({release!r}, 'w').close()\n")
        assert home.run("hydrad", "run", "claude", "-p", 1, input="a\n").returncode == 0
    first, second = (home.path / "hooks").read_text().split()
    assert first == second
    (home.path / "new").unlink()
    home.run(second, input="{}")
    assert (home.path / "new").exists()


@pytest.mark.long
@pytest.mark.timeout(600)
@pytest.mark.parametrize("agent", PROFILES)
def test_a_real_client_goes_on_through_a_real_reinstall(home, agent):
    def pip(*arguments):
        subprocess.run([sys.executable, "-m", "pip", "--quiet", *map(str, arguments)], check=True)

    pip("wheel", "--no-deps", "--wheel-dir", home.path, ROOT)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home.path / "venv"], check=True)
    install = "--python", home.path / "venv/bin/python", "install", next(home.path.glob("*.whl"))
    pip(*install)
    home.env["PATH"] = f"{home.path}/venv/bin:/usr/bin:/bin"
    with closing(Sandbox(home, agent)) as box:
        # Gemini CLI stalls against the mock at its 30th step, so it must take fewer.
        tool = f"echo x >> marks; sleep {2 if agent == 'gemini' else 0.2}; echo {{}}"
        box.api.script(main=[Step([box.profile.shell(tool.format(n))]) for n in range(900)])
        flags = "--max-calls", 800, "--report", "report"
        run = box.spawn("hydrad", "run", *flags, "--", *box.profile.command())
        eventually(box.tools_run, timeout=120)
        pip(*install, "--force-reinstall")
        after = box.tools_run()
        eventually(lambda: box.tools_run() > after + 1 or run.poll() is not None, timeout=120)
        assert run.poll() is None, run.communicate()[1]
        [started] = home.events("run_started")
        box.run("hydrad", "stop", started["run"])
        assert run.wait(60) == 121
        report = json.loads((box.project / "report").read_text())
        assert report["counters"]["capability_calls"] == box.tools_run()
        # A tool that was denied would have left a request with no mark.
        assert len(box.api.prompts("main")) <= box.tools_run() + 2
