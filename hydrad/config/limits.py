"""A run's limits as people type them, wherever a number is expected: `"timeout": "31d"`."""

from collections.abc import Mapping

from hydrad.budget.limits import LIMITS
from hydrad.config import units

_KINDS = {limit.field: limit.kind for limit in LIMITS}


def as_numbers(limits: Mapping[str, object]) -> dict[str, object]:
    """Read each limit that is text as its flag would. Raises ValueError."""
    numbers = dict(limits)
    for field, given in limits.items():
        if isinstance(given, str) and field in _KINDS:
            try:
                numbers[field] = units.BY_KIND[_KINDS[field]](given)
            except ValueError as error:
                raise ValueError(f"{field}: {error}") from None
    return numbers
