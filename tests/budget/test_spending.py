"""What a run is charged for its sessions, and what its ancestors are."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hydrad.budget import Budget, CostLimitExceeded, Limits, TokenLimitExceeded
from hydrad.budget.limits import CALLS, COST, DEPTH
from hydrad.budget.run import Member, Run, Tally
from hydrad.budget.spending import charge_spend, could_be_spent, reprice
from hydrad.budget.words import spent, why_over
from hydrad.system.times import Now

NOW = Now(100, 0)


def new_run(above=None, level=0, **limits):
    parent = above and above.id
    return Run("run-1", limits, 0, parent=parent, above=above, level=level, counts_from=100)


def charged(run, *totals, first_spent_at=101):
    member = Member()
    for total in totals:
        charge_spend(run, member, total, first_spent_at)
    return run.counters.get("tokens", 0), run.counters.get("cost", 0)


def test_a_new_session_is_charged_whole_and_a_resumed_one_from_where_it_joins():
    totals = Tally(10, 1.0), Tally(30, 2.5, 0.25)
    assert charged(new_run(), *totals) == (30, 2.75)
    assert charged(new_run(), *totals, first_spent_at=99) == (20, 1.75)


def test_a_guess_at_side_calls_is_put_right_but_a_shortened_file_refunds_nothing():
    assert charged(new_run(), Tally(10, 1.0, 0.5), Tally(10, 1.0, 0.125)) == (10, 1.125)
    assert charged(new_run(), Tally(10, 1.0, 0.5), Tally(2, 0.25), Tally(3, 0.5)) == (11, 1.75)


@pytest.mark.parametrize(
    ("before_latest", "total", "cost"),
    [(Tally(5, 20.0), Tally(10, 40.0), 0), (Tally(10, 40.0), Tally(11, 44.0), 4)],
)
def test_a_file_read_again_at_new_prices_is_charged_only_what_is_new(before_latest, total, cost):
    run, member = new_run(), Member(spent=Tally(10, 1.0))
    reprice(member, before_latest, total)
    charge_spend(run, member, total, first_spent_at=99)
    assert run.counters.get("cost", 0) == cost


def test_a_limit_is_passed_only_by_more_than_it_allows():
    run = new_run(max_cost=0.3)
    charged(run, Tally(1, 0.1), Tally(2, 0.1 + 0.2))
    assert run.exceeded is None
    run.charge({COST: 0.001})
    assert why_over(run.record(NOW)) == "the limit of $0.30 was reached"


def test_the_summary_owns_up_to_a_guessed_price():
    run = new_run()
    charged(run, Tally(5000, 1.0, 0, 5000))
    assert "5,000 tokens with no known price were charged at a similar" in spent(run.record(NOW))


def test_a_response_is_waited_for_only_near_a_limit_of_the_run_or_its_parent():
    child, largest = new_run(parent := new_run(max_cost=10)), Tally(1000, 1.0)
    assert not could_be_spent(child, largest)
    parent.charge({COST: 8.5})
    assert could_be_spent(child, largest)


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
        before, was_over = run.counters.get("capability_calls", 0), run.over
        run.charge({CALLS: amount})
        granted[index] += (gain := run.counters.get("capability_calls", 0) - before)
        assert gain == 0 if was_over else gain == amount or run.over
    totals = [sum(granted), granted[1] + granted[3], granted[2], granted[3]]
    assert [run.counters.get("capability_calls", 0) for run in runs] == totals
    assert all(limit is None or total <= limit for limit, total in zip(limits, totals, strict=True))


def test_a_childs_agents_stand_deeper_in_its_parent():
    child = new_run(parent := new_run(max_recursion_depth=1), level=1)
    child.charge({DEPTH: 0})
    assert (child.counters["recursion_depth"], parent.counters["recursion_depth"]) == (0, 1)
    child.charge({DEPTH: 1})
    assert (parent.exceeded, child.exceeded, child.stopped) == ("recursion_depth", None, "parent")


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
