"""A run's limits as people type them, wherever a number is expected: `"timeout": "31d"`."""

from collections.abc import Mapping

from hydrad.budget.limits import LIMITS, QUOTA
from hydrad.budget.quota import QuotaLimit
from hydrad.config import units

_KINDS = {limit.field: limit.kind for limit in LIMITS}


def as_numbers(limits: Mapping[str, object]) -> dict[str, object]:
    """Read each limit that is text as its flag would. Raises ValueError.

    `max_quota` becomes text instead, in one spelling, as it may name a window.
    """
    numbers = dict(limits)
    for field, given in limits.items():
        try:
            if field == QUOTA.field and given is not None:
                numbers[field] = str(QuotaLimit.parse(given))
            elif isinstance(given, str) and field in _KINDS:
                numbers[field] = units.BY_KIND[_KINDS[field]](given)
        except ValueError as error:
            raise ValueError(f"{field}: {error}") from None
    return numbers
