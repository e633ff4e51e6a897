"""From sums to the rows of a report."""

import operator
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date, datetime
from typing import Any, NamedTuple, cast

from hydrad.history.reports.query import Query
from hydrad.protocol.bounds import LARGEST
from hydrad.protocol.spend import SpendReply, SpendRow
from hydrad.spend.charges import NANODOLLARS
from hydrad.spend.periods import PERIODS, Zone, day_at, name_of

Group = tuple[str | None, ...]  # a value for each key of a query's `by`


class Sums(NamedTuple):
    """What some charges add up to."""

    responses: int = 0
    input: int = 0
    cache_write: int = 0
    cache_read: int = 0
    output: int = 0
    unpriced: int = 0
    nanodollars: int = 0
    side_nanodollars: int = 0
    guessed_nanodollars: int = 0  # what a budget charges for the unpriced tokens

    @property
    def tokens(self) -> int:
        return self.input + self.cache_write + self.cache_read + self.output


class Tally:
    """The sums of a report, by group."""

    def __init__(self, query: Query) -> None:
        self.sums: dict[Group, Sums] = {}
        self._query, self._groups = query, query.groups
        self._day, self._keys = date.min, dict[str, str | None]()

    def add(self, day: date, groups: Sequence[str | None], sums: Sums) -> None:
        """Add to the row for a day's periods, and for these values of the query's `groups`."""
        if day != self._day:
            self._day, self._keys = day, {x: name_of(day, x) for x in PERIODS}
        self._keys.update(zip(self._groups, groups, strict=True))
        group = tuple([self._keys[key] for key in self._query.by])
        if earlier := self.sums.get(group):
            sums = Sums._make(map(operator.add, earlier, sums))
        self.sums[group] = sums

    def reply(self, now: float, run_names: Mapping[str, str]) -> SpendReply:
        by, (start, end), _, zone = self._query
        rows = [_row(by, group, self.sums[group]) for group in self._in_order()]
        runs = (row.get("run") or "" for row in rows)
        return {
            "type": "spend",
            "rows": rows,
            "by": list(by),
            "since": _as_local(start, zone) if start > 0 else None,
            "until": _as_local(end, zone),
            "today": day_at(now, zone).isoformat(),
            "timezone": str(zone or datetime.fromtimestamp(now).astimezone().tzname()),
            "run_names": {run: run_names[run] for run in runs if run in run_names},
            "uncounted": [],
        }

    def _in_order(self) -> list[Group]:
        """Return the groups key by key: periods by their time, and the others dearest first."""
        by = self._query.by
        spent = {group: sums for group, sums in self.sums.items() if any(sums)}
        dollars: dict[Group, int] = defaultdict(int)  # of all the groups that begin like this
        for group, sums in spent.items():
            for depth in range(len(by)):
                dollars[group[: depth + 1]] += sums.nanodollars + sums.side_nanodollars

        def place(group: Group) -> list[tuple[int, str]]:
            return [
                (0 if key in PERIODS else -dollars[group[: depth + 1]], group[depth] or "")
                for depth, key in enumerate(by)
            ]

        return sorted(spent, key=place)


def _row(by: Sequence[str], group: Group, sums: Sums) -> SpendRow:
    row: dict[str, Any] = dict(zip(by, group, strict=True))
    for count in "responses", "input", "cache_write", "cache_read", "output", "tokens":
        row[count] = min(getattr(sums, count), LARGEST)
    row["usd"] = sums.nanodollars / NANODOLLARS
    row["unpriced"] = min(sums.unpriced, LARGEST)
    row["side_usd"] = sums.side_nanodollars / NANODOLLARS
    return cast(SpendRow, row)


def _as_local(at: float, zone: Zone) -> str | None:
    """Return a time as a zone has it, or None if it is beyond the calendar."""
    try:
        moment = datetime.fromtimestamp(max(at, 0), zone).astimezone(zone)
    except (ValueError, OverflowError):
        return None
    return moment.isoformat(timespec="seconds")
