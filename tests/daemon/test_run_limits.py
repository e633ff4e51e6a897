"""A run's limits, held by a real daemon through requests and hooks."""

import time
from concurrent.futures import ThreadPoolExecutor

from tests.rig.home import eventually, put
from tests.rig.hooks import CODEX, answer, denied
from tests.rig.replay import pick
from tests.rig.transcripts import append, call, codex, codex_count, codex_start, tool_use


def test_a_run_has_only_the_limits_that_are_named_and_stays_spent(daemon):
    run = daemon.client.run_start(max_value_bytes=10)["run"]
    events = daemon.subscribe(run=run)
    record = daemon.client.run_charge(run, steps=200_000, capability_calls=99, value_bytes=10)
    assert (record["exceeded"], record["limits"]["timeout"]) == (None, None)
    for _ in range(2):
        assert daemon.client.run_charge(run, value_bytes=1)["exceeded"] == "value_bytes"
    assert pick(events.next(), "type", "to") == ("budget", "warning")
    assert pick(events.next(), "type", "limit", "maximum") == ("limit_exceeded", "value_bytes", 10)
    daemon.kill()
    daemon.serve()
    [listed] = daemon.client.status()["runs"]
    assert (listed["exceeded"], listed["counters"]["value_bytes"]) == ("value_bytes", 12)
    assert "200,000 steps, 99 calls, 12/10 bytes" in daemon.run("hydrad", "status").stdout
    daemon.client.run_end(run)
    daemon.kill()
    daemon.serve()
    types = [event["type"] for event in daemon.events()]
    assert types == ["run_started", "budget", "limit_exceeded", "run_ended"]
    assert daemon.client.status()["runs"] == []


def test_the_daemon_announces_a_deadline_unasked_also_after_a_restart(daemon):
    daemon.client.run_start(timeout=1)
    daemon.kill()
    daemon.serve()
    assert eventually(lambda: daemon.events("limit_exceeded"))[0]["limit"] == "deadline"


def test_parallel_and_repeated_hooks_let_exactly_the_limit_through(daemon):
    run = daemon.client.run_start(max_capability_calls=3)["run"]
    tools = [f"t{n // 2}" for n in range(16)]
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda t: answer(daemon, run, "PreToolUse", tool_use_id=t), tools))
    allowed = [tool for tool, reply in zip(tools, replies, strict=True) if reply == {}]
    assert (len(allowed), len(set(allowed))) == (6, 3)
    assert all(denied(reply) and reply["continue"] is False for reply in replies if reply)


def test_a_budget_outlives_clear_and_never_blocks_stop_or_compaction(daemon):
    run = daemon.client.run_start(max_capability_calls=1)["run"]
    assert answer(daemon, run, "PreToolUse", tool_use_id="a") == {}
    cleared = {"session_id": "t", "transcript_path": f"{daemon.projects}/p/t.jsonl"}
    assert answer(daemon, run, "SessionStart", source="clear", **cleared) == {}
    assert denied(answer(daemon, run, "PreToolUse", tool_use_id="b", **cleared))
    assert [answer(daemon, run, event) for event in ("Stop", "SubagentStop", "PreCompact")] == [
        {}
    ] * 3


def test_tool_output_is_charged_in_bytes_up_to_a_payload_of_64_mib(daemon):
    run = daemon.client.run_start(max_value_bytes=10**9)["run"]
    calls = [
        {"tool_use_id": "a", "tool_response": "é\n\ud83d"},
        {"tool_response": "x" * (60 << 20)},
    ]
    assert answer(daemon, run, "PostToolBatch", tool_calls=calls) == {}
    assert daemon.client.run_charge(run)["counters"]["value_bytes"] == 6 + (60 << 20)


def test_a_payload_that_cannot_be_charged_does_not_go_free(daemon):
    run = daemon.client.run_start(max_value_bytes=10**9)["run"]
    calls = [{"tool_response": "x" * (65 << 20)}]
    assert answer(daemon, run, "PostToolBatch", tool_calls=calls)["continue"] is False
    assert daemon.client.run_charge(run)["stopped"] == "unreadable"


def test_an_unknown_run_is_refused_in_each_clients_own_way(daemon):
    assert answer(daemon, "run-gone", "PreToolUse")["continue"] is False
    codex = {"session_id": "c", "transcript_path": f"{daemon.path}/rollout-c.jsonl", "turn_id": "1"}
    reply = answer(daemon, "run-gone", "PreToolUse", *CODEX, **codex)
    assert (denied(reply), "continue" in reply) == (True, False)


def test_a_budgeted_hook_starts_the_daemon_that_it_finds_gone(daemon):
    run = daemon.client.run_start(max_capability_calls=1)["run"]
    daemon.stop()
    assert [denied(answer(daemon, run, "PreToolUse", tool_use_id=t)) for t in "ab"] == [False, True]


def test_a_budgeted_hook_refuses_when_no_daemon_can_be_had(home):
    put(home.state, "a file, where the folder should be")
    assert denied(answer(home, "run-1", "PreToolUse"))


def test_an_agent_that_works_on_without_hooks_is_noticed(daemon):
    run = daemon.client.run_start(max_capability_calls=99)["run"]
    answer(daemon, run, "SessionStart", source="startup")
    steps = [call(9000 + n, content=tool_use(f"t{n}"), at=time.time() + 2) for n in range(3)]
    append(daemon.projects / "p/s.jsonl", *steps)
    assert eventually(lambda: daemon.client.run_charge(run)["stopped"]) == "ungoverned"


def test_a_codex_subagent_is_not_charged_for_the_call_in_its_inherited_history(daemon):
    def tool_call(id):
        return codex("response_item", type="function_call", call_id=id)

    run = daemon.client.run_start(max_capability_calls=9)["run"]
    inherited = *codex_start("sub"), tool_call("spawn"), codex("event_msg", type="task_started")
    path = append(daemon.path / "rollout-sub.jsonl", *inherited, tool_call("own"))
    where = {"session_id": "c", "agent_id": "sub", "transcript_path": str(path)}
    answer(daemon, run, "PreToolUse", *CODEX, tool_use_id="own", **where)
    append(
        path, codex("response_item", type="function_call_output", output="four"), codex_count(9000)
    )
    counters = daemon.client.run_charge(run)["counters"]
    assert pick(counters, "steps", "capability_calls", "value_bytes") == (1, 1, 4)
