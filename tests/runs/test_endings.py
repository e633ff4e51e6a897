"""How a run turned out, and the words for it."""

from typing import get_args

import pytest

from hydrad.budget.words import spent
from hydrad.protocol.points import has_reached, is_near, stop_point
from hydrad.protocol.records import LimitName, Stopped
from hydrad.runs.endings import ENDINGS, VANISHED, Exit
from hydrad.system.times import Now
from tests.rig.runs import counters, new_run

NOW = Now(0, 15.7)
LIMITS = {"max_steps": 1, "timeout": 8 * 3600, "max_cost": 0.125}


@pytest.mark.parametrize(
    ("facts", "ending", "outcome"),
    [
        ({"stopped": "unstored", "activity": "waiting"}, Exit(125), "ungoverned"),
        ({"stopped": "user", "activity": "looping"}, Exit(121), "stopped"),
        ({"activity": "working"}, Exit(143, cut_off="stopped"), "stopped"),
        ({"exceeded": "deadline", "activity": "waiting"}, Exit(124), "waiting"),
        ({"exceeded": "cost", "activity": "looping"}, Exit(123), "looping"),
        ({"exceeded": "deadline", "activity": "stalled"}, Exit(124), "stalled"),
        ({"stopped": "parent"}, Exit(123, cut_off="stopped"), "spent"),
        ({"exceeded": "deadline", "activity": "limited"}, Exit(124), "deadline"),
        ({"stopped": "stop_at"}, Exit(122), "context"),
        ({"activity": "working"}, VANISHED, "interrupted"),
        ({"exceeded": "cost"}, VANISHED, "spent"),
        ({"activity": "limited"}, Exit(1), "limited"),
        ({"activity": "failed"}, Exit(0), "failed"),
        ({"denied": True}, Exit(3), "failed"),
        ({"denied": True, "activity": "ready"}, Exit(0), "denied"),
        ({"activity": "waiting"}, Exit(0), "done"),
    ],
)
def test_the_outcome_is_the_first_that_fits(facts, ending, outcome):
    reason = facts.pop("exceeded", None) or facts.pop("stopped", None)
    run = new_run(stop_at="70%", summary=facts, **LIMITS)
    if reason:
        run.stop(reason)
    assert run.end(ending, NOW)[-1]["outcome"] == outcome


def test_each_reason_to_stop_has_its_ending():
    literals = LimitName, *get_args(Stopped)
    assert set(ENDINGS) == {"budget", *(x for literal in literals for x in get_args(literal))}


def test_figures_read_as_a_person_would_write_them():
    run = new_run(**LIMITS)
    counters(run).update(steps=1, capability_calls=1, tokens=2000)
    assert spent(run.record(NOW)) == ("$0.00/$0.125 in 15.7s/8h, 1/1 step, 1 call, 2k tokens")


def test_a_run_stops_at_a_level_or_at_a_mode():
    session = {"pct": 69, "mode": "caution"}
    assert [stop_point(typed) for typed in (" 70 %", "Warning")] == ["70%", "warning"]
    assert [has_reached(session, x) for x in ("69%", "70%", "caution", "warning")] == [1, 0, 1, 0]
    assert [is_near(session, x) for x in ("86%", "87%", "warning", "critical")] == [1, 0, 1, 0]


@pytest.mark.parametrize("typed", ["70", "0%", "101%", "hot"])
def test_a_stop_point_that_is_neither_is_refused(typed):
    with pytest.raises(ValueError, match="such as 70%"):
        stop_point(typed)
