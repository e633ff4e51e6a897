"""The real Claude Code against the mock API."""

import itertools
import json

import pytest

from hydrad.agents.claude_code.hooks import installed_hooks
from tests.rig.api import Step
from tests.rig.clients import MARK, bash, claude, subagent
from tests.rig.home import BIN, ROOT, eventually, links, put, unbroken_chains

OUTPUT = "head -c 1000 /dev/zero | tr '\\0' y"


def forever(command=MARK, used=None):
    return (Step([bash(command)], tokens) for tokens in used or itertools.repeat(20_000))


def test_a_climb_and_a_compaction_reach_a_subscriber(daemon, real_claude):
    put(daemon.settings, "risk_model: first-passage")
    daemon.stop()
    daemon.serve()
    events = daemon.subscribe()
    levels = 40_000, 42_000, 44_000, 46_000, 100_000, 132_000, 170_000
    real_claude.api.script(main=[*forever("sleep 0.3", levels), Step(used=24_000)])
    assert real_claude.run(*claude()).returncode == 0
    seen = events.until(reason="compaction")
    assert [(e["type"], e.get("to"), e.get("reason")) for e in seen] == [
        ("mode", "normal", "discovered"),
        ("mode", "warning", "risk"),  # steps of 1, 1, 1 and 27 points give a risk of 0.51
        ("mode", "critical", "risk"),
        ("mode", "emergency", "level"),
        ("compacted", None, None),
        ("mode", "normal", "compaction"),
    ]
    assert [e["pct"] for e in seen[:4]] == [20, 50, 66, 85]
    assert daemon.session(seen[0]["session"])["pct"] == 12


def test_a_fork_is_announced_once_at_its_own_level(daemon, real_claude):
    real_claude.api.script(main=[*forever("true", [165_000]), Step(used=30_000), Step(used=31_000)])
    first = json.loads(real_claude.run(*claude("RUN:main", "--output-format", "json")).stdout)
    flags = "--resume", first["session_id"], "--fork-session", "--output-format", "json"
    fork = json.loads(real_claude.run(*claude("RUN:main", *flags)).stdout)["session_id"]
    assert daemon.session(fork)["used"] == 31_000
    assert links(e for e in daemon.events() if e["session"] == fork) == [(None, "normal")]


# Each limit's flags, the command that the agent loops on, its exit status, and the tools that run.
LIMITS = {
    "steps": (["--max-steps", 4], MARK, 123, 4),
    "capability_calls": (["--max-calls", 4], MARK, 123, 4),
    "value_bytes": (["--max-bytes", "5500"], f"{MARK}; {OUTPUT}", 123, 6),
    "deadline": (["--timeout", "8s"], f"{MARK}; [ $(wc -l < marks) -lt 3 ] || sleep 100", 124, 3),
}
# The first tool waits here, so that the daemon can be killed in mid-run.
GATE = "touch waiting; until [ -e go ]; do sleep 0.05; done; "


def governed(sandbox, flags, restart):
    """Runs it to its end, and returns its exit status and report."""
    home = sandbox.home
    run = sandbox.spawn("hydrad", "run", *flags, "--report", home.path / "report", "--", *claude())
    if restart:
        eventually((sandbox.project / "waiting").exists, timeout=30)
        home.kill()
        (sandbox.project / "go").touch()
        home.serve()
    else:
        (sandbox.project / "go").touch()
    _, stderr = run.communicate(timeout=60)
    assert stderr.splitlines()[-1].startswith("hydrad: "), stderr
    assert sandbox.left_running() == []
    unbroken_chains(home.events())
    return run.returncode, json.loads((home.path / "report").read_text())


@pytest.mark.parametrize("looper", ["main", "subagent"])
@pytest.mark.parametrize(
    ("limit", "restart"),  # the conformance suite has the others with a steady daemon
    [*((limit, True) for limit in LIMITS), ("steps", False), ("value_bytes", False)],
)
def test_a_limit_ends_an_endless_loop(daemon, real_claude, limit, looper, restart):
    flags, command, status, tools = LIMITS[limit]
    real_claude.api.script(main=forever(GATE + command))
    if looper == "subagent":
        real_claude.api.script(main=[Step([subagent("sub")])], sub=forever(GATE + command))
        tools -= (
            limit != "deadline"
        )  # starting it is a step, a call, and about a kilobyte of output
    exit_status, report = governed(real_claude, flags, restart)
    assert (exit_status, real_claude.tools_run()) == (status, tools)
    assert [event["limit"] for event in daemon.events("limit_exceeded")] == [limit]
    assert (report["type"], report["exceeded"]) == ("run_ended", limit)


@pytest.mark.parametrize("restart", [False, True], ids=["steady", "daemon-killed"])
@pytest.mark.parametrize("depth", [0, 1, 2])
def test_the_depth_limit_ends_endless_nesting(daemon, real_claude, depth, restart):
    def nest(level):
        return [Step([bash(GATE + MARK)]), Step([subagent(f"level{level + 1}")])]

    real_claude.api.script(main=nest(0), **{f"level{level}": nest(level) for level in (1, 2, 3)})
    status, report = governed(real_claude, ["--max-depth", depth], restart)
    assert (status, real_claude.tools_run()) == (123, depth + 1)
    assert [event["limit"] for event in daemon.events("limit_exceeded")] == ["recursion_depth"]
    assert report["counters"]["recursion_depth"] == depth


def test_stop_at_ends_the_run_between_steps_though_the_daemon_is_killed(daemon, real_claude):
    real_claude.api.script(main=forever(GATE + MARK, itertools.count(40_000, 30_500)))
    status, report = governed(real_claude, ["--stop-at", "emergency"], restart=True)
    assert (status, real_claude.tools_run(), report["stopped"]) == (122, 5, "stop_at")
    assert len(real_claude.api.prompts("main")) == 5
    assert daemon.events("limit_exceeded") == []


@pytest.mark.parametrize("restart", [False, True], ids=["steady", "daemon-killed"])
def test_stop_at_looks_at_the_main_session_and_ends_its_looping_subagent(
    daemon, real_claude, restart
):
    until_three = "until [ $(cat marks | wc -l) -ge 3 ]; do sleep 0.05; done"
    main = [Step([subagent("sub")]), Step([bash(until_three)]), Step([bash("true")], 161_000)]
    hold = f"{GATE}{MARK}; [ $(wc -l < marks) -lt 3 ] || sleep 3"
    real_claude.api.script(main=main, sub=forever(hold, itertools.repeat(162_000)))
    status, _ = governed(real_claude, ["--stop-at", "emergency"], restart)
    assert (status, real_claude.tools_run()) == (122, 3)


def test_exactly_three_tools_run_in_parallel_with_hooks_registered_twice(real_claude):
    own = {"type": "command", "command": "echo x >> own-hook"}
    settings = {"hooks": installed_hooks(str(BIN / "hydrad-hook"))}
    settings["hooks"]["SessionStart"].append({"hooks": [own]})
    put(real_claude.home.claude_settings, settings)
    real_claude.api.script(main=itertools.repeat(Step([bash(f"sleep 0.5; {MARK}")] * 5)))
    done = real_claude.run("hydrad", "run", "--max-calls", 3, "--", *claude())
    assert (done.returncode, real_claude.tools_run()) == (123, 3)
    assert "the limit of 3 tool calls was reached; 1 step, 3/3 calls" in done.stderr
    assert (real_claude.project / "own-hook").exists()
    assert json.loads(real_claude.home.claude_settings.read_text()) == settings


def test_a_workflow_agent_shares_the_budget(real_claude):
    script = "export const meta = {name: 'w', description: 'w', phases: []}\nawait agent('RUN:sub')"
    real_claude.api.script(main=[Step([("Workflow", {"script": script})])], sub=forever())
    done = real_claude.run("hydrad", "run", "--max-calls", 4, "--", *claude())
    assert (done.returncode, real_claude.tools_run()) == (123, 3)


def test_a_claude_that_the_agent_starts_shares_the_budget(real_claude):
    nested = "ANTHROPIC_API_KEY=dummy " + " ".join(claude("RUN:sub"))
    real_claude.api.script(main=[Step([bash(nested)])], sub=forever())
    done = real_claude.run("hydrad", "run", "--max-calls", 4, "--", *claude())
    assert (done.returncode, real_claude.tools_run()) == (123, 3)


@pytest.mark.parametrize("limit", ["--max-steps", "--max-calls"])
def test_calls_that_fail_before_any_hook_are_counted(real_claude, limit):
    real_claude.api.script(main=itertools.repeat(Step([("Bash", {"malformed": True})])))
    done = real_claude.run("hydrad", "run", limit, 3, "--", *claude())
    assert (done.returncode, len(real_claude.api.prompts("main"))) == (123, 4)


def test_the_users_own_plugin_folders_do_not_displace_ours(real_claude):
    put(real_claude.home.claude_settings, {"env": {"CLAUDE_CODE_PLUGIN_DIRS": "/nonexistent"}})
    real_claude.api.script(main=forever())
    done = real_claude.run("hydrad", "run", "--max-calls", 2, "--", *claude())
    assert (done.returncode, real_claude.tools_run()) == (123, 2)


def test_an_agent_that_waits_for_slow_input_is_not_taken_for_unhooked(real_claude):
    script = "(echo RUN:main; sleep 22) | hydrad run --max-calls 5 -- claude -p"
    assert real_claude.run("sh", "-c", script).returncode == 0


def test_a_run_within_its_budget_passes_stdin_and_stdout_through(real_claude):
    real_claude.api.script(main=[Step([bash()]), Step(text="all done")])
    command = "claude", "-p", "--allowedTools", "Bash"
    done = real_claude.run("hydrad", "run", "--max-calls", 1, "--", *command, input="RUN:main")
    assert (done.returncode, done.stdout, real_claude.tools_run()) == (0, "all done\n", 1)


def test_an_interactive_agent_keeps_its_budget_through_clear_and_gives_the_terminal_back(
    real_claude,
):
    real_claude.api.script(main=[Step([bash()] * 2), Step(text="first task over")], next=forever())
    command = "claude", "RUN:main", *claude()[3:]
    with real_claude.terminal("hydrad", "run", "--max-calls", 3, "--", *command) as terminal:
        terminal.shows("first task over")
        terminal.press("/clear", "Enter")
        terminal.shows(without="first task over")
        terminal.press("RUN:next", "Enter")
        assert " icanon" in terminal.shows("exit 123", "echo ")
    assert real_claude.tools_run() == 3


def test_advice_reaches_each_agent_once(real_claude):
    main = [
        *forever("true", [20_000, 102_000, 103_000]),
        Step([subagent("sub")], 104_000),
        Step(used=105_000),
    ]
    real_claude.api.script(main=main, sub=forever("true", [20_000, 104_000, 105_000, 106_000]))
    done = real_claude.run("hydrad", "run", "--advise", "--max-calls", 10, "--", *claude())
    assert done.returncode == 0
    main, sub = (real_claude.api.prompts(name)[-1] for name in ("main", "sub"))
    assert (main.count("context is"), main.count("context is 51% full")) == (1, 1)
    assert (sub.count("context is 52% full"), sub.count("has used 8 of 10 tool calls")) == (1, 1)


def test_a_run_whose_daemon_stays_away_starts_another(daemon, real_claude):
    real_claude.api.script(main=forever(GATE + MARK))
    run = real_claude.spawn("hydrad", "run", "--max-calls", 4, "--", *claude())
    eventually((real_claude.project / "waiting").exists, timeout=30)
    daemon.kill()
    (real_claude.project / "go").touch()
    run.communicate(timeout=60)
    assert (run.returncode, real_claude.tools_run(), real_claude.left_running()) == (123, 4, [])


@pytest.mark.parametrize(
    ("model", "flags", "env", "window"),
    [
        ("opus", [], {}, 400_000),
        ("claude-sonnet-4-6[1m]", [], {}, 1_000_000),
        ("made-up-model", [], {}, 1_000_000),
        ("opus", ["--autocompact", "600k"], {}, 600_000),
        ("opus", [], {"CLAUDE_CODE_AUTO_COMPACT_WINDOW": "300000"}, 300_000),
        ("opus", [], {"DISABLE_AUTO_COMPACT": "1"}, 1_000_000),
        ("opus", [], {"CLAUDE_CODE_DISABLE_1M_CONTEXT": "1"}, 200_000),
    ],
)
def test_hooks_teach_the_window_that_the_client_reports(
    daemon, real_claude, model, flags, env, window
):
    real_claude.api.script(main=[Step([bash()], 120_000), Step(used=120_000)])
    real_claude.run("hydrad", "run", "--", *claude("RUN:main", *flags, model=model), env=env)
    assert eventually(lambda: daemon.events("ended"))[0]["window"] == window
    own = real_claude.run(*claude("/context", *flags, model=model), env=env).stdout
    assert f"/ {'1m' if window == 1_000_000 else f'{window // 1000}k'} " in own


def test_a_subagent_on_another_model_has_its_own_window(daemon, real_claude):
    sub = [Step([bash()], 120_000), Step(used=120_000)]
    real_claude.api.script(main=[Step([subagent("sub", model="haiku")])], sub=sub)
    real_claude.run("hydrad", "run", "--", *claude())
    eventually(lambda: len(daemon.events("ended")) == 2)
    windows = {(e["parent"] is None, e["model"], e["window"]) for e in daemon.events("ended")}
    assert windows == {(True, "claude-sonnet-4-6", 200_000), (False, "claude-haiku-5-5", 400_000)}


def test_the_first_releases_orchestrator_runs_unchanged(real_claude):
    filling_up = [Step([bash()], 30_000), Step([bash()], 150_000), Step(used=151_000, text="NOTE")]
    real_claude.api.script(main=[*filling_up, Step(text="finished")])
    program = ROOT / "tests/fixtures/programs-v1/orchestrator.txt"
    done = real_claude.run("python", program, "RUN:main", *claude()[3:])
    assert (done.returncode, done.stdout.startswith("finished")) == (0, True)
