"""What a report is asked for, read from the words of a request or a command line."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import NamedTuple

from hydrad.config.units import parse_seconds
from hydrad.config.zones import zone_named
from hydrad.errors import BadQuery
from hydrad.protocol.spend import KEYS, SpendOptions
from hydrad.spend.periods import FOREVER, PERIODS, Span, Zone, day_at, period_at, start_of

USUAL_DAYS = 30

_DATE = r"\d{4}-\d\d-\d\d"
_FORMS = (
    "a date such as 2027-01-04, a time such as 2027-01-04T09:30, "
    "a duration such as 12h or 1w, today, yesterday or all"
)


class Scope(NamedTuple):
    """Whose spend counts. A field that is None leaves nothing out."""

    project: str | None = None  # or any folder in it
    agent: str | None = None
    model: str | None = None
    session: str | None = None  # its id, or the short form of that; with its subagents
    run: str | None = None  # an id or a name; with the runs inside it


class Query(NamedTuple):
    by: tuple[str, ...]
    span: Span
    scope: Scope = Scope()
    zone: Zone = None

    @property
    def groups(self) -> list[str]:
        """The keys that are no periods."""
        return [key for key in self.by if key not in PERIODS]


def read_query(options: SpendOptions, timezone: str | None, now: float, in_fleet: bool) -> Query:
    """Make a query of a request's options. Raises BadQuery."""
    zone = zone_named(timezone)
    scope = Scope(
        options.get("project"),
        options.get("agent"),
        options.get("model"),
        options.get("session"),
        options.get("run"),
    )
    for name, value in scope._asdict().items():
        if value == "":  # as from an unset variable; to count everything would mislead
            raise BadQuery(f"`{name}` is empty; name one, or leave it out")
        if value and re.search("[\ud800-\udfff]", value):
            raise BadQuery(f"`{name}`: {value[:80]!a} is not UTF-8")
    if scope.agent and not in_fleet:  # another host's release may know more agents
        _check_agent(scope.agent)
    span = _span(options.get("since"), options.get("until"), scope, zone, now)
    return Query(_keys(options, in_fleet), span, scope, zone)


def _keys(options: SpendOptions, in_fleet: bool) -> tuple[str, ...]:
    given = options.get("by")
    if given is None:
        return ("day",)
    words = given.split(",") if isinstance(given, str) else given
    keys = tuple(dict.fromkeys(word.strip().lower() for word in words))
    for key in keys:
        if key not in KEYS or (key == "host" and not in_fleet):
            valid = f"{', '.join(KEYS[:-1])}; with --nats, host"
            raise BadQuery(f"`by`: cannot group by {key[:80]!r}; use any of {valid}")
    return keys


def _span(since: str | None, until: str | None, scope: Scope, zone: Zone, now: float) -> Span:
    end = FOREVER if until is None else time_named("until", until, zone, now).end
    if since is not None:
        start = time_named("since", since, zone, now).start
        if until is not None and start >= end:
            raise BadQuery(f"`since` ({since}) must be earlier than `until` ({until})")
    elif scope.session or scope.run:
        start = 0.0
    else:
        last_day = day_at(max(min(end - 1, now), 0), zone)
        start = start_of(last_day - timedelta(USUAL_DAYS - 1), zone)
    return Span(max(start, 0.0), end)


def time_named(option: str, typed: str, zone: Zone, now: float) -> Span:
    """Return the day that a word names. For a moment, the span starts and ends there."""
    word = typed.strip().lower()
    if word == "all":
        return Span()
    if word in ("today", "yesterday"):
        today = period_at(now, "day", zone)
        return today if word == "today" else period_at(today.start - 1, "day", zone)
    with suppress(ValueError, OverflowError):
        if re.fullmatch(_DATE, word):
            day = date.fromisoformat(word)
            end = FOREVER if day == date.max else start_of(day + timedelta(1), zone)
            return Span(start_of(day, zone), end)
        if re.match(_DATE + r"[t ]\d\d:", word):
            moment = datetime.fromisoformat(word.upper())
            at = moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
            return Span(at, at)
        # A bare number, such as 2027 or 30, is hardly meant as seconds. Nor is 3M as minutes.
        if word[-1:].isalpha() and not re.fullmatch(r"\s*\d+\s*M\s*", typed):
            at = now - parse_seconds(word)
            return Span(at, at)
    raise BadQuery(f"`{option}`: {typed[:80]!r} is not {_FORMS}")


def _check_agent(name: str) -> None:
    from hydrad.agents import AGENTS, EXTERNAL  # slow to import

    if name not in (known := [*AGENTS, EXTERNAL]):
        raise BadQuery(f"`agent`: no agent is called {name[:80]!r}; use one of {', '.join(known)}")
