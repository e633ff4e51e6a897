"""Limits and amounts as people type them, so that what a flag takes works in a request too.

`--max-calls 1k` is `"max_calls": "1k"`, which becomes `"max_capability_calls": 1000`.
"""

from collections.abc import Callable, Mapping
from typing import Any

from hydrad.budget.limits import LIMITS, QUOTA, Limit
from hydrad.budget.quota import QuotaLimit
from hydrad.config import units

_Parsers = Mapping[str, Callable[[object], object]]


def _flag_as_field(limit: Limit) -> str:
    return limit.flag.removeprefix("--").replace("-", "_")


_BY_SPELLING = {name: x for x in LIMITS for name in (x.field, _flag_as_field(x))}
_FIELDS = {name: limit.field for name, limit in _BY_SPELLING.items()}
_COUNTERS = {_flag_as_field(x).removeprefix("max_"): x.counter for x in LIMITS}

_LIMIT_PARSERS: _Parsers = {x.field: units.BY_KIND[x.kind] for x in LIMITS if x is not QUOTA}
_COUNTER_PARSERS: _Parsers = {x.counter: units.BY_KIND[x.kind] for x in LIMITS if x is not QUOTA}
_RECORD_PARSERS: _Parsers = dict.fromkeys(("used", "window"), units.parse_tokens)
_SPEND_PARSERS: _Parsers = {
    **dict.fromkeys(("input", "cache_write", "cache_read", "output"), units.parse_tokens),
    "usd": units.parse_dollars,
}


def as_option(typed: str) -> str:
    """Return the name of a limit's option, given its field's. Any other name stays as it is."""
    limit = _BY_SPELLING.get(typed.replace("-", "_"))
    return limit.flag.removeprefix("--") if limit else typed


def read_limits(typed: Mapping[str, object]) -> dict[str, Any]:
    """Return limits under their fields' names, as numbers. Raises ValueError.

    `max_quota` becomes text instead, in one spelling, as it may name a window.
    """
    limits = _as_numbers(_renamed(typed, _FIELDS), _LIMIT_PARSERS)
    if (quota := limits.get(QUOTA.field)) is not None:
        limits[QUOTA.field] = str(_parsed(QUOTA.field, quota, QuotaLimit.parse))
    return limits


def read_amounts(request: dict[str, Any]) -> dict[str, Any]:
    """Return a request with every limit and amount in it as a number. Raises ValueError."""
    if isinstance(limits := request.get("limits"), dict):
        return request | {"limits": read_limits(limits)}
    if request["op"] == "run.charge":
        return _as_numbers(_renamed(request, _COUNTERS), _COUNTER_PARSERS)
    if request["op"] == "record":
        request = _as_numbers(request, _RECORD_PARSERS)
        if isinstance(spend := request.get("spend"), dict):
            request["spend"] = _as_numbers(_renamed(spend, {}), _SPEND_PARSERS)
    return request


def _renamed(typed: Mapping[str, object], names: Mapping[str, str]) -> dict[str, object]:
    renamed: dict[str, object] = {}
    for given, value in typed.items():
        name = given.replace("-", "_")
        if (name := names.get(name, name)) in renamed:
            raise ValueError(f"`{name}` is given twice, once as `{given}`; keep one")
        renamed[name] = value
    return renamed


def _as_numbers(typed: Mapping[str, object], parsers: _Parsers) -> dict[str, Any]:
    """Parse the amounts that are text, and make 2e6 a whole number. The caller checks the rest."""
    numbers = dict(typed)
    for field, parse in parsers.items():
        if isinstance(given := typed.get(field), str):
            numbers[field] = _parsed(field, given, parse)
        elif isinstance(given, float) and given.is_integer() and abs(given) <= units.LARGEST:
            numbers[field] = int(given)
    return numbers


def _parsed(field: str, given: object, parse: Callable[[object], object]) -> object:
    try:
        return parse(given)
    except ValueError as error:
        raise ValueError(f"{field}: {error}") from None
