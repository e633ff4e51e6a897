"""The real clients' shared services: a run's work stays out, and other people's is left alone."""

import json
import time
from contextlib import closing

import pytest

from tests.rig.api import Step
from tests.rig.clients import Sandbox, bash
from tests.rig.home import eventually, put

pytestmark = [pytest.mark.long, pytest.mark.timeout(300)]

SWITCH = "CLAUDE_CODE_DISABLE_AGENT_VIEW"


def endless(shell, file):
    return [Step([shell(f"sleep 0.3; echo {n} >> {file}")]) for n in range(900)]


def count(box, file):
    path = box.project / file
    return len(path.read_text().split()) if path.exists() else 0


def goes_on(box, file):
    before = count(box, file)
    return eventually(lambda: count(box, file) > before + 3, timeout=90)


def has_stopped(box, script):
    before = len(box.api.prompts(script))
    time.sleep(4)
    return len(box.api.prompts(script)) == before


def ended(box):
    [event] = eventually(lambda: box.home.events("run_ended"), timeout=90)
    return event


def set_up(box, **env):
    """Let background jobs work: they get their variables and permissions from the settings."""
    ours = {x: y for x, y in box.env.items() if x.startswith(("ANTHROPIC", "CLAUDE", "DISABLE"))}
    settings = {"permissions": {"allow": ["Bash"]}, "model": "claude-sonnet-4-6", "env": ours | env}
    put(box.home.claude_settings, settings)
    assert box.run("hydrad", "install", "--no-service", "--agent", "claude-code").returncode == 0


@pytest.fixture
def claude(daemon, real_claude):
    real_claude.allow_services()
    real_claude.profile.skip_welcome(daemon.path, real_claude.project)
    scripts = {"main": endless(bash, "marks"), "other": endless(bash, "theirs")}
    real_claude.api.script(first=[Step()], **scripts)
    set_up(real_claude)
    return real_claude


def start_theirs(box):
    assert box.run("claude", "--bg", "RUN:other").returncode == 0
    goes_on(box, "theirs")


def jobs(box):
    roster = box.home.path / ".claude/daemon/roster.json"
    return json.loads(roster.read_text())["workers"] if roster.exists() else {}


@pytest.mark.parametrize("is_service_up", [False, True])
def test_no_key_or_command_takes_a_session_out_of_its_run(claude, is_service_up):
    if is_service_up:
        start_theirs(claude)
    with claude.terminal("hydrad", "run", "--max-calls", 3, "claude", "RUN:first") as terminal:
        terminal.shows("done")
        terminal.press("Left", "Left")
        for command in "/bg", "/background":
            refusal = f"Unknown command: {command}"
            terminal.enter(f"{command} RUN:main", lambda x=refusal: x in terminal.screen())
        terminal.enter("/fork RUN:main", lambda: claude.api.prompts("main"))
        assert (ended(claude)["status"], claude.tools_run()) == (123, 3)
    assert len(jobs(claude)) == is_service_up
    assert has_stopped(claude, "main")


@pytest.mark.parametrize("program", ["claude", "$HOME/bin/claude"])
def test_nor_does_a_tool_call(claude, program):
    claude.api.script(first=[Step([bash(f"{program} --bg RUN:main")]), Step()])
    command = claude.profile.command("RUN:first")
    done = claude.run("hydrad", "run", "--max-calls", 3, "--", *command)
    # Past the shims, the client itself refuses, unless the supervisor sees it first.
    assert done.returncode == 125 or "is disabled by" in claude.api.prompts("first")[-1]
    assert (jobs(claude), claude.api.prompts("main")) == ({}, [])


@pytest.mark.parametrize("is_service_up", [False, True])
def test_a_session_that_leaves_even_so_is_stopped_and_no_other(claude, is_service_up):
    set_up(claude, **{SWITCH: "0"})
    if is_service_up:
        start_theirs(claude)
    with claude.terminal("hydrad", "run", "--max-calls", 3, "claude", "RUN:first") as terminal:
        terminal.shows("done")
        terminal.enter("/bg RUN:main", lambda: len(jobs(claude)) > is_service_up)
        event = ended(claude)
    assert (event["status"], "in Claude Code was stopped" in event["why"]) == (125, True), event
    assert has_stopped(claude, "main")
    if not is_service_up:  # this service has the ended run's id, and passes it to every job
        start_theirs(claude)
        claude.home.stop()
    goes_on(claude, "theirs")


@pytest.mark.parametrize("flags", [(), ("--max-calls", 2)])
def test_a_service_that_the_agent_view_starts_is_no_part_of_the_run(claude, flags):
    with claude.terminal("hydrad", "run", *flags, "--", "claude", "agents"):
        eventually((claude.home.path / ".claude/daemon.lock").exists, timeout=60)
        start_theirs(claude)
        [started] = claude.home.events("run_started")
        claude.run("hydrad", "stop", started["run"])
        event = ended(claude)
    assert (event["status"], event["counters"]["tokens"], event["sessions"]) == (121, 0, [])
    goes_on(claude, "theirs")


def test_a_job_from_the_agent_view_is_the_runs_own(claude):
    with claude.terminal("hydrad", "run", "--max-calls", 2, "--", "claude", "agents") as terminal:
        eventually((claude.home.path / ".claude/daemon.lock").exists, timeout=60)
        start_theirs(claude)
        terminal.enter(
            "RUN:main", lambda: claude.api.prompts("main") or "exit" in terminal.screen()
        )
        event = ended(claude)
    assert (event["status"], "in Claude Code was stopped" in event["why"]) == (125, True), event
    assert has_stopped(claude, "main")
    goes_on(claude, "theirs")


def servers(box, word):
    return [x for x in box.left_running() if x.status() != "zombie" and word in x.cmdline()]


@pytest.mark.parametrize(
    ("agent", "command", "word"),
    [
        ("codex", "codex app-server daemon start", "--managed-daemon"),
        ("qwen", "qwen daemon start", "--no-token-qr"),
    ],
)
def test_a_server_is_started_outside_a_run_or_under_a_budget_not_at_all(home, agent, command, word):
    with closing(Sandbox(home, agent)) as box:
        box.allow_services()
        refused = box.run("hydrad", "run", "--max-calls", 3, "--", *command.split())
        assert (refused.returncode, "shared service" in refused.stderr) == (125, True)
        assert servers(box, word) == []
        done = box.run("hydrad", "run", "--", "sh", "-c", command)
        assert (done.returncode, "was ended" in done.stderr) == (0, False), done.stderr
        [server] = servers(box, word)
        assert "HYDRAD_RUN" not in server.environ()


@pytest.mark.parametrize("flags", [(), ("--max-calls", 2)])
def test_codex_in_a_run_starts_no_server(daemon, real_codex, flags):
    box = real_codex
    box.allow_services()
    box.api.script(main=[Step([box.profile.shell()]), Step()])
    with box.terminal("hydrad", "run", *flags, "--", *box.profile.interactive(), "RUN:main"):
        eventually(box.tools_run, timeout=90)
        assert servers(box, "--managed-daemon") == []


def test_a_server_that_codex_starts_past_the_shims_goes_on_for_others(daemon, real_codex):
    box = real_codex
    box.allow_services()
    with box.terminal("hydrad", "run", "--", "sh", "-c", "$HOME/bin/codex; true") as terminal:
        terminal.shows("Ask Codex")
        [server] = eventually(lambda: servers(box, "--managed-daemon"), timeout=60)
        box.run("hydrad", "stop", box.home.events("run_started")[0]["run"])
        assert ended(box)["status"] == 121
    assert servers(box, "--managed-daemon") == [server]
