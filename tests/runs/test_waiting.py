"""The rules of `--max-wait` and `--resume`, with the time passed in."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hydrad.budget.limits import COST, QUOTA, STEPS
from hydrad.runs.endings import Exit
from hydrad.runs.phases import Pause, Phase
from hydrad.runs.waiting import LONGEST_DELAY, Waiting, pause_after
from hydrad.system.times import Now
from tests.rig.runs import counters, new_run, rebuilt

BEGAN = 1.8e9


def at(second):
    return Now(BEGAN + second, second)


@pytest.mark.parametrize("error", [None, "auth", "billing", "other", "usage_limit"])
def test_nothing_is_waited_for_but_a_stated_reset_or_an_outage(error):
    assert pause_after(error, None, 0, math.inf, 100) is None


def test_a_usage_limit_is_waited_out_and_tried_again_if_its_reset_has_passed():
    assert pause_after("usage_limit", 5000, 3, 10, 100) == Pause("usage_limit", 5000)
    assert pause_after("usage_limit", 90, 1, 1000, 100) == Pause("usage_limit", 110)


@pytest.mark.parametrize("error", ["overloaded", "network", "rate_limit"])
def test_the_delay_of_an_outage_grows_to_a_bound_and_the_last_one_fits(error):
    delays = [pause_after(error, None, n, math.inf, 0).until for n in (0, 1, 2, 6, 10**6)]
    assert delays == [5, 10, 20, LONGEST_DELAY, LONGEST_DELAY]
    assert pause_after(error, None, 6, 42, 0).until == 42
    assert pause_after(error, None, 0, 0, 0).until > 0  # which then does not fit


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 1000))))
def test_the_time_waited_is_the_sum_of_the_pauses(spans):
    waiting, now = Waiting(), 0
    for is_waiting, seconds in spans:
        waiting.set_waiting(is_waiting, now)
        now += seconds
    assert waiting.total(now) == sum(seconds for is_waiting, seconds in spans if is_waiting)


def test_runs_that_wait_together_use_up_their_scripts_wait_once():
    script = new_run(summary={"max_wait": 100})
    first, second = (new_run(script, id=x, summary={"max_wait": 100}) for x in "ab")
    first.pause(Pause("usage_limit", BEGAN + 60), at(0))
    second.pause(Pause("usage_limit", BEGAN + 60), at(20))
    later = new_run(script, id="c", summary={"max_wait": 100})
    assert later.time_left_to_wait(at(60)) == 40
    assert not script.refuses


def test_a_pause_is_no_stall_and_shows_in_a_record_from_which_it_can_be_rebuilt():
    run = new_run(summary={"max_wait": 100, "error": "usage_limit"}, max_stall=10, max_quota=80)
    run.news(at(0))
    run.note_quota(90)
    run.pause(Pause("quota", BEGAN + 60), at(5))
    [paused] = [event for event in run.news(at(50)) if event["type"] != "budget"]
    assert (paused["type"], paused["paused_for"], paused["waited"]) == ("run_paused", "quota", 45)
    assert (paused["exceeded"], paused["stopped"], paused["counters"]["stall"]) == (None, None, 0)
    assert rebuilt(run, at(50)).state == run.state
    run.wake(at(60))
    resumed = run.news(at(62))[0]
    assert (resumed["type"], resumed["waited"], resumed["error"]) == ("run_resumed", 55, None)
    assert (resumed["paused_until"], run.allowance.used(QUOTA)) == (None, 0)
    assert (run.stalled_for(at(62)), run.refuses) == (2, False)


def test_a_late_charge_stops_a_paused_run_for_good():
    run = new_run(max_cost=5)
    run.pause(Pause("network", BEGAN + 5), at(0))
    run.charge({COST: 6})
    run.wake(at(5))
    assert (run.state.phase, run.record(at(5))["exceeded"]) == (Phase.STOPPING, "cost")


def ended(**limits):
    run = new_run(id="old", summary={"sessions": ["s"], "denied": True}, **limits)
    run.note_quota(50)
    run.charge({COST: 4})
    for _ in range(3):
        run.charge({STEPS: 1})
    return run.end(Exit(1), at(500))[-1]


def test_a_resumed_run_has_the_old_counters_and_its_script_does_not_pay_them_again():
    script = new_run(max_cost=5)
    run = new_run(script, id="new", max_cost=10)
    run.carry_on(ended(max_steps=2))
    run.charge({COST: 3})
    record = run.record(at(1))
    assert (record["resumes"], record["sessions"], record["denied"]) == ("old", ["s"], False)
    shown = {name: record["counters"][name] for name in ("cost", "steps", "quota", "elapsed")}
    assert shown == {"cost": 7, "steps": 2, "quota": 0, "elapsed": 1}
    assert (counters(script)["cost"], run.refuses) == (3, False)


def test_a_run_that_is_resumed_under_a_limit_it_has_passed_stops_at_once():
    run = new_run(max_cost=3)
    run.carry_on(ended())
    assert run.record(at(0))["exceeded"] == "cost"
