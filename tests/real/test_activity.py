"""What the real Claude Code and Codex are doing, and the limits that end one that is stuck."""

import itertools
import json
import time
from contextlib import closing

import pytest

from hydrad.system.times import to_text
from tests.rig.activity import becomes
from tests.rig.api import Step
from tests.rig.clients import MARK, Sandbox, bash, claude, subagent
from tests.rig.home import eventually, unbroken_chains

GATE = "touch started; until [ -e go ]; do sleep 0.1; done"


@pytest.fixture(params=["claude-code", "codex"])
def sandbox(home, request):
    with closing(Sandbox(home, request.param)) as opened:
        yield opened


def only_session(home):
    return eventually(lambda: home.client.status()["sessions"], timeout=60)[0]["session"]


def kill_9(home, program):
    for process in home.processes(program):
        process.kill()


def governed(sandbox, *limits):
    report = sandbox.home.path / "report.json"
    command = sandbox.profile.command()
    done = sandbox.run("hydrad", "run", *limits, "--report", report, "--", *command)
    return done, json.loads(report.read_text())


def test_claude_code_with_nothing_installed_waits_works_is_ready_and_dies(daemon, real_claude):
    real_claude.api.script(main=[Step([bash(GATE)])])
    flags = "--model", "claude-sonnet-4-6", "--permission-mode", "default"
    with real_claude.terminal("claude", *flags, "RUN:main") as terminal:
        terminal.shows("Do you want to proceed?")
        becomes(daemon, name := only_session(daemon), "waiting")
        eventually(lambda: terminal.press("Enter") or (real_claude.project / "started").exists())
        becomes(daemon, name, "working")
        (real_claude.project / "go").touch()
        becomes(daemon, name, "ready")
        kill_9(daemon, "claude")
        assert eventually(lambda: daemon.events("ended"))[0]["reason"] == "died"
    assert [event["to"] for event in daemon.events("activity")][-3:] == [
        "waiting",
        "working",
        "ready",
    ]
    assert unbroken_chains(daemon.events()) == {}


def test_codex_with_hooks_waits_works_is_ready_and_dies(daemon, real_codex):
    tool, input = real_codex.profile.shell(GATE)
    asking = input | {"sandbox_permissions": "require_escalated", "justification": "May I?"}
    asking["yield_time_ms"] = 30_000  # or Codex would go on without the command's result
    real_codex.api.script(main=[Step([(tool, asking)])])
    flags = "--dangerously-bypass-hook-trust", "-a", "on-request", "-s", "read-only"
    with real_codex.terminal("hydrad", "run", "--", "codex", *flags, "RUN:main") as terminal:
        terminal.shows("May I?")
        becomes(daemon, name := only_session(daemon), "waiting")
        eventually(lambda: terminal.press("Enter") or (real_codex.project / "started").exists())
        becomes(daemon, name, "working")
        assert "function_call_output" not in "".join(real_codex.api.prompts("main"))
        (real_codex.project / "go").touch()
        becomes(daemon, name, "ready")
        kill_9(daemon, "codex")
        assert eventually(lambda: daemon.events("ended"))[0]["reason"] == "died"
    assert [event["to"] for event in daemon.events("activity")] == ["waiting", "working", "ready"]


def test_a_headless_turn_ends_ready_and_its_exit_is_no_death(daemon, real_claude):
    real_claude.api.script(main=[Step([bash()])])
    real_claude.run(*claude())
    [end] = eventually(lambda: daemon.events("ended"))
    assert (end["reason"], end["activity"]) == ("exit", "ready")


def test_an_api_error_is_failed(daemon, sandbox):
    sandbox.api.script(main=itertools.repeat(Step(status=400)))
    sandbox.run(*sandbox.profile.command())
    eventually(lambda: [e["to"] for e in daemon.events("activity")] == ["failed"])


def test_a_usage_limit_is_limited_with_its_reset(daemon, sandbox):
    resets_at = int(time.time()) + 3600
    sandbox.api.script(main=itertools.repeat(sandbox.profile.limit(resets_at)))
    sandbox.run(*sandbox.profile.command(), env=sandbox.profile.on_a_plan)
    [event] = eventually(lambda: daemon.events("activity"))
    assert (event["to"], event["resets_at"]) == ("limited", to_text(resets_at))
    [quota] = daemon.client.status()["quota"]
    assert (quota["window"], quota["used_pct"]) == ("five_hour", 100)


def test_max_repeats_ends_a_loop(sandbox):
    sandbox.api.script(main=[Step([sandbox.profile.shell(f"{MARK}; false")])] * 30)
    done, report = governed(sandbox, "--max-repeats", 5)
    assert (done.returncode, report["exceeded"], report["activity"]) == (123, "repeats", "looping")
    assert sandbox.tools_run() == report["counters"]["repeats"] == 5


def test_a_looping_agent_is_told_so_once(sandbox):
    sandbox.api.script(main=[Step([sandbox.profile.shell()])] * 7)
    assert governed(sandbox, "--advise")[0].returncode == 0
    assert sandbox.api.prompts("main")[-1].count("has repeated the same tool call") == 1


def test_the_same_command_with_new_results_is_no_loop(sandbox):
    sandbox.api.script(main=[Step([sandbox.profile.shell(f"{MARK}; wc -l marks")])] * 4)
    done, report = governed(sandbox, "--max-repeats", 2)
    assert (done.returncode, sandbox.tools_run(), report["activity"]) == (0, 4, "ready")


def test_max_stall_ends_a_hung_agent(sandbox):
    sandbox.api.script(main=[Step([sandbox.profile.shell("sleep 600")])])
    done, report = governed(sandbox, "--max-stall", "4s")
    assert (done.returncode, report["exceeded"]) == (123, "stall")
    assert "the limit of 4s without progress was reached" in done.stderr
    eventually(lambda: not sandbox.left_running())


def test_a_parent_whose_subagent_works_for_long_does_not_stall_its_run(real_claude):
    work = [Step([bash(f"sleep 1; {MARK} # {n}")]) for n in range(12)]
    real_claude.api.script(main=[Step([subagent("sub", run_in_background=False)])], sub=work)
    done, _ = governed(real_claude, "--max-stall", "10s")
    assert (done.returncode, real_claude.tools_run()) == (0, 12)
