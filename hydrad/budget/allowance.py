"""An allowance: some limits, and how much of each has been used."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from hydrad.budget.limits import LIMITS, QUOTA, Limit, Rule, extended
from hydrad.budget.quota import QuotaLimit


class Allowance(Struct, gc=False):
    """The limits of one run, and its counters. Any limit that is not listed is unlimited."""

    limits: dict[str, float]  # by `Limit.field`
    counters: dict[str, float] = {}  # by `Limit.counter`

    @property
    def needs_hooks(self) -> bool:
        return any(limit.needs_hooks and limit.field in self.limits for limit in LIMITS)

    @property
    def needs_transcript(self) -> bool:
        return any(limit.needs_transcript and limit.field in self.limits for limit in LIMITS)

    def maximum(self, limit: Limit) -> float | None:
        return self.limits.get(limit.field)

    def used(self, limit: Limit) -> float:
        return self.counters.get(limit.counter, 0)

    def all_maxima(self) -> dict[str, float | None]:
        return {limit.field: self.limits.get(limit.field) for limit in LIMITS}

    def all_used(self) -> dict[str, float]:
        return {limit.counter: self.counters.get(limit.counter, 0) for limit in LIMITS}

    def would_pass(self, limit: Limit, amount: float) -> bool:
        """Tell whether charging this amount would take a counter past its limit."""
        maximum = self.maximum(limit)
        return maximum is not None and self.used(limit) + amount > maximum

    def set_used(self, limit: Limit, amount: float) -> None:
        self.counters[limit.counter] = amount

    def extend(self, limit: Limit, amount: float) -> None:
        """Raise a limit that is set by this amount."""
        self.limits[limit.field] = extended(self.limits[limit.field], amount)


def charge_all(limit: Limit, charged: Sequence[tuple[Allowance, float]]) -> list[bool]:
    """Charge each allowance its amount, and return for each whether it stayed within the limit.

    New work that one of them refuses does not happen, so it is counted in none of them.
    """
    before = [allowance.used(limit) for allowance, _ in charged]
    counted = [
        limit.count(allowance.used(limit), amount, allowance.maximum(limit))
        for allowance, amount in charged
    ]
    totals, fitted = [total for total, _ in counted], [fits for _, fits in counted]
    if limit.rule in (Rule.GRANT, Rule.PEAK) and not all(fitted):
        granted = min(total - used for total, used in zip(totals, before, strict=True))
        totals = [used + granted for used in before]
    for (allowance, _), total in zip(charged, totals, strict=True):
        allowance.set_used(limit, total)
    return fitted


def limits_set_in(limits: Mapping[str, Any] | None) -> dict[str, float]:
    """Return the limits of a request or a record as numbers, without those that are None."""
    return {
        name: QuotaLimit.parse(maximum).pct if isinstance(maximum, str) else maximum
        for name, maximum in (limits or {}).items()
        if maximum is not None
    }


def quota_window_in(limits: Mapping[str, Any] | None) -> str | None:
    """Return the window that a request's `max_quota` names, as in "five_hour=80%"."""
    given = (limits or {}).get(QUOTA.field)
    return QuotaLimit.parse(given).window if isinstance(given, str) else None
