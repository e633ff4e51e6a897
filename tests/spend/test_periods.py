"""Days, weeks and months, in every zone."""

from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo, available_timezones

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hydrad.errors import BadQuery
from hydrad.history.reports.query import read_query
from hydrad.spend.periods import FOREVER, PERIODS, day_at, name_of, period_at, start_of

ZONES = sorted(available_timezones())


def at(text):
    return datetime.fromisoformat(text).timestamp()


@given(st.sampled_from(ZONES), st.floats(1.35e9, 2.2e9), st.sampled_from(PERIODS))
def test_a_period_holds_exactly_the_times_that_have_its_name(name, time, period):
    zone = ZoneInfo(name)

    def name_at(time):
        day = datetime.fromtimestamp(time // 1, zone).date()
        return {"day": day, "week": day.isocalendar()[:2], "month": (day.year, day.month)}[period]

    start, end = period_at(time, period, zone)
    assert start <= time < end
    assert name_at(start - 1) != name_at(start) == name_at(time) == name_at(end - 1) != name_at(end)


@pytest.mark.parametrize(
    ("zone", "day", "start", "hours"),
    [
        ("Europe/Berlin", "2027-03-28", "2027-03-27T23:00Z", 23),
        ("Europe/Berlin", "2027-10-31", "2027-10-30T22:00Z", 25),
        ("Australia/Lord_Howe", "2026-10-04", "2026-10-03T13:30Z", 23.5),
        ("Asia/Kathmandu", "2027-01-04", "2027-01-03T18:15Z", 24),
        ("America/Havana", "2026-03-08", "2026-03-08T05:00Z", 23),  # it has no midnight
        ("America/Havana", "2026-11-01", "2026-11-01T04:00Z", 25),  # it has two
        ("America/St_Johns", "2010-11-07", "2010-11-07T02:30Z", 25),  # 00:01 went back to 23:01
    ],
)
def test_days_of_other_lengths(zone, day, start, hours):
    zone, start = ZoneInfo(zone), at(start)
    assert start_of(date.fromisoformat(day), zone) == start
    for time in start, start + 1800, start + hours * 3600 - 1e-6:
        assert period_at(time, "day", zone) == (start, start + hours * 3600)
        assert str(day_at(time, zone)) == day


def test_weeks_start_on_monday_and_the_calendar_ends():
    sunday = date(2027, 1, 3)
    assert [name_of(sunday, x) for x in PERIODS] == ["2027-01-03", "2026-12-28", "2027-01"]
    assert period_at(at("9999-12-27T00:00Z"), "month", UTC).end == FOREVER


NOW = at("2027-03-29T10:20:30+02:00")  # the day after one of 23 hours


@pytest.mark.parametrize(
    ("options", "start", "end"),
    [
        ({}, "2027-02-28T00:00+01:00", None),
        ({"since": "today"}, "2027-03-29T00:00+02:00", None),
        (
            {"since": "Yesterday", "until": "yesterday"},
            "2027-03-28T00:00+01",
            "2027-03-29T00:00+02",
        ),
        ({"since": "1w", "until": "12h"}, "2027-03-22T08:20:30Z", "2027-03-28T20:20:30Z"),
        ({"since": "31d"}, "2027-02-26T08:20:30Z", None),
        ({"until": "2027-01-30"}, "2027-01-01T00:00+01:00", "2027-01-31T00:00+01:00"),
        ({"since": "2027-01-04 09:30"}, "2027-01-04T09:30+01:00", None),
        ({"since": "2027-01-04T09:30:00Z"}, "2027-01-04T09:30Z", None),
        ({"since": "0001-01-01", "until": "9999-12-31"}, "1970-01-01T00:00Z", None),
        ({"since": "all"}, "1970-01-01T00:00Z", None),
        ({"session": "s"}, "1970-01-01T00:00Z", None),
    ],
)
def test_the_span_of_a_query(options, start, end):
    span = read_query(options, "Europe/Berlin", NOW, in_fleet=False).span
    assert span == (at(start), at(end) if end else FOREVER)


@pytest.mark.parametrize(
    "typed", ["2027-02-30", "04/01/2027", "20270104", "2027", "3M", "-1d", "", "last week"]
)
def test_a_time_that_could_mislead_is_refused_with_the_forms(typed):
    with pytest.raises(BadQuery, match=r"such as 2027-01-04.* 12h or 1w, today, yesterday"):
        read_query({"since": typed}, None, NOW, in_fleet=False)
