"""Standing budgets: limits over a period or a session, which hold with nothing wrapped.

A budget's state follows from the figures and the settings each time. No lock is stored, so a new
period, a compaction, a corrected price or a higher limit frees it at once.
"""

import shlex
from collections.abc import Mapping
from typing import Any, Literal

from msgspec import Struct

from hydrad.budget.limits import (
    BY_NAME,
    LIMITS,
    QUOTA,
    REPEATS,
    WARNING_FROM,
    Limit,
    Rule,
    extended,
)
from hydrad.budget.words import used_of
from hydrad.protocol.bounds import LARGEST
from hydrad.protocol.points import has_reached, in_words, is_near
from hydrad.protocol.records import BudgetRecord, BudgetStateName, Per, SessionRecord, is_measured

STOP_AT = "stop_at"

_PERIOD_WORDS = {"day": "today", "week": "this week", "month": "this month"}


class StandingBudget(Struct, frozen=True):
    """One entry of the setting `budgets`."""

    name: str
    per: Per
    limits: dict[str, float] = {}  # by their fields' names
    project: str | None = None  # a folder
    repository: str | None = None  # the project that this folder belongs to
    agent: str | None = None
    stop_at: str | None = None
    advise: bool = False
    action: Literal["stop", "warn"] = "stop"
    quota_window: str | None = None  # the one that `max_quota` names

    def covers(self, agent: str, project: str | None) -> bool:
        """Tell whether the budget counts the sessions of this agent in this project."""
        if self.agent not in (None, agent):
            return False
        if self.project is None or project == self.repository:
            return True
        return project is not None and f"{project}/".startswith(f"{self.project.rstrip('/')}/")


def record_of(
    budget: StandingBudget,
    counters: Mapping[str, float],
    added: Mapping[str, float],
    session: str | None = None,
    context: SessionRecord | None = None,
    resets_at: str | None = None,
) -> BudgetRecord:
    """Return a budget's record, with its state. `added` has its extensions, by field.

    `context` is the record of the main session. A window that is only assumed spends no budget.
    """
    limits: dict[str, Any] = {
        field: extended(maximum, added.get(field, 0)) for field, maximum in budget.limits.items()
    }
    states: dict[str, BudgetStateName] = {
        limit.name: state_of(limit, counters.get(limit.counter, 0), limits[limit.field])
        for limit in LIMITS
        if limit.field in limits
    }
    shown = dict(counters)
    if budget.stop_at:
        limits[STOP_AT], shown["pct"] = budget.stop_at, context["pct"] if context else 0
        if context and is_measured(context) and context["window_source"] != "assumed":
            is_close = is_near(context, budget.stop_at)
            is_full = has_reached(context, budget.stop_at)
            states[STOP_AT] = "spent" if is_full else "warning" if is_close else "ok"
    exceeded = next((name for name, state in states.items() if state == "spent"), None)
    nearing = next((name for name, state in states.items() if state == "warning"), None)
    return {
        "name": budget.name,
        "per": budget.per,
        "session": session,
        "project": budget.project,
        "agent": budget.agent,
        "action": budget.action,
        "limits": limits,
        "counters": shown,
        "exceeded": exceeded,
        "nearing": None if exceeded else nearing,
        "state": "spent" if exceeded else "warning" if nearing else "ok",
        "resets_at": resets_at,
    }


def state_of(limit: Limit, used: float, maximum: float) -> BudgetStateName:
    """Return the state of one limit.

    As in a run, a counter is spent once it passes its limit, and a level (`Rule.WATCH`) once it
    reaches it.
    """
    if used and (used >= maximum if limit.rule is Rule.WATCH else used > maximum):
        return "spent"
    return "warning" if used and used >= round(WARNING_FROM * maximum, 9) else "ok"


def figures(record: BudgetRecord) -> str:
    """Return a sentence on the limit that is spent or near, such as "... has used $8 of $10"."""
    reason, name = record["exceeded"] or record["nearing"], f"The budget {record['name']}"
    verb = "is spent" if record["exceeded"] else "is nearly spent"
    if reason == STOP_AT:
        level, point = record["counters"]["pct"], in_words(record["limits"][STOP_AT])
        return f"{name} {verb}: the context is at {level}%, and it allows up to {point}."
    if reason == QUOTA.name:
        return f"{name} {verb}: this account has used {used_of(record, QUOTA)}."
    span = _PERIOD_WORDS.get(record["per"], "in this session")
    text = f"{name} {verb}: {used_of(record, BY_NAME[reason or ''])} {span}."
    if reason == "cost" and record["counters"].get("unpriced"):
        text += " Part of that is a guess, for a model with no known price."
    return text


def message(record: BudgetRecord, renews: str | None) -> str:
    """Return what a person is told: the figures, when it renews, and how to go on."""
    renewal = f" It renews {renews}." if renews else ""
    if not renews and (record["exceeded"] or record["nearing"]) == QUOTA.name:
        renewal = " Its reset is not known, so that figure holds for an hour."
    return f"{figures(record)}{renewal} {how_to_go_on(record)}"


def how_to_go_on(record: BudgetRecord) -> str:
    """Return what a person can do about a budget that is spent, or nearly so."""
    reason = record["exceeded"] or record["nearing"]
    if reason == STOP_AT:
        return "To go on, compact the session or start a new one."
    if reason == REPEATS.name:
        return "A new prompt starts the count again."
    limit = BY_NAME[reason or ""]
    maximum, used = record["limits"][limit.field], record["counters"][limit.counter]
    command = ["hydrad", "extend", "--budget", record["name"]]
    room, unit = (1, "%") if limit is QUOTA else (maximum / 5, "")
    command += [limit.flag, f"{_round_up(max(used - maximum, 0) + room):.15g}{unit}"]
    if record["session"]:
        command += ["--session", record["session"]]
    return f"For more, run: {shlex.join(command)}"


def _round_up(amount: float) -> float:
    """Return the least of 1, 2, 5, 10, 20 and so on that is no less than an amount."""
    steps = (digit * 10**power for power in range(16) for digit in (1, 2, 5))
    return next((step for step in steps if step >= amount), LARGEST)
