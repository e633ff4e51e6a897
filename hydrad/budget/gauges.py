"""How full a budget is, for the displays. Each function takes a budget's record or event."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from hydrad.budget.limits import LIMITS, Rule
from hydrad.budget.standing import STOP_AT
from hydrad.budget.words import used_of
from hydrad.context import mode_for
from hydrad.protocol.bounds import LARGEST
from hydrad.protocol.display import printable

STATES = "ok", "warning", "spent"  # the least urgent first

_LOWEST_LEVELS = {str(mode_for(pct)): pct for pct in reversed(range(1, 101))}


class Gauge(NamedTuple):
    """How much of one of a budget's limits is used."""

    limit: str  # its name, as in `exceeded`
    share: float  # above 1 once the limit is passed
    words: str  # such as "$8.00 of $10.00"

    @property
    def pct(self) -> int:
        """The share, rounded down: 100% is never shown early."""
        return int(round(100 * self.share, 6))


def gauges(budget: Mapping[str, Any]) -> list[Gauge]:
    """Return a gauge for each limit. The one that gives the budget its state comes first."""
    limits, counters, found = budget["limits"], budget["counters"], []
    for limit in LIMITS:
        maximum, used = limits.get(limit.field), counters.get(limit.counter)
        if isinstance(maximum, int | float) and used is not None and limit.rule is not Rule.PEAK:
            found.append(Gauge(limit.name, _share(used, maximum), used_of(budget, limit)))
    if level := _level_of(point := str(limits.get(STOP_AT))):
        pct = counters.get("pct", 0)
        share = max(pct / level, 1) if budget["exceeded"] == STOP_AT else pct / level
        found.append(Gauge(STOP_AT, share, f"context {pct:.0f}% of {point}"))
    deciding = budget["exceeded"] or budget.get("nearing")
    return sorted(found, key=lambda gauge: (gauge.limit != deciding, -gauge.share))


def urgency(budget: Mapping[str, Any]) -> tuple[int, float]:
    """Return a key that is greatest for the budget that is nearest to being spent."""
    rank = STATES.index(budget["state"]) if budget["state"] in STATES else 0
    return rank, next((gauge.share for gauge in gauges(budget)), 0)


def in_short(budget: Mapping[str, Any]) -> str:
    """Return a budget's name and how full it is, as in "daily 82%" or "daily spent"."""
    name = printable(budget["name"] or "")
    if budget["state"] == "spent":
        return f"{name} spent"
    return next((f"{name} {gauge.pct}%" for gauge in gauges(budget)), name)


def _share(used: float, maximum: float) -> float:
    return min(max(used / maximum, 0), LARGEST) if maximum else float(used > 0)


def _level_of(point: str) -> int | None:
    """Return the level of context at which `stop_at` is reached at the latest."""
    number = point.removesuffix("%")
    return int(number) if number.isdecimal() and len(number) <= 3 else _LOWEST_LEVELS.get(point)
