"""How a standing budget stands, from its figures and its settings alone."""

import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hydrad.budget.standing import StandingBudget, message, record_of

DAILY = StandingBudget("daily", "day", {"max_cost": 50, "max_tokens": 1000})


def context(pct, mode="normal", window_source="registry"):
    return {"pct": pct, "mode": mode, "window_source": window_source, "used": 1, "source": "real"}


@pytest.mark.parametrize(
    ("cost", "tokens", "state", "exceeded"),
    [
        (39.99, 0, "ok", None),
        (40, 0, "warning", None),
        (50, 799, "warning", None),
        (50.01, 0, "spent", "cost"),
        (45, 1001, "spent", "tokens"),
    ],
)
def test_it_warns_from_four_fifths_and_is_spent_past_a_limit(cost, tokens, state, exceeded):
    record = record_of(DAILY, {"cost": cost, "tokens": tokens}, {})
    assert (record["state"], record["exceeded"]) == (state, exceeded)


@pytest.mark.parametrize(
    ("session", "state"),
    [
        (context(55), "ok"),
        (context(56), "warning"),
        (context(70), "spent"),
        (context(99, window_source="assumed"), "ok"),
        (None, "ok"),
    ],
)
def test_a_level_spends_it_only_in_a_known_window(session, state):
    budget = StandingBudget("full", "session", stop_at="70%")
    assert record_of(budget, {}, {}, "s", session)["state"] == state


@pytest.mark.parametrize(
    ("agent", "project", "is_covered"),
    [
        ("codex", "/work/acme", True),
        ("codex", "/work/acme/api", True),
        ("codex", "/work/acme-two", False),
        ("codex", None, False),
        ("pi", "/work/acme", False),
    ],
)
def test_a_project_takes_in_the_repositories_below_its_folder(agent, project, is_covered):
    budget = StandingBudget("a", "day", {}, "/work/acme", "/work/acme", "codex")
    assert budget.covers(agent, project) == is_covered


@given(limit=st.floats(0, 10**6), over=st.floats(0.01, 10**6), name=st.text(min_size=1, max_size=9))
def test_the_command_in_its_message_frees_it_whatever_it_is_called(limit, over, name):
    budget, counters = StandingBudget(name, "session", {"max_cost": limit}), {"cost": limit + over}
    said = message(record_of(budget, counters, {}, "it's"), None)
    *start, amount, flag, session = shlex.split(said.rpartition("For more, run: ")[2])
    assert start == ["hydrad", "extend", "--budget", name, "--max-cost"]
    assert (flag, session) == ("--session", "it's")
    assert record_of(budget, counters, {"max_cost": float(amount)})["state"] != "spent"
