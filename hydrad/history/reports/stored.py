"""Adding up the stored charges.

A row of `hours` counts whole if all its charges are in one row of the report. The few that a
boundary cuts, such as a midnight at half past the hour, are counted charge by charge. So any span
is exact, and a year takes about as long as its hours do.
"""

import math
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from hydrad.errors import HydradError
from hydrad.history.reports.query import Query
from hydrad.history.reports.rows import Sums, Tally
from hydrad.history.reports.runs import StoredRuns
from hydrad.history.reports.scopes import family_of, project_named
from hydrad.protocol.spend import SpendReply
from hydrad.spend.periods import PERIODS, Span, day_at, period_at
from hydrad.store import connecting
from hydrad.store.tables.hours import SHARES

HOUR = 3600

# `c` is a row of `hours` or of `charges`, and `at` its time. A user's words are only ever bound.
_COLUMNS = {
    "project": "spenders.project",
    "agent": "spenders.agent",
    "session": "spenders.session",
    "model": "nullif(products.model, '')",
    "run": "run_at(c.spender, {at})",
}
_JOINS = {
    "spenders.": "LEFT JOIN spenders ON spenders.id = c.spender",
    "products.": "LEFT JOIN products ON products.id = c.product",
}
_CUT_CHARGES = """
    hours AS h CROSS JOIN charges AS c
    ON c.spender = h.spender AND c.product = h.product
    AND c.at BETWEEN max(h.first, :start) AND min(h.last, :end) AND c.at < :end
"""


class DamagedHistory(HydradError):
    """The database is damaged where a report reads it. A daemon can mend that."""


@contextmanager
def reading(state_dir: Path) -> Iterator[sqlite3.Connection]:
    """Open the store as it is at this moment, without holding up a daemon. Raises HydradError."""
    path = state_dir / connecting.FILE_NAME
    try:
        with closing(connecting.connect_to_read(path)) as db:
            db.execute("BEGIN")
            yield db
    except connecting.ERRORS as error:
        kind = DamagedHistory if connecting.is_damage(error) else HydradError
        raise kind(f"{path} cannot be read: {error}") from None


def report(db: sqlite3.Connection, query: Query, now: float) -> SpendReply:
    """Answer a query from a store. Raises BadQuery."""
    runs = StoredRuns(db) if "run" in query.by or query.scope.run else None
    statements, filters = _Statements(db, query, runs), _filters(db, query)
    tally, groups = Tally(query), len(query.groups)
    for span in _spans(db, query):
        day = day_at(span.start, query.zone)
        for row in statements.rows_in(span, filters):
            tally.add(day, row[:groups], Sums._make(map(int, row[groups:])))
    return tally.reply(now, runs.names if runs else {})


def _spans(db: sqlite3.Connection, query: Query) -> Iterator[Span]:
    """Cut a query's span at each change of its periods, and pass over the time with no charges."""
    start, end = query.span
    periods = [period for period in PERIODS if period in query.by]
    while start < end:
        [(hour,)] = db.execute("SELECT min(hour) FROM hours WHERE hour >= ?", [start // HOUR])
        if hour is None or (start := max(start, hour * HOUR)) >= end:
            return
        span = Span(start, min([end, *(period_at(start, x, query.zone).end for x in periods)]))
        yield span
        start = span.end


def _filters(db: sqlite3.Connection, query: Query) -> dict[str, str | None]:
    """Return the values to which a query's filters hold their columns."""
    project = query.scope.project
    if project:
        known = {name for (name,) in db.execute("SELECT project FROM spenders")}
        last = db.execute("SELECT project FROM folders WHERE path = ?", [project]).fetchone()
        is_alias = last and project not in known and not os.path.isdir(project)
        project = last[0] if is_alias else project_named(project, known)
    return {"project": project, "agent": query.scope.agent, "model": query.scope.model}


class _Statements:
    """The two statements that add up a span: one for its whole hours, and one for the cut ones."""

    def __init__(self, db: sqlite3.Connection, query: Query, runs: StoredRuns | None) -> None:
        self._db, self._columns = db, [_COLUMNS[key] for key in query.groups]
        scope = query.scope
        self._conditions = [
            f"{_COLUMNS[key]} = :{key}"
            for key in ("project", "agent", "model")
            if getattr(scope, key)
        ]
        if scope.session:
            sessions = db.execute("SELECT session, parent FROM spenders").fetchall()
            db.create_function("is_in_family", 1, family_of(scope.session, sessions).__contains__)
            self._conditions.append(f"is_in_family({_COLUMNS['session']})")

        is_whole, cut_hours = "{h}.first >= :start AND {h}.last < :end", "IN (:first, :last)"
        if runs:
            db.create_function("run_at", 2, runs.run_at)
            db.create_function("changes_run", 3, runs.changes_between)
            is_whole += " AND NOT changes_run({h}.spender, {h}.first, {h}.last)"
            cut_hours = "BETWEEN :first AND :last"
        if runs and scope.run:
            db.create_function(
                "is_in_run", 1, lambda run: any(scope.run in each for each in runs.chain(run))
            )
            self._conditions.append(f"is_in_run({_COLUMNS['run']})")

        self._whole = self._select(
            [f"c.{name}" for name in Sums._fields],
            "hours AS c",
            f"c.hour BETWEEN :first AND :last AND {is_whole.format(h='c')}",
            at="c.first",
        )
        self._cut = self._select(
            [SHARES[name].format(c="c") for name in Sums._fields],
            _CUT_CHARGES,
            f"h.hour {cut_hours} AND NOT ({is_whole.format(h='h')})",
            at="c.at",
        )

    def rows_in(self, span: Span, filters: dict[str, str | None]) -> Iterator[tuple[Any, ...]]:
        """Yield rows of the query's groups and then their sums. A group may come twice."""
        hours = {"first": int(span.start // HOUR), "last": math.ceil(span.end / HOUR) - 1}
        for statement in self._whole, self._cut:
            yield from self._db.execute(statement, {**span._asdict(), **hours, **filters})

    def _select(self, shares: list[str], source: str, condition: str, at: str) -> str:
        groups = ", ".join(self._columns).format(at=at)
        where = " AND ".join([condition, *self._conditions]).format(at=at)
        joins = " ".join(join for table, join in _JOINS.items() if table in groups + where)
        # Unlike `sum`, `total` cannot overflow. It is exact up to nine million dollars.
        sums = ", ".join(f"total({share})" for share in shares)
        if not groups:
            return f"SELECT {sums} FROM {source} {joins} WHERE {where}"
        return f"SELECT {groups}, {sums} FROM {source} {joins} WHERE {where} GROUP BY {groups}"
