"""What a session keeps, and what is news, over long times and distances."""

import json
import os
import shutil
import signal
import sys
import time

import pytest

from tests.rig.commands import Running
from tests.rig.home import eventually, links, put
from tests.rig.transcripts import SONNET, append, call, prompt

MONTH = 30 * 86_400


def payload(path, event, **fields):
    told = {"session_id": path.stem, "transcript_path": str(path), "hook_event_name": event}
    return told | fields


def let_a_session_go_idle(home):
    """Any other that was quiet has then been idle for as long."""
    home.client.record("clock", "m", 1)
    eventually(lambda: home.session("clock") is None)


def test_a_touched_or_copied_old_transcript_is_no_news(daemon):
    path = append(daemon.path / "backup/old.jsonl", call(170_000, at=time.time() - MONTH))
    shutil.copytree(path.parent, daemon.projects / "p", copy_function=shutil.copy)
    assert daemon.session("old") is None
    os.utime(daemon.projects / "p/old.jsonl")
    assert (daemon.session("old"), daemon.events()) == (None, [])


def test_a_repeated_row_is_ignored_at_any_distance_and_after_a_restart(daemon):
    early = call(170_000)
    path = append(daemon.projects / "p/s.jsonl", early, *(prompt() for _ in range(9000)))
    append(path, call(30_000))
    for _ in range(2):
        append(path, early)
        assert daemon.session("s")["pct"] == 15
        daemon.stop()
        daemon.serve()


def test_a_session_in_a_long_tool_call_stays_listed_in_its_run(home):
    put(home.settings, "idle_timeout: 1s")
    home.serve()
    run = home.client.run_start(max_steps=9)["run"]
    path, env = home.projects / "p/s.jsonl", {"HYDRAD_RUN": run}
    home.hook(payload(path, "PreToolUse", tool_use_id="t"), env=env)
    append(path, call(20_000))
    let_a_session_go_idle(home)
    assert home.session("s")["run"] == run
    home.hook(payload(path, "Stop"), env=env)
    eventually(lambda: home.session("s") is None)


def test_a_long_tool_call_outside_a_run_lasts_as_long_as_its_client(home):
    put(home.settings, "idle_timeout: 1s")
    home.serve()
    path = home.projects / "p/s.jsonl"
    program = "import subprocess as s, sys, time; s.run('hydrad-hook', input=sys.argv[1].encode())"
    told = json.dumps(payload(path, "PreToolUse"))
    client = Running(home, sys.executable, "-uc", f"{program}; print(); time.sleep(99)", told)
    client.lines(1)
    append(path, call(20_000))
    let_a_session_go_idle(home)
    assert home.session("s")
    client.process.kill()
    client.process.wait()
    eventually(lambda: home.session("s") is None)


def test_a_learnt_window_outlasts_idleness_and_a_restart(home):
    put(home.settings, "idle_timeout: 1s")
    home.serve()
    path = append(home.projects / "p/s.jsonl", call(100_000))
    window = {"total_input_tokens": 100_000, "used_percentage": 10, "context_window_size": 10**6}
    home.hook(payload(path, "", model={"id": SONNET}, context_window=window), "statusline")
    eventually(lambda: home.events("ended"))
    home.kill()
    put(home.settings, "idle_timeout: 1h")
    home.serve()
    append(path, call(170_000))
    assert home.session("s")["pct"] == 17
    assert links(home.events())[-1] == (None, "normal")


@pytest.mark.parametrize("risk_model", ["first-passage", "forecast"])
def test_mode_risk_is_the_risk_that_decides(home, risk_model):
    put(home.settings, f"risk_model: {risk_model}")
    home.serve()
    append(home.projects / "p/s.jsonl", call(20_000), call(66_000))
    record = home.session("s")
    assert record["risk"] != record["forecast"]["risk"]
    deciding = record["forecast"] if risk_model == "forecast" else record
    assert record["mode_risk"] == deciding["risk"]
    if risk_model == "first-passage":
        assert "critical · filling fast" in home.hook({"session_id": "s"}, "statusline")


def test_wait_exits_3_when_its_session_ends_or_has_ended(daemon):
    path, _ = daemon.start_session()
    command = "hydrad", "wait", "--mode", "critical", "--session", "s", "--timeout", "1h"
    waiting = Running(daemon, *command)
    eventually(lambda: daemon.health()["subscribers"] == 2)
    daemon.hook(payload(path, "SessionEnd"))
    assert waiting.process.wait(30) == 3
    assert daemon.run(*command).returncode == 3
    assert daemon.client.status("s")["ended"]


def test_waits_timeout_covers_a_daemon_that_hangs(daemon):
    daemon.daemon.send_signal(signal.SIGSTOP)
    short_id = "--session", "0b6fa83a"  # takes a status first
    done = daemon.run("hydrad", "wait", "--mode", "critical", *short_id, "--timeout", 1)
    assert done.returncode == 124


def test_wait_with_no_time_to_wait_still_hears_a_slow_daemon(daemon):
    daemon.client.record("s", "gpt-5", 1000)
    daemon.daemon.send_signal(signal.SIGSTOP)
    waiting = daemon.spawn("hydrad", "wait", "--mode", "normal", "--timeout", 0)
    time.sleep(2)
    daemon.daemon.send_signal(signal.SIGCONT)
    assert waiting.wait(15) == 0


def test_a_long_status_is_whole_and_no_event_overtakes_it(daemon):
    for number in range(600):
        daemon.client.record(f"r{number}", "m", 1000)
    events = daemon.subscribe()
    daemon.flip()
    names = [record["session"] for record in events.status["sessions"]]
    assert (names, events.next()["seq"]) == ([f"r{number}" for number in range(600)], 601)
    assert len(daemon.client.status()["sessions"]) == 601


@pytest.mark.parametrize(
    ("agent", "told"),
    [
        ("codex", {"hook_event_name": "SubagentStart", "session_id": "s", "agent_id": "s"}),
        ("copilot", {"agent_id": "s", "parent_agent_id": "s"}),
        ("opencode", {"event": "start", "lineage": ["s", "s"]}),
    ],
)
def test_a_session_that_names_itself_as_its_parent_is_forgotten_like_any_other(home, agent, told):
    put(home.settings, "idle_timeout: 1s")
    home.serve()
    home.hook(told, "--agent", agent)
    let_a_session_go_idle(home)
    assert home.client.record("s", "m", 1)["parent"] is None  # the id is free again
