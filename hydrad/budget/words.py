"""Limits and counters, in words. Each function takes a record that has both."""

import re
from collections.abc import Mapping
from typing import Any

from hydrad.budget.limits import CALLS, COST, DEADLINE, LIMITS, QUOTA, STEPS, TOKENS, Limit, Rule
from hydrad.protocol.display import dollars, span, tokens


def spent(run: Mapping[str, Any]) -> str:
    """Return a run's cost and time, then each other counter that is worth showing."""
    return ", ".join(filter(None, (cost_and_time(run), other_counters(run)))) + caveats(run)


def cost_and_time(run: Mapping[str, Any]) -> str:
    return " in ".join(filter(None, (_against_limit(run, COST), _against_limit(run, DEADLINE))))


def other_counters(run: Mapping[str, Any]) -> str:
    others = (_against_limit(run, limit) for limit in LIMITS if limit not in (COST, DEADLINE))
    return ", ".join(filter(None, others))


def _against_limit(run: Mapping[str, Any], limit: Limit) -> str:
    """Return a counter, with its limit if it has one. Empty if it is not worth showing."""
    amount, maximum = run["counters"].get(limit.counter), run["limits"].get(limit.field)
    if amount is None:
        return ""
    if maximum is not None:
        figures = f"{_figure(limit, amount)}/{_maximum(limit, maximum)}"
        return _singular_if_one(limit.shown.format(figures), maximum)
    if limit is DEADLINE or (amount and limit in (COST, STEPS, CALLS, TOKENS)):
        figure = tokens(amount) if limit is TOKENS else _figure(limit, amount)
        return _singular_if_one(limit.shown.format(figure), amount)
    return ""


def caveats(run: Mapping[str, Any]) -> str:
    """Return what must be said of a run's counters, each remark after a semicolon."""
    text = ""
    if unpriced := run.get("unpriced"):
        text += f"; {unpriced:,} tokens with no known price were charged at a similar model's rate"
    if run.get("has_quota") is False:
        text += f"; {QUOTA.flag} had nothing to hold, as an API key has no quota"
    return text


def used_of(run: Mapping[str, Any], limit: Limit) -> str:
    """Return how much of a limit is used, as in "8 of 10 tool calls"."""
    amount = _figure(limit, run["counters"][limit.counter])
    maximum = run["limits"][limit.field]
    if limit is QUOTA:
        return f"{amount} {_of_quota(run)}, where the limit is {_maximum(limit, maximum)}"
    return f"{amount} of {with_unit(limit, maximum)}"


def limit_of(run: Mapping[str, Any], limit: Limit) -> str:
    """Return one of a record's limits, as in "3 tool calls" or "80% of the five_hour quota"."""
    maximum = run["limits"][limit.field]
    if limit is QUOTA:
        return f"{_maximum(limit, maximum)} {_of_quota(run)}"
    return with_unit(limit, maximum)


def _of_quota(run: Mapping[str, Any]) -> str:
    return f"of the {window} quota" if (window := run.get("quota_window")) else QUOTA.unit


def shares(run: Mapping[str, Any]) -> dict[Limit, float]:
    """Return how much of each limit is used, from 0 to 1."""
    return {
        limit: min(run["counters"][limit.counter] / maximum, 1.0) if maximum else 1.0
        for limit in LIMITS
        if (maximum := run["limits"].get(limit.field)) is not None
    }


def running_out(run: Mapping[str, Any]) -> dict[Limit, float]:
    """Return the shares of the limits that get used up. A depth, a stall and a loop do not."""
    return {
        limit: share
        for limit, share in shares(run).items()
        if limit is QUOTA or limit.rule not in (Rule.PEAK, Rule.WATCH)
    }


def _figure(limit: Limit, amount: float) -> str:
    if limit.kind == "duration":
        return span(amount)
    if limit.kind == "percent":
        return f"{round(amount, 2):g}%"
    return dollars(amount) if limit.kind == "dollars" else f"{amount:,.0f}"


def _maximum(limit: Limit, maximum: float) -> str:
    """Return a limit's figure, without rounding away a fraction of a cent."""
    has_fraction_of_cent = limit.kind == "dollars" and round(maximum, 2) != maximum
    return f"${maximum:,.15g}" if has_fraction_of_cent else _figure(limit, maximum)


def with_unit(limit: Limit, maximum: float) -> str:
    """Return a limit's figure and unit, as in "3 tool calls"."""
    if limit.kind in ("dollars", "duration"):
        _, space, rest = limit.unit.partition(" ")  # the figure shows the unit itself
        return _maximum(limit, maximum) + space + rest
    return _singular_if_one(f"{_maximum(limit, maximum)} {limit.unit}", maximum)


def _singular_if_one(words: str, amount: float) -> str:
    """Make the first plural among the words singular, if the amount is one."""
    return re.sub(r"(?<=[a-z])s\b", "", words, count=1) if amount == 1 else words
