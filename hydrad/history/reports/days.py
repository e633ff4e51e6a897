"""The totals that a host sends to its fleet, one day of UTC at a time."""

import sqlite3
import zlib
from collections import defaultdict
from datetime import date, timedelta

from hydrad.history.reports.rows import Sums
from hydrad.history.reports.runs import StoredRuns
from hydrad.protocol.days import QUARTER, Day, Total
from hydrad.store.tables.hours import SHARES

_EPOCH = date(1970, 1, 1)

_STAMPS = f"""
    SELECT hour / 24, {", ".join(f"total({name})" for name in Sums._fields)},
           total((spender % 65521 + product % 65521) * responses), count(project)
    FROM hours LEFT JOIN spenders ON spenders.id = spender GROUP BY 1
"""
_MEMBERSHIPS = "SELECT CAST(start AS INTEGER) / 86400, total(start) FROM memberships GROUP BY 1"
# Beside `min`, SQLite takes a bare column such as `c.id` from the row that has the minimum.
_TOTALS = f"""
    SELECT min(c.at), c.id, coalesce(agent, ''), coalesce(session, ''), parent, project,
           nullif(model, '') AS named, run_at(c.spender, c.at) AS run,
           {", ".join(f"total({SHARES[name].format(c='c')})" for name in Sums._fields)}
    FROM (SELECT DISTINCT spender FROM hours WHERE hour BETWEEN :day * 24 AND :day * 24 + 23) AS h
    CROSS JOIN charges AS c
    ON c.spender = h.spender AND c.at >= :day * 86400 AND c.at < (:day + 1) * 86400
    LEFT JOIN spenders ON spenders.id = c.spender LEFT JOIN products ON products.id = c.product
    GROUP BY CAST(c.at AS INTEGER) / {QUARTER}, c.spender, named, run ORDER BY 1, 2
"""


def stamps(db: sqlite3.Connection) -> dict[str, int]:
    """Return a number for each day that has charges. It changes whenever the day's totals do."""
    joined = defaultdict(float, db.execute(_MEMBERSHIPS).fetchall())
    return {
        (_EPOCH + timedelta(day)).isoformat(): zlib.crc32(repr((sums, joined[day])).encode())
        for day, *sums in db.execute(_STAMPS)
    }


def totals_on(db: sqlite3.Connection, days: list[date]) -> list[Day]:
    runs = StoredRuns(db)
    db.create_function("run_at", 2, runs.run_at)
    return [_day(db, day, runs) for day in days]


def _day(db: sqlite3.Connection, day: date, runs: StoredRuns) -> Day:
    totals, firsts = [], dict[object, int]()
    for at, id, agent, session, parent, project, model, run, *sums in db.execute(
        _TOTALS, {"day": (day - _EPOCH).days}
    ):
        start, counts = int(at // QUARTER * QUARTER), [min(int(x), 2**62) for x in sums]
        first, chain = firsts.setdefault((start, agent, session, model), id), runs.chain(run)
        totals.append(Total(start, first, agent, session, parent, project, model, chain, counts))
    return Day(day, totals)
