"""A run's state machine, as a pure function, and the events that follow from it."""

import itertools
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hydrad.budget.limits import COST
from hydrad.runs.endings import ENDINGS, Exit
from hydrad.runs.phases import TRANSITIONS, Input, Phase, State, events_between
from hydrad.system.times import Now
from tests.rig.home import ROOT
from tests.rig.runs import new_run, rebuilt

NOW = Now(0.0, 0.0)
STEPS = st.one_of(
    st.tuples(st.sampled_from([Input.FILLED, Input.RELAUNCHED, Input.FINISHED]), st.none()),
    st.tuples(st.just(Input.MUST_STOP), st.sampled_from(sorted(ENDINGS))),
)


def states_after(steps):
    return list(
        itertools.accumulate(steps, lambda state, step: state.after(*step), initial=State())
    )


def test_the_docs_draw_the_table():
    section = (
        (ROOT / "docs/contributing/architecture.md").read_text().partition("## A run's life")[2]
    )
    arrows = re.findall(r"(\w+) --> (\w+): (.*)", section.split("```")[1])
    drawn = {(old, input, new) for old, new, inputs in arrows for input in inputs.split(", ")}
    assert drawn == {(old, *arrow) for old, row in TRANSITIONS.items() for arrow in row.items()}


@given(st.lists(STEPS, max_size=8))
def test_the_first_reason_to_stop_stays_and_only_a_full_context_is_ever_lifted(steps):
    states = states_after(steps)
    for before, after in itertools.pairwise(states):
        if before.phase in (Phase.STOPPING, Phase.ENDED):
            assert (after.reason, after.is_handing_off) == (before.reason, before.is_handing_off)
        if before.reason and not after.reason:
            assert (before.phase, after.phase) == (Phase.FULL, Phase.WRITING_NOTE)
    for state in states:
        if state.phase is not Phase.ENDED:
            assert (state.reason is None) == (state.phase in (Phase.WORKING, Phase.WRITING_NOTE))


@given(st.lists(STEPS, max_size=8))
def test_subscribers_hear_of_one_start_one_stop_at_most_and_each_hand_off(steps):
    states, told = states_after(steps), []
    for announced, state in zip([None, *(x.phase for x in states)], states, strict=False):
        told += events_between(announced, state)
    moves = [(a.phase, b.phase) for a, b in itertools.pairwise(states)]
    hand_offs = moves.count((Phase.WRITING_NOTE, Phase.WORKING))
    stop = next((x.reason for x in states if x.phase is Phase.STOPPING), None)
    stops = (
        []
        if stop is None
        else ["run_stopped" if State(reason=stop).record()["stopped"] else "limit_exceeded"]
    )
    assert told == ["run_started", *["run_handed_off"] * hand_offs, *stops]


@given(st.lists(STEPS, max_size=8))
def test_an_open_runs_record_shows_its_whole_state(steps):
    for state in states_after(steps):
        # With a hand-off left, a full context stops a run only while it writes its note.
        has_more = state.phase is not Phase.STOPPING or state.is_handing_off
        if state.phase is not Phase.ENDED:
            assert State.from_record(state.record() | {"max_handoffs": int(has_more)}) == state


def full(max_handoffs=1):
    run = new_run(stop_at="70%", summary={"max_handoffs": max_handoffs}, max_cost=5)
    run.news(NOW)
    run.stop_at_context(70)
    return run


def test_a_command_that_is_told_of_twice_begins_once():
    run = full(max_handoffs=2)
    assert [run.relaunch(n) for n in (0, 1, 1, 2, 2)] == [False, True, False, True, False]
    run.stop_at_context(70)
    assert not run.relaunch(2)
    assert (run.summary.handoffs, run.record(NOW)["stopped"], run.news(NOW)) == (1, "stop_at", [])


def test_the_last_stop_stays_and_is_news():
    run = full(max_handoffs=0)
    assert not run.relaunch(1)
    assert [event["type"] for event in run.news(NOW)] == ["run_stopped"]


@pytest.mark.parametrize("launches", [0, 1])
@pytest.mark.parametrize(
    ("end", "outcome"),
    [
        (lambda run: run.stop("user"), "stopped"),
        (lambda run: run.stop("unstored"), "ungoverned"),
        (lambda run: run.charge({COST: 6}), "spent"),
    ],
)
def test_another_reason_to_end_is_never_lifted(launches, end, outcome):
    run = full()
    run.relaunch(launches)
    end(run)
    assert not run.relaunch(launches + 1)
    assert run.end(Exit(), NOW)[-1]["outcome"] == outcome


def test_a_run_that_is_rebuilt_from_its_record_goes_on_with_its_hand_off():
    run = full()
    run.relaunch(1)
    run = rebuilt(run, NOW, launch=1)
    assert (run.relaunch(1), run.relaunch(2)) == (False, True)
