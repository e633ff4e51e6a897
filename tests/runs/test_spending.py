"""What a run is charged for its sessions, and what its ancestors are."""

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from hydrad.budget import Budget, CostLimitExceeded, Limits, TokenLimitExceeded
from hydrad.budget.limits import CALLS, COST, DEPTH
from hydrad.budget.words import spent
from hydrad.runs.endings import why_over
from hydrad.runs.membership import Membership, covering, start_of
from hydrad.runs.metering import could_be_spent
from hydrad.runs.spending import Spending
from hydrad.spend.charges import Amount
from hydrad.system.times import Now
from tests.rig.runs import counters, new_run

NOW = Now(100, 0)


def test_a_charge_belongs_to_the_run_that_covers_its_time_or_else_its_parents():
    own = [Membership("sub", 10, "a", "agent", end=20), Membership("sub", 30, "b", "agent", end=40)]
    parents = [Membership("main", 15, "c", "agent")]
    found = [covering([own, parents], at) for at in (9, 10, 20, 25, 35, 1e9)]
    assert [x and x.run for x in found] == [None, "a", "a", "c", "b", "c"]


@pytest.mark.parametrize(("last_end", "start"), [(3, 5), (7, 7), (None, 9)])
def test_a_membership_starts_as_early_as_asked_but_not_within_the_last(last_end, start):
    earlier = [Membership("s", 1, "a", "agent", end=last_end)]
    assert start_of(5.0004, earlier, now=9) == pytest.approx(start, abs=1e-6)


@given(st.lists(st.integers(-50, 100), max_size=8), st.integers(0, 8), st.randoms())
def test_charges_that_are_read_again_cost_only_what_they_add_in_any_order(cents, known, random):
    amounts, spending = [Amount(x / 100, max(x, 0)) for x in cents], Spending()
    for amount in amounts[:known]:
        assert spending.due_for(amount, at=1) == amount
    before = spending.paid
    assume(before.usd >= 0)
    spending.expect_again(until=5)
    random.shuffle(amounts)
    due = [spending.due_for(amount, at=1) for amount in amounts]
    assert sum(x.usd for x in due) == pytest.approx(max(sum(cents) / 100 - before.usd, 0))
    assert sum(x.tokens for x in due) == sum(x.tokens for x in amounts) - before.tokens


def test_a_new_charge_is_paid_at_once_while_old_ones_are_still_to_be_read_again():
    spending = Spending(Amount(9.0, 900))
    spending.expect_again(until=5)
    assert spending.due_for(Amount(1.0, 100), at=6) == Amount(1.0, 100)


def test_a_limit_is_passed_only_by_more_than_it_allows():
    run = new_run(max_cost=0.3)
    run.pay(Amount(0.1))
    run.pay(Amount(0.2))
    assert not run.refuses
    run.charge({COST: 0.001})
    assert why_over(run.record(NOW)) == "the limit of $0.30 was reached"


def test_the_summary_owns_up_to_a_guessed_price():
    run = new_run()
    run.pay(Amount(1.0, 5000, 5000))
    assert "5,000 tokens with no known price were charged at a similar" in spent(run.record(NOW))


def test_a_response_is_waited_for_only_near_a_limit_of_the_run_or_its_parent():
    child, largest = new_run(parent := new_run(max_cost=10)), Amount(1.0, 1000)
    assert not could_be_spent(child, 2, largest)
    parent.charge({COST: 8.5})
    assert could_be_spent(child, 2, largest)


@given(
    limits=st.tuples(*[st.none() | st.integers(0, 12)] * 4),
    charges=st.lists(st.tuples(st.integers(0, 3), st.integers(1, 3)), max_size=15),
)
def test_no_run_of_a_tree_passes_its_limit_and_each_counts_all_below_it(limits, charges):
    root, child, sibling, grandchild = (
        {} if limit is None else {"max_capability_calls": limit} for limit in limits
    )
    runs = [top := new_run(**root), below := new_run(top, **child), new_run(top, **sibling)]
    runs.append(new_run(below, **grandchild))
    granted = [0] * 4
    for index, amount in charges:
        run = runs[index]
        run.follow_ancestors()
        before, was_over = counters(run).get("capability_calls", 0), run.refuses
        run.charge({CALLS: amount})
        granted[index] += (gain := counters(run).get("capability_calls", 0) - before)
        assert gain == 0 if was_over else gain == amount or run.refuses
    totals = [sum(granted), granted[1] + granted[3], granted[2], granted[3]]
    assert [counters(run).get("capability_calls", 0) for run in runs] == totals
    assert all(limit is None or total <= limit for limit, total in zip(limits, totals, strict=True))


def test_a_childs_agents_stand_deeper_in_its_parent():
    child = new_run(parent := new_run(max_recursion_depth=1), level=1)
    child.charge({DEPTH: 0})
    assert (counters(child)["recursion_depth"], counters(parent)["recursion_depth"]) == (0, 1)
    child.charge({DEPTH: 1})
    assert (parent.state.reason, child.state.reason) == ("recursion_depth", "parent")


def test_a_scripts_budget_has_no_limit_on_spend_unless_it_is_given_one():
    Budget.start().charge_cost(1e6)
    budget = Budget.start(Limits(max_cost=1, max_tokens=10))
    with pytest.raises(CostLimitExceeded):
        budget.charge_cost(1.5)
    with pytest.raises(TokenLimitExceeded):
        budget.charge_tokens(11)
    assert (budget.cost, budget.tokens) == (1.5, 11)


@pytest.mark.parametrize("amount", [-1, float("nan"), float("inf"), "5", True])
def test_a_bad_amount_is_refused_with_its_field(amount):
    with pytest.raises((TypeError, ValueError), match="cost must be a number of dollars"):
        Budget.start().charge_cost(amount)
