"""Rows and hooks, checked against each other."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hydrad.protocol.hooks import HookKind
from hydrad.sessions.crosscheck import CrossCheck
from hydrad.sessions.observations import Call, Copied, Output, Spent, Steps, Tool, Turn, Unmetered
from hydrad.spend.rates import Product, Usage
from hydrad.system.times import to_text

REQUEST, STEP_END = HookKind.TOOL_REQUESTED, HookKind.STEP_ENDED


def step(number, calls=1):
    """The rows and the hooks of one step, in order. A hook is its kind and its time."""
    at = 10 * number + 10
    time = to_text(at)
    spent = Spent(time, f"key {number}", Product("m"), Usage(1))
    yield [spent, Call(time, 1000 + number), Steps(1), Output(time, 1, 1, "id")]
    for _ in range(calls - 1):
        yield [spent, Output(time, 2, 1, "id")]
    yield from [(REQUEST, at + 1)] * calls
    yield from [[Tool(to_text(at + 2), 1, 1)]] * calls
    yield STEP_END, at + 3


def checked(happenings, without=()):
    check = CrossCheck()
    check.hear(HookKind.STARTED, 1)
    for each in happenings:
        if isinstance(each, list):
            check.read([seen for seen in each if type(seen) not in without], "")
        elif each[0] not in without:
            check.hear(*each)
    return check


def steps(count):
    return [each for number in range(count) for each in step(number)]


def missing(check):
    return check.missing_from_file() + check.missing_from_hooks(reports_steps=True)


@given(st.lists(st.integers(1, 6), max_size=12), st.randoms())
def test_however_late_the_rows_of_a_healthy_client_are_nothing_is_missing(calls, random):
    happenings = [each for number, count in enumerate(calls) for each in step(number, count)]
    order, unwritten = [], []
    for each in happenings:
        (unwritten if isinstance(each, list) else order).append(each)
        while unwritten and random.random() < 0.3:
            order.append(unwritten.pop(0))
    order += unwritten
    for length in range(len(order) + 1):
        assert missing(checked(order[:length])) == []
    assert checked(order).missing_from_file(is_final=True) == []


@pytest.mark.parametrize(
    ("without", "sign"),
    [
        (Spent, "tokens"),
        (Call, "context"),
        (Steps, "steps"),
        (Tool, "results"),
        (REQUEST, "requests"),
        (STEP_END, "step_ends"),
    ],
)
def test_a_sign_is_missing_once_a_few_rounds_have_ended_without_it(without, sign):
    few = 8 if sign == "results" else 3
    assert [missing(checked(steps(count), [without])) for count in (few, few + 1)] == [[], [sign]]


def test_at_the_end_one_round_is_enough_for_a_sign_that_never_came():
    check = checked(steps(2), without=[Steps])
    assert (check.missing_from_file(), check.missing_from_file(is_final=True)) == ([], ["steps"])


def test_results_that_follow_no_response_are_noticed():
    assert "steps" in missing(checked([[Tool("", 1, 1)]] * 3))


def test_three_answers_without_usage_lack_their_tokens_however_many_rows_each_has():
    turn = [[Turn("", "working", prompted=True)], [Unmetered("")], [Unmetered("")]]
    assert [missing(checked(turn * count)) for count in (2, 3)] == [[], ["tokens"]]


def test_interrupted_tools_and_a_forks_copies_are_no_evidence():
    interrupted = [
        each
        for number in range(5)
        for each in [*list(step(number))[:2], [Turn("", "working", prompted=True)]]
    ]
    copies = [[Copied(""), Call("", 1)], *[[Tool("", 1, 1)]] * 4] * 5
    assert missing(checked(interrupted)) == missing(checked(copies)) == []


@pytest.mark.parametrize("set_back_at", range(12, 20))
def test_a_clock_that_is_set_back_is_no_evidence(set_back_at):
    before = [each for number in range(100, 108) for each in step(number)]
    happenings = before[:set_back_at] + steps(8)[set_back_at:]
    for length in range(len(happenings) + 1):
        check = checked(happenings[:length])
        assert missing(check) == []
        assert sum(start > check.step_ended_at for start in check.round_starts()) < 3


def test_a_new_start_is_not_blamed_for_what_an_earlier_release_wrote():
    check = checked(steps(5), without=[Spent])
    check.hear(HookKind.STARTED, 100)
    assert missing(check) == []
