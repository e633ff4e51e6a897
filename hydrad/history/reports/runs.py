"""Which run each stored charge was in, by the memberships of its session and of those above it."""

import math
import sqlite3
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence

from hydrad.protocol.records import DEEPEST
from hydrad.runs.membership import Membership, covering

_RUNS = """
    SELECT id, name, parent FROM ended_runs UNION ALL
    SELECT id, json_extract(record, '$.name'), json_extract(record, '$.parent')
    FROM open_runs WHERE json_valid(record)
"""
_MEMBERSHIPS = "SELECT session, start, run, agent, NULL, end FROM memberships ORDER BY start"


class _Timeline:
    """The runs of one session, from one change to the next."""

    def __init__(self, lineage: Sequence[Sequence[Membership]]) -> None:
        every = [membership for memberships in lineage for membership in memberships]
        ends = (math.nextafter(x.end, math.inf) for x in every if x.end is not None)
        self.changes = sorted([*(x.start for x in every), *ends])
        self._lineage = lineage
        self._runs: dict[int, str | None] = {}  # by the number of changes so far

    def run_at(self, at: float) -> str | None:
        if (changes := bisect_right(self.changes, at)) not in self._runs:
            membership = covering(self._lineage, at)
            self._runs[changes] = membership.run if membership else None
        return self._runs[changes]


class StoredRuns:
    def __init__(self, db: sqlite3.Connection) -> None:
        runs = db.execute(_RUNS).fetchall()
        self.names: dict[str, str] = {run: name for run, name, _ in runs if name}
        self._parents: dict[str, str | None] = {run: parent for run, _, parent in runs}
        self._timelines = dict(_timelines(db))

    def run_at(self, spender: int, at: float) -> str | None:
        timeline = self._timelines.get(spender)
        return timeline.run_at(at) if timeline else None

    def changes_between(self, spender: int, first: float, last: float) -> bool:
        """Tell whether a session joined or left a run between two of its charges."""
        changes = timeline.changes if (timeline := self._timelines.get(spender)) else ()
        return bisect_right(changes, first) != bisect_right(changes, last)

    def chain(self, run: str | None) -> list[tuple[str, str | None]]:
        """Return the id and the name of a run, and of each run above it."""
        chain: dict[str, str | None] = {}
        while run and run not in chain:
            chain[run], run = self.names.get(run), self._parents.get(run)
        return list(chain.items())


def _timelines(db: sqlite3.Connection) -> Iterator[tuple[int, _Timeline]]:
    """Yield each spender that was ever in a run."""
    own: dict[tuple[str, str], list[Membership]] = defaultdict(list)
    for row in db.execute(_MEMBERSHIPS):
        membership = Membership(*row)
        own[membership.agent, membership.session].append(membership)
    spenders = db.execute("SELECT id, agent, session, parent FROM spenders").fetchall()
    parents = {(agent, session): parent for _, agent, session, parent in spenders}
    for id, agent, session, _ in spenders:
        lineage = []
        for _ in range(DEEPEST):
            if (agent, session) in own:
                lineage.append(own[agent, session])
            if (session := parents.get((agent, session))) is None:
                break
        if lineage:
            yield id, _Timeline(lineage)
