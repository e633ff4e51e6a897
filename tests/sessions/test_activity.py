"""Loops and turns, from rows alone."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hydrad.protocol.hooks import HookEvent, HookKind, Identity
from hydrad.sessions.activity import Activity
from hydrad.sessions.loops import Loops
from hydrad.sessions.observations import Tool, Turn
from hydrad.system.times import Now, to_text
from tests.rig.activity import answer, api_error, step
from tests.rig.replay import final, replay
from tests.rig.transcripts import codex, codex_count, codex_start, prompt


def steps(commands):
    return [row for command in commands for row in step(command)]


def poll(result):
    asked, returned = step("a", result)
    asked["message"]["content"][0]["name"] = "TaskOutput"
    return [asked, returned]


def turns_begun_by(*prompts):
    """Four turns of the same call. The last is still under way."""
    rows = [[answer(), *(prompt(x, isMeta=m) for x, m in prompts), *step("a")] for _ in range(4)]
    return [row for turn in rows for row in turn]


def in_parallel(commands):
    pairs = [step(command) for command in commands]
    for asked, _ in pairs:
        asked["message"]["id"] = pairs[0][0]["message"]["id"]
    return [row for side in zip(*pairs, strict=True) for row in side]


@given(st.lists(st.integers(0, 2), max_size=40))
def test_repeats_equal_those_that_a_search_of_the_whole_history_finds(calls):
    loops = Loops()
    for call in calls:
        loops.add(call, 0)
    found = [
        times
        for length in range(1, 5)
        for times in range(2, len(calls) // length + 1)
        if calls[-length * times :] == calls[-length:] * times
    ]
    assert loops.repeats == max(found, default=0)
    assert max(len(loops.recent), len(loops.matches)) <= 4


@pytest.mark.parametrize(
    ("rows", "activity"),
    [
        (steps("aaa"), "working"),
        (steps("aaaa"), "looping"),
        (steps("aaaab"), "working"),
        (steps("abcd" * 4), "looping"),
        (steps("abcde" * 4), "working"),
        ([*steps("aa"), prompt(), *steps("aaa")], "working"),
        ([*steps("aa"), prompt("a skill's text", isMeta=True), *steps("aa")], "looping"),
        ([*steps("aaaa"), answer()], "ready"),
        ([row for n in range(5) for row in (*step("sleep 9"), *poll(f"{n}0%"))], "working"),
        ([row for n in range(4) for row in (*step("make &"), *poll("failed"))], "looping"),
        ([row for n in range(9) for row in poll(f"task {n % 2} is running")], "working"),
        (turns_begun_by(("<command-name>/ci</command-name>", False), ("Look", True)), "working"),
        (turns_begun_by(("Is the deploy done?", True)), "working"),
        (turns_begun_by(("Stop hook feedback:\nGo on", True)), "looping"),
        ([row for _ in range(3) for row in in_parallel("abc")], "working"),
        ([row for _ in range(4) for row in in_parallel("abc")], "looping"),
        (steps("aa") * 3, "working"),  # the same rows again, as after a compaction
        ([row for n in range(6) for row in step("a", f"{n} tests fail")], "working"),
        ([row for n in range(4) for row in step("a", description=f"Try {n}")], "looping"),
        ([answer(), prompt("<command-name>/cost</command-name>")], "ready"),
        ([answer(), api_error(error="rate_limit")], "failed"),
        ([*steps("a"), api_error(isSidechain=True)], "working"),
    ],
)
def test_what_claude_codes_rows_show(rows, activity):
    assert final(*rows)["activity"] == activity


HEADER = "Chunk ID: a#\nWall time: 0.# seconds\n"
SCRIPT = 'Script completed\nWall time 0.# seconds\nOutput:\n{"chunk_id":"a#","wall_time_seconds":#,'


@pytest.mark.parametrize(
    ("text", "activity"),
    [
        (HEADER + "Process exited with code 2\nOutput:\n" + "no" * 200, "looping"),
        (HEADER + "Process exited with code 2\nOutput:\nWall time: # seconds", "working"),
        (HEADER + "Process running with session ID 7\nOutput:\nno", "working"),
        (SCRIPT + '"exit_code":2,"output":"no"}', "looping"),
        (SCRIPT + '"session_id":7,"output":""}', "working"),
        ('{"output":"no","metadata":{"exit_code":2,"duration_seconds":0.#}}', "looping"),
        ('{"output":"#","metadata":{"exit_code":2,"duration_seconds":0.1}}', "working"),
    ],
)
def test_codexs_timings_hide_no_loop_and_polling_is_none(text, activity):
    rows = [*codex_start("c"), codex("event_msg", type="task_started"), codex_count(9000)]
    for n in range(4):
        arguments = json.dumps({"cmd": "make", "justification": f"Try {n}"})
        output = text.replace("#", str(10**n))
        call = {"type": "function_call", "name": "exec_command", "arguments": arguments}
        rows += [
            codex("response_item", call_id=str(n), **call),
            codex("response_item", call_id=str(n), type="function_call_output", output=output),
        ]
    assert final(*rows)["activity"] == activity


def test_replay_shows_the_chain():
    events = replay(prompt(), *steps("aaaa"), answer())
    chain = [(event["from"], event["to"]) for event in events if event["type"] == "activity"]
    assert chain == [(None, "working"), ("working", "looping"), ("looping", "ready")]


def test_a_process_at_rest_is_not_ready_until_its_rows_could_have_told_of_an_error():
    activity = Activity()
    activity.read_turn(Turn(to_text(100), "working"))
    activity.hear_process(Turn(to_text(101), "ready"), Now(101.01, 0))
    assert activity.name == "working"
    activity.read_turn(Turn(to_text(100.9), "failed"))
    assert activity.name == "failed"


def test_a_prompts_hook_that_is_ahead_of_the_process_does_not_turn_a_limit_into_ready():
    activity = Activity()
    activity.read_turn(Turn(to_text(100), "limited"))
    activity.hear_process(Turn(to_text(101), "ready"), Now(102, 0))
    activity.hear_hook(HookEvent(HookKind.PROMPTED, Identity("s")), at=110)
    assert activity.name == "limited"
    activity.hear_process(Turn(to_text(110.1), "working"), Now(110.1, 0))
    assert activity.name == "working"


def test_no_text_of_a_call_or_a_result_is_in_any_event():
    assert "secret" not in json.dumps(replay(*step("secret", "secret") * 4))


def test_a_tool_that_returns_after_an_interrupt_starts_no_turn():
    activity = Activity()
    activity.hear_hook(HookEvent(HookKind.TOOL_REQUESTED, Identity("s")), at=1)
    activity.read_turn(Turn(to_text(2), "ready"))
    activity.hear_hook(HookEvent(HookKind.TOOL_RETURNED, Identity("s")), at=3)
    assert (activity.name, activity.since) == ("ready", to_text(2))
    activity.hear_hook(HookEvent(HookKind.TOOL_REQUESTED, Identity("s")), at=4)
    assert activity.name == "working"


def test_a_result_that_is_written_after_the_turn_has_ended_starts_no_turn():
    activity = Activity()
    activity.read_turn(Turn(to_text(1), "working"))
    activity.hear_hook(HookEvent(HookKind.TURN_ENDED, Identity("s")), at=2)
    activity.read_tool(Tool(to_text(3), 1, 1))
    assert (activity.name, activity.since) == ("ready", to_text(2))


def test_a_turn_that_ended_well_does_not_fail_as_its_rows_still_show_a_retry():
    activity, who = Activity(), Identity("s")
    activity.read_turn(Turn(to_text(100), "working", error="rate_limit"))
    activity.hear_hook(HookEvent(HookKind.TURN_ENDED, who, answered=True), 101)
    activity.hear_hook(HookEvent(HookKind.TURN_ENDED, who), 102)  # as Qwen Code's idle notice
    assert activity.name == "ready"
