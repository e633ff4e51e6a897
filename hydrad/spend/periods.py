"""Days, weeks and months in a time zone, as spans of time. Weeks start on Monday.

A day need not last 24 hours, or begin on a whole hour of UTC, so no rule here assumes either.
"""

from datetime import date, datetime, timedelta, tzinfo
from typing import Literal, NamedTuple

Period = Literal["day", "week", "month"]
PERIODS: tuple[Period, ...] = "day", "week", "month"
Zone = tzinfo | None  # None is the machine's

FOREVER = 1e12  # later than any date


class Span(NamedTuple):
    """The times from `start` up to, but not including, `end`."""

    start: float = 0.0
    end: float = FOREVER

    def overlap(self, other: "Span") -> "Span":
        return Span(max(self.start, other.start), min(self.end, other.end))


def period_at(at: float, period: Period, zone: Zone) -> Span:
    """Return the day, week or month that holds a time."""
    first = first_day(day_at(at, zone), period)
    following = _first_day_after(first, period)
    return Span(start_of(first, zone), start_of(following, zone) if following else FOREVER)


def day_at(at: float, zone: Zone) -> date:
    """Return the date at a time. If clocks go back across midnight, the new day has begun."""
    day = datetime.fromtimestamp(at // 1, zone).date()  # it would round the last microsecond up
    following = _first_day_after(day, "day")
    return following if following and start_of(following, zone) <= at else day


def start_of(day: date, zone: Zone) -> float:
    """Return the first moment of a day, also where the clocks skip its midnight."""
    try:
        return datetime(day.year, day.month, day.day, tzinfo=zone).timestamp()
    except (ValueError, OverflowError):  # at either end of the calendar
        return 0.0 if day.year < 1970 else FOREVER


def first_day(day: date, period: Period) -> date:
    """Return the first day of the period that holds this one."""
    if period == "week":
        return day - timedelta(day.weekday())
    return day.replace(day=1) if period == "month" else day


def name_of(day: date, period: Period) -> str:
    """Return the name of the period that holds a day: `2027-01-04`, or `2027-01` for a month."""
    name = first_day(day, period).isoformat()
    return name[:7] if period == "month" else name


def _first_day_after(first: date, period: Period) -> date | None:
    """Return the first day of the next period, or None if the calendar has no more."""
    try:
        return first_day(first + timedelta({"day": 1, "week": 7, "month": 31}[period]), period)
    except OverflowError:
        return None
