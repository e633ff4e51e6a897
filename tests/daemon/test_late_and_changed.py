"""A transcript that is late stops no run, and one from a changed client is never passed over."""

import json
import time

import pytest

from tests.rig.home import eventually
from tests.rig.hooks import answer, send_step_end
from tests.rig.transcripts import append, call, prompt, tool_use


def step(number, used=20_000, **fields):
    result = [{"type": "tool_result", "tool_use_id": f"t{number}", "content": "x"}]
    at = fields.get("at")
    return call(used, content=tool_use(f"t{number}", n=number), **fields), prompt(result, at=at)


@pytest.mark.parametrize("limit", [{"max_capability_calls": 100}, {"max_cost": 50}])
def test_far_from_a_limit_late_rows_hold_nothing_up_and_are_charged_when_they_come(daemon, limit):
    run, rows = daemon.client.run_start(**limit)["run"], []
    answer(daemon, run, "SessionStart", source="startup")
    for number in range(5):
        rows += step(number)
        assert answer(daemon, run, "PreToolUse", tool_use_id=f"t{number}") == {}
        assert answer(daemon, run, "PostToolBatch") == {}
    append(daemon.projects / "p/s.jsonl", *rows, call(20_000, at=time.time() + 5))
    record = daemon.client.run_charge(run)
    assert (record["stopped"], record["counters"]["tokens"]) == (None, 6 * 20_020)


def test_near_a_limit_the_agent_is_held_until_its_rows_come(daemon):
    run, rows = daemon.client.run_start(max_tokens=10_000)["run"], step(0)
    hook = send_step_end(daemon, run, patience=100)
    for _ in range(3):  # each of these is answered after the hook, unless that is being held
        daemon.client.status()
    append(daemon.projects / "p/s.jsonl", *rows)
    assert "10,000 tokens" in json.loads(hook.lines.readline()[1:])["stopReason"]


def test_rows_that_never_come_stop_a_run_only_near_its_limit_and_restarts_forget_none(daemon):
    run, stopped = daemon.client.run_start(max_tokens=150_000)["run"], []
    for _ in range(3):
        send_step_end(daemon, run, patience=1).lines.readline()
        stopped.append(daemon.client.run_charge(run)["stopped"])
        daemon.kill()
        daemon.serve()
    assert stopped == [None, None, "unmeasured"]


def test_a_release_that_moves_a_count_stops_a_capped_run_and_is_named(daemon):
    capped, other = (daemon.client.run_start(**{x: 99})["run"] for x in ("max_cost", "max_steps"))
    for name, run in ("s", capped), ("t", other):
        path = daemon.projects / f"p/{name}.jsonl"
        where = {"session_id": name, "transcript_path": str(path)}
        for number in range(3):
            rows = step(number, version="2.9.0", usage={"cache_creation": {}})
            del rows[0]["message"]["usage"]["cache_read_input_tokens"]
            append(path, *rows)
            reply = answer(daemon, run, "PostToolBatch", **where)
        assert bool(reply) == (run == capped)
    why = daemon.client.run_end(capped)["why"]
    assert why.startswith("Claude Code 2.9.0 recorded responses without all of their tokens")
    assert "the last release tested is 2.1." in why


def test_outside_a_run_a_changed_client_shows_in_health_and_in_doctor(daemon):
    path = daemon.projects / "p/s.jsonl"
    for number in range(4):
        response, result = step(number, version="2.9.0")
        response["message"]["content"][0]["type"] = "tool_call"
        append(path, response, result)
    eventually(lambda: daemon.health()["problem_codes"] == ["format_changed"])
    assert (
        "Claude Code 2.9.0 ran tools, but recorded no step" in daemon.run("hydrad", "doctor").stdout
    )
    append(path, *step(9))
    eventually(lambda: daemon.health()["ok"])


def test_a_hook_alone_can_show_a_changed_client_and_a_restart_does_not_hide_that(daemon):
    answer(daemon, "", "SessionStart", source="startup")
    time.sleep(0.01)  # a row's time is in whole milliseconds
    for number in range(4):
        append(daemon.projects / "p/s.jsonl", *step(number, at=time.time()))
    assert daemon.client.status("s")["health"]["ok"]
    answer(daemon, "", "PostToolBatch")
    assert "without calling its hook before them" in daemon.health()["problems"][0]
    daemon.stop()
    daemon.serve()
    assert daemon.health()["problem_codes"] == ["format_changed"]
