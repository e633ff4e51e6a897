"""What each hook costs, and what it is answered."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hydrad.protocol.hooks import ALLOW, Action, HookEvent, HookKind, Identity
from hydrad.runs import hooks
from hydrad.runs.hooks import SessionFacts
from hydrad.runs.member import Caller, Work
from hydrad.system.times import Now
from tests.rig.runs import counters, new_run, rebuilt

NOW = Now(0, 0)
REQUEST, STEP_END, TURN_END = HookKind.TOOL_REQUESTED, HookKind.STEP_ENDED, HookKind.TURN_ENDED


def tell(run, kind, caller=None, session="main", facts=None, calls=1, **fields):
    """One hook. Unless `caller` is given, a process of its own sends it."""
    fields = {"digest": kind.name, "call_ids": ("id",) * calls, **fields}
    event = HookEvent(kind, Identity(session), **fields)
    tell.count += 1
    hooks.note_sender(run, event, NOW)
    caller = caller or Caller("run", str(tell.count))
    return hooks.decide(run, event, caller, facts or SessionFacts(), NOW)


tell.count = 0


def spent(run):
    return counters(run).get("steps", 0), counters(run).get("capability_calls", 0)


def context(mode, window_source="registry", **fields):
    record = {"mode": mode, "window_source": window_source, "pct": 50, "used": 1, "window": 2}
    record |= {"source": "real", **fields}
    return SessionFacts(own=record, main=record)


@settings(max_examples=300)
@given(
    limit=st.integers(0, 8),
    steps=st.lists(st.lists(st.sampled_from("ab"), min_size=1, max_size=4), max_size=4),
    registrations=st.sampled_from([["run"], ["run", "settings"], ["run", "settings", "other"]]),
    data=st.data(),
)
def test_exactly_the_limit_passes_under_any_order_of_twins_and_retries(
    limit, steps, registrations, data
):
    """Calls with the same letter look alike. A call runs if no registration refuses it."""
    run, passed = new_run(max_capability_calls=limit), 0

    def shuffled(sent):
        retries = data.draw(st.lists(st.sampled_from(sent), max_size=4))
        return data.draw(st.permutations(sent + retries))

    for number, digests in enumerate(steps):
        answers = {}
        for call, via in shuffled([(n, via) for n in range(len(digests)) for via in registrations]):
            caller = Caller(via, f"{number}.{call}")
            answers[call, via] = tell(run, REQUEST, caller, digest=digests[call])
        refused = {call for (call, _), verdict in answers.items() if verdict != ALLOW}
        passed += len(digests) - len(refused)
        for via in shuffled(registrations):
            tell(run, STEP_END, Caller(via, f"{number}.end"), calls=len(digests), output_bytes=10)
    asked = sum(map(len, steps))
    assert passed == spent(run)[1] == min(limit, asked)
    assert (run.state.reason is not None, run.running_tools) == (asked > limit, 0)
    assert counters(run).get("value_bytes", 0) == 10 * len(steps)


def test_a_backend_that_gives_every_call_one_id_gets_no_call_for_free():
    run, verdicts = new_run(max_capability_calls=3), []
    for _ in range(9):
        verdicts.append(tell(run, REQUEST).action)
        tell(run, STEP_END)
    assert verdicts == [Action.ALLOW] * 3 + [Action.DENY] * 6


def test_calls_of_one_response_are_one_step():
    run = new_run(max_steps=1)
    assert [tell(run, REQUEST) for _ in range(3)] == [ALLOW] * 3
    assert (tell(run, STEP_END, calls=3), spent(run)) == (ALLOW, (1, 3))
    assert (tell(run, REQUEST).action, run.state.reason) == (Action.DENY, "steps")


def test_calls_that_fired_no_hook_beforehand_are_charged_when_their_step_ends():
    run = new_run()
    tell(run, REQUEST)
    tell(run, STEP_END, calls=2)
    tell(run, STEP_END, calls=3)
    assert spent(run) == (2, 5)


def test_an_open_step_is_charged_once_however_many_subagents_come_meanwhile():
    run = new_run()
    tell(run, REQUEST)
    for kind in REQUEST, STEP_END:
        for number in range(300):
            tell(run, kind, session=f"main/{number}", depth=1)
    tell(run, STEP_END)
    assert (spent(run), run.running_tools) == ((301, 301), 0)


@pytest.mark.parametrize("later_calls", [0, 1])
def test_a_run_rebuilt_from_its_record_pays_no_call_twice(later_calls):
    run = new_run(max_capability_calls=9)
    tell(run, REQUEST)
    run = rebuilt(run, NOW, unclaimed_tools=1)
    assert run.record(NOW)["hooked"]
    for _ in range(later_calls):
        tell(run, REQUEST)
    tell(run, STEP_END, calls=1 + later_calls)
    assert (spent(run)[1], run.running_tools) == (1 + later_calls, 0)


def test_the_call_that_would_go_too_deep_is_refused():
    run = new_run(max_recursion_depth=1)
    assert tell(run, REQUEST, spawns=True) == ALLOW
    assert tell(run, REQUEST, session="main/a", depth=1) == ALLOW
    assert tell(run, REQUEST, session="main/a", depth=1, spawns=True).action is Action.DENY
    assert (run.state.reason, counters(run)["recursion_depth"]) == ("recursion_depth", 1)


def test_a_spent_run_holds_an_agent_back_only_where_that_is_safe():
    run = new_run(max_value_bytes=5)
    tell(run, STEP_END, output_bytes=6)
    actions = {kind: tell(run, kind).action for kind in HookKind}
    assert actions[REQUEST] is Action.DENY
    assert actions[STEP_END] is actions[HookKind.PROMPTED] is Action.STOP
    assert Counter(actions.values())[Action.ALLOW] == len(HookKind) - 3


def test_a_transcript_is_charged_from_the_first_hook_on_and_no_call_twice():
    def read(*work):
        return SessionFacts(Work(*work), hooks_report_steps=False)

    run = new_run()
    tell(run, REQUEST, facts=read(40, 50, 9000))
    tell(run, HookKind.TOOL_RETURNED, facts=read(42, 53, 9100))
    assert (spent(run), counters(run)["value_bytes"]) == ((2, 3), 100)


@pytest.mark.parametrize(
    ("facts", "stopped"),
    [
        (context("warning"), [None, None]),
        (context("critical"), ["stop_at", "stop_at"]),
        (context("normal", "assumed"), [None, "assumed"]),
        (context("critical", "assumed"), ["assumed", "assumed"]),
        (SessionFacts(), [None, None]),
        (context("normal", used=0, source="estimate"), [None, None]),
    ],
)
def test_stop_at_stops_or_says_why_it_cannot_by_the_second_step(facts, stopped):
    run = new_run(stop_at="critical")
    for expected in stopped:
        tell(run, STEP_END, facts=facts)
        assert run.state.reason == expected


def test_a_free_answer_counts_once_however_many_registrations_tell_of_it():
    run = new_run(max_tokens=10**6)
    for turn in "123":
        for via in "run", "settings":
            tell(run, TURN_END, Caller(via, turn), answered=True)
    assert run.members["main"].unpaid_answers == 3


def test_each_fact_is_advised_once():
    run = new_run(advise=True, max_capability_calls=10)
    said = [tell(run, STEP_END, facts=context("warning")).text for _ in range(10)]
    assert [number for number, text in enumerate(said, 1) if text] == [1, 8]
    assert ("mode is now warning" in said[0], "8 of 10 tool calls" in said[7]) == (True, True)


def test_output_that_is_told_of_tool_by_tool_is_charged_once_and_is_no_step():
    run = new_run(max_value_bytes=15)
    tell(run, REQUEST)
    for digest in "ab":
        for via in "run", "settings":
            caller = Caller(via, digest)
            told = {"digest": digest, "output_bytes": 10, "malformed": int(digest == "a")}
            assert tell(run, HookKind.TOOL_RETURNED, caller, **told) == ALLOW
    assert tell(run, STEP_END, calls=0).action is Action.STOP
    assert (spent(run), counters(run)["value_bytes"]) == ((1, 2), 20)


@pytest.mark.parametrize(("settled", "expected"), [(None, (1, 1)), (Work(), (3, 4))])
def test_work_from_before_a_first_hook_is_charged_only_if_it_is_the_runs(settled, expected):
    run = new_run(max_steps=9)
    if settled:
        run.member("main").compare(settled)
    tell(run, REQUEST, facts=SessionFacts(Work(2, 3), hooks_report_steps=False))
    assert spent(run) == expected
