"""The warning that a run has nearly used up a limit, in the form of a standing budget's event."""

from hydrad.budget.allowance import Allowance, limits_set_in
from hydrad.budget.limits import ADDITIVE, DEADLINE, QUOTA, Limit
from hydrad.budget.standing import state_of
from hydrad.protocol import Message
from hydrad.protocol.records import RunRecord

_CAN_RUN_OUT = *ADDITIVE, QUOTA, DEADLINE


def nearly_used_up(allowance: Allowance, elapsed: float) -> Limit | None:
    """Return the first limit that has reached the threshold for a warning, if any has."""
    for limit in _CAN_RUN_OUT:
        if maximum := allowance.maximum(limit):
            used = elapsed if limit is DEADLINE else allowance.used(limit)
            if state_of(limit, used, maximum) != "ok":
                return limit
    return None


def warning_event(run: RunRecord, nearing: Limit | None, time: str) -> Message:
    """Return the `budget` event that warns of a limit, or with None, that lifts the warning."""
    before, state = ("ok", "warning") if nearing else ("warning", "ok")
    return {
        "type": "budget",
        "time": time,
        "run": run["run"],
        "per": "run",
        "session": None,
        "name": run["name"],
        "cwd": run["cwd"],
        "parent": run["parent"],
        "limits": limits_set_in(run["limits"]),
        "counters": run["counters"],
        "exceeded": None,
        "nearing": nearing.name if nearing else None,
        "state": state,
        "resets_at": None,
        "from": before,
        "to": state,
    }
