"""Which signs a run needs, when one counts as missing, and when late rows are near a limit."""

import pytest

from hydrad.protocol.signs import WITHOUT
from hydrad.runs import metering
from hydrad.runs.member import Member
from hydrad.runs.metering import FileFacts
from hydrad.spend.charges import Amount
from tests.rig.runs import new_run


def hooked(at=10.0):
    member = Member()
    member.note_hook(None, 0, 0, False, at)
    member.note_start(0, at)
    return member


@pytest.mark.parametrize(
    ("options", "with_step_hooks", "without"),
    [
        ({"max_cost": 1}, {"tokens", "responses"}, set()),
        ({"max_capability_calls": 1}, set(), set()),
        ({"max_steps": 1}, set(), {"steps", "responses"}),
        ({"max_value_bytes": 1}, {"output"}, {"steps", "responses"}),
        ({"max_repeats": 1}, {"results", "responses"}, set()),
        ({"stop_at": "70%"}, {"context", "responses"}, {"steps"}),
    ],
)
def test_a_run_needs_only_the_signs_behind_its_own_limits(options, with_step_hooks, without):
    def needed(reports_steps):
        return {x for x in WITHOUT if metering.needs(new_run(**options), x, reports_steps)}

    assert needed(True) - {"hooks", "step_ends"} == with_step_hooks
    assert needed(False) - needed(True) == without


@pytest.mark.parametrize(
    ("starts", "missing"), [((11, 12, 13), ["step_ends"]), ((9, 12, 13), []), ((1, 2, 3), [])]
)
def test_only_steps_that_are_dated_after_the_last_hook_show_that_hooks_are_off(starts, missing):
    assert metering.missing_signs(hooked(), FileFacts(round_starts=starts), True) == missing


def test_steps_are_late_until_as_many_responses_come_or_one_that_is_dated_after_them():
    member = hooked()
    for at in 11, 12, 13:
        member.note_step_end(0, 0, at)
    assert member.late_steps(0, 0) == 3
    assert member.late_steps(2, 11.5) == 1
    assert member.late_steps(1, 13.5) == 0


def test_late_steps_are_missing_only_once_the_client_has_exited():
    member = hooked()
    for at in 11, 12, 13:
        member.note_step_end(0, 0, at)
    found = [metering.missing_signs(member, FileFacts(), True, final) for final in (False, True)]
    assert found == [[], ["responses"]]
    assert metering.missing_signs(member, FileFacts(is_expected=False), True, True) == []


def test_answers_of_short_sessions_that_show_no_tokens_add_up():
    run = new_run(max_tokens=1)
    for session in "abca":
        run.member(session).note_answer()
    run.member("b").note_tokens()
    assert metering.unpaid_answers(run) == 3


def test_a_cap_is_nearer_the_more_is_unread_and_the_more_agents_are_at_work():
    outer = new_run(max_cost=10)
    run, each = new_run(outer, id="run-2"), Amount(usd=1)
    assert [metering.could_be_spent(run, late, each) for late in (10, 11)] == [False, True]
    run.count_running(5)
    assert metering.could_be_spent(run, 6, each)


@pytest.mark.parametrize(("empty_results", "missing"), [(3, []), (2, ["output"])])
def test_output_is_not_missing_where_the_transcript_says_there_was_none(empty_results, missing):
    (member := hooked()).close_step(3)
    file = FileFacts(empty_results=empty_results)
    assert metering.missing_signs(member, file, True, is_final=True) == missing
