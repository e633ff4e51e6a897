"""A run and a client's shared service, with a stand-in for Claude Code's."""

import json
import os
import sys

import psutil
import pytest

from hydrad.agents import AGENTS
from hydrad.agents.services import service_running
from hydrad.system.processes import process_of
from tests.rig.fakes import fake_client
from tests.rig.home import eventually, put

# Starts the service, which runs `job` as a shell script once that exists.
CLAUDE = """#!/bin/bash
case $1 in
  --version) echo 2.1.358 ;;
  -p) eval "$2" ;;
  agents) (setsid ./claude daemon run &> /dev/null &); echo up; read -r _ ;;
esac
"""
SERVICE = """import os, subprocess, time
open("service", "w").write(str(os.getpid()))
while not os.path.exists("job"):
    time.sleep(0.02)
subprocess.run(["sh", "job"])
time.sleep(600)
"""
# Is the file `stop`, so that the job's interpreter runs it for `claude stop ID`.
STOP = "import os, sys; os.kill(int(open(sys.argv[1]).read()), 15)"
TOLD = json.dumps({"session_id": "theirs", "hook_event_name": "PreToolUse", "tool_use_id": "t"})
PAST_THE_SHIMS = "setsid ./claude daemon run > /dev/null 2>&1 & until [ -s service ]; do :; done"


@pytest.fixture(autouse=True)
def client(home):
    fake_client(home.path / "bin/claude", CLAUDE)
    home.env["PATH"] = f"{home.path}/bin:{home.env['PATH']}"
    (home.path / "claude").symlink_to(os.path.realpath(sys.executable))
    put(home.path / "daemon", SERVICE)
    put(home.path / "stop", STOP)


def process_in(path):
    return psutil.Process(int(eventually(lambda: path.exists() and path.read_text().strip())))


def is_running(process):
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def give_job(home, script):
    """Have the service run a script for someone else, and return what that printed."""
    put(home.path / "next", f"({script}) > said 2>&1; touch finished").rename(home.path / "job")
    eventually((home.path / "finished").exists, timeout=60)
    return (home.path / "said").read_text()


@pytest.mark.parametrize("command", [("claude", "agents"), ("sh", "-c", "claude agents; :")])
def test_a_service_command_starts_a_service_that_is_no_part_of_the_run(daemon, command):
    run = daemon.spawn("hydrad", "run", "--max-calls", 1, "--", *command, stdin=-1, stdout=-1)
    service = process_in(daemon.path / "service")
    given = give_job(daemon, "(setsid sleep 600 & echo $! > orphan); env")
    assert not any(x in given for x in ("HYDRAD_RUN", "hydrad-shims", "DISABLE_AGENT_VIEW"))
    daemon.run("hydrad", "stop", daemon.events("run_started")[0]["run"])
    assert run.wait(30) == 121
    left = daemon.processes()
    assert {*left} == {service, process_in(daemon.path / "orphan")}


def test_a_runs_agent_is_told_to_stay_out_of_the_service(home):
    script = "echo $CLAUDE_CODE_DISABLE_AGENT_VIEW"
    assert home.run("hydrad", "run", "claude", "-p", script).stdout == "1\n"
    with home.client.run() as run:
        assert run.env["CLAUDE_CODE_DISABLE_AGENT_VIEW"] == "1"


@pytest.mark.parametrize("has_daemon", [True, False])
def test_a_service_that_has_a_runs_id_passes_none_of_its_limits_on(home, has_daemon):
    if has_daemon:
        home.serve()
    done = home.run("hydrad", "run", "--max-calls", 1, "sh", "-c", PAST_THE_SHIMS)
    assert (done.returncode, "Claude Code, which is left running" in done.stderr) == (125, True)
    assert give_job(home, f"echo '{TOLD}' | hydrad-hook; hydrad run true 2> /dev/null") == ""
    assert [(x["parent"], x["status"]) for x in home.events("run_ended")][1:] == [(None, 0)]


def test_nor_are_its_jobs_charged_to_the_open_run(daemon):
    script = f"{PAST_THE_SHIMS}; read _; true"
    run = daemon.spawn("hydrad", "run", "sh", "-c", script, stdin=-1)
    service = process_in(daemon.path / "service")
    assert give_job(daemon, f"echo '{TOLD}' | hydrad-hook") == ""
    run.communicate()
    [ended] = daemon.events("run_ended")
    assert (ended["status"], ended["counters"]["capability_calls"]) == (0, 0)
    assert is_running(service)


def test_an_orchestrator_is_told_that_its_budget_does_not_hold_there(daemon):
    with daemon.client.run(max_capability_calls=1) as run:
        daemon.run("sh", "-c", PAST_THE_SHIMS, env=run.env)
        assert give_job(daemon, f"echo '{TOLD}' | hydrad-hook") == ""
    [ended] = daemon.events("run_ended")
    assert (ended["stopped"], ended["counters"]["capability_calls"]) == ("ungoverned", 0)


@pytest.mark.parametrize(("flags", "status"), [(("--max-calls", 9), 125), ((), 0)])
def test_only_the_runs_own_job_is_stopped(home, flags, status):
    script = "echo $CLAUDE_CODE_PLUGIN_DIRS; read _; true"
    pipes = {"stdin": -1, "stdout": -1, "stderr": -1, "text": True}
    run = home.spawn("hydrad", "run", *flags, "claude", "-p", script, **pipes)
    ours = run.stdout.readline().strip()
    jobs, workers = {}, {}
    for name, source, plugins in (
        ("own", "slash", f"/users:{ours}"),
        ("unused", "spare", ours),
        ("theirs", "slash", "/tmp/hydrad-other/claude-code"),
    ):
        jobs[name] = job = home.spawn("./claude", "-c", "import time; time.sleep(600)")
        put(home.path / name, str(job.pid))
        workers[name] = {
            "pid": job.pid,
            "procStart": str(process_of(job.pid).started),
            "dispatch": {"source": source, "env": {"CLAUDE_CODE_PLUGIN_DIRS": plugins}},
        }
    put(home.path / ".claude/daemon/roster.json", {"workers": workers})
    if flags:
        run.wait(30)
    said = run.communicate()[1]
    assert (run.returncode, "job own in Claude Code was stopped" in said) == (status, True)
    assert [name for name, job in jobs.items() if job.poll() is not None] == ["own"]


def test_the_service_itself_is_no_command_for_a_run(home):
    done = home.run("hydrad", "run", "claude", "daemon", "run")
    assert (done.returncode, "works for others too" in done.stderr) == (125, True)


@pytest.mark.parametrize(
    ("agent", "line", "kind"),
    [
        ("claude-code", "/opt/claude/versions/2.1.358 daemon run --origin transient", "process"),
        ("claude-code", "claude --bg-pty-host a.sock 200 50", "process"),
        ("claude-code", "claude agents --json", "command"),
        ("claude-code", "claude -p stop", None),
        ("codex", "codex app-server --listen unix:// --managed-daemon", "process"),
        ("codex", "codex app-server daemon pid-update-loop", "process"),
        ("codex", "codex -c a=b app-server daemon start", "hidden work"),
        ("codex", "codex app-server proxy", "hidden work"),
        ("codex", "codex remote-control start", "hidden work"),
        ("codex", "codex app-server daemon stop", "command"),
        ("codex", "codex app-server --listen stdio://", None),
        ("codex", "codex exec daemon", None),
        ("qwen", "node /lib/qwen-code/cli.js serve --port 4170 --no-token-qr", "process"),
        ("qwen", "qwen daemon start", "hidden work"),
        ("qwen", "qwen attach --session s", "hidden work"),
        ("qwen", "qwen daemon status", "command"),
        ("qwen", "qwen daemon start --help", "command"),
        ("qwen", "node /lib/qwen-code/cli.js serve", None),
    ],
)
def test_what_belongs_to_a_service(agent, line, kind):
    service, argv = AGENTS[agent].service, line.split()
    if service_running(argv) is AGENTS[agent]:
        assert kind == "process"
    elif service.is_command(argv):
        assert kind == ("hidden work" if service.hides_work(argv) else "command")
    else:
        assert kind is None
