"""A run's record, for people."""

import re
from collections.abc import Mapping
from typing import Any

from hydrad.budget.limits import BY_NAME, LIMITS, Limit, Rule
from hydrad.protocol.display import dollars, span
from hydrad.protocol.points import why_reached
from hydrad.protocol.records import Fault

_FAULTS: dict[Fault, str] = {
    "ungoverned": "an agent went on working while its hooks were not firing",
    "unmeasured": "no transcript shows the tokens of the latest responses, which a limit needs",
    "assumed": (
        "the model's window is not known, so --stop-at cannot work; "
        "give its `context_window` under `models` in config.yaml"
    ),
    "unstored": "the daemon could not write the run's counters to disk",
    "unreadable": "a hook's payload was over 64 MiB or not understood, so it could not be charged",
}

_CAUSES = {
    "waiting": " while an agent was waiting for a person",
    "limited": " after a usage limit",
    "denied": ", but the client had refused a tool for want of permission",
}


def why_over(run: Mapping[str, Any]) -> str | None:
    if limit := BY_NAME.get(run["exceeded"]):
        return f"the limit of {_with_unit(limit, run['limits'][limit.field])} was reached"
    if run["stopped"] == "parent":
        return "the run that this one is part of is over"
    if run["stopped"] == "stop_at":
        return why_reached(run.get("pct"), run["stop_at"]) + _why_no_hand_off(run)
    if run["stopped"] == "user":
        return "it was stopped on request"
    return _FAULTS.get(run["stopped"])


def why_ended(event: Mapping[str, Any], told: str | None) -> str:
    """`told` is what its supervisor says, which knows nothing of its agents."""
    status = event["status"]
    plain = "it was ended" if status is None else f"the command exited with status {status}"
    why, semicolon, notes = (told or why_over(event) or plain).partition("; ")
    is_error = (event["outcome"], event["activity"]) == ("failed", "failed")
    cause = " after an API error" if is_error else _CAUSES.get(event["outcome"], "")
    return why + cause + semicolon + notes


def spent(run: Mapping[str, Any]) -> str:
    """Each counter, against its limit where it has one."""

    def figures(limit: Limit) -> str:
        amount, maximum = run["counters"][limit.counter], run["limits"].get(limit.field)
        shown = _figure(limit, amount) + ("" if maximum is None else f"/{_maximum(limit, maximum)}")
        return _counted(limit.shown.format(shown), amount if maximum is None else maximum)

    counted = (x for x in LIMITS if x.counter in run["counters"])
    shown = (x for x in counted if x.rule is not Rule.WATCH or run["limits"].get(x.field))
    text = ", ".join(map(figures, shown))
    if unpriced := run.get("unpriced"):
        text += f"; {unpriced:,} tokens with no known price were charged at a similar model's rate"
    return text


def used_of(run: Mapping[str, Any], limit: Limit) -> str:
    """As in "8 of 10 tool calls"."""
    amount = _figure(limit, run["counters"][limit.counter])
    return f"{amount} of {_with_unit(limit, run['limits'][limit.field])}"


def shares(run: Mapping[str, Any]) -> dict[Limit, float]:
    """How much of each of its limits a run has spent, from 0 to 1."""
    return {
        limit: min(run["counters"][limit.counter] / maximum, 1.0) if maximum else 1.0
        for limit in LIMITS
        if (maximum := run["limits"].get(limit.field)) is not None
    }


def running_out(run: Mapping[str, Any]) -> dict[Limit, float]:
    """The shares of the limits that get used up. A depth, a stall and a loop do not."""
    return {x: share for x, share in shares(run).items() if x.rule not in (Rule.PEAK, Rule.WATCH)}


def _why_no_hand_off(run: Mapping[str, Any]) -> str:
    if run.get("handing_off"):
        return "; the agent wrote no note to hand off"
    has_run_out = 0 < run.get("max_handoffs", 0) <= run.get("handoffs", 0)
    return "; no hand-off is left" if has_run_out else ""


def _figure(limit: Limit, amount: float) -> str:
    if limit.kind == "duration":
        return span(amount)
    return dollars(amount) if limit.kind == "dollars" else f"{amount:,.0f}"


def _maximum(limit: Limit, maximum: float) -> str:
    """A fraction of a cent is not rounded away."""
    is_fine = limit.kind == "dollars" and round(maximum, 2) != maximum
    return f"${maximum:,.15g}" if is_fine else _figure(limit, maximum)


def _with_unit(limit: Limit, maximum: float) -> str:
    if limit.kind in ("dollars", "duration"):
        _, space, rest = limit.unit.partition(" ")  # the figure shows the unit itself
        return _maximum(limit, maximum) + space + rest
    return _counted(f"{_maximum(limit, maximum)} {limit.unit}", maximum)


def _counted(words: str, amount: float) -> str:
    """The first plural among them, made singular for one."""
    return re.sub(r"(?<=[a-z])s\b", "", words, count=1) if amount == 1 else words
