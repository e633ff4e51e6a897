"""Reading the runs of a state directory, with no daemon and without holding one up."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import orjson

from hydrad.protocol import Message
from hydrad.protocol.events import record_in
from hydrad.protocol.records import RUN_DEFAULTS
from hydrad.runs.endings import VANISHED
from hydrad.store import connecting, runlog
from hydrad.store.tables.open_runs import OPEN_RUNS, StoredRun
from hydrad.system.processes import process_from

LISTED = 20_000  # ended runs at most, the latest first

_ENDED = f"""
    SELECT CAST(event AS BLOB) FROM ended_runs
    WHERE time >= :since AND (:run IS NULL OR :run IN (id, name))
    ORDER BY time DESC LIMIT {LISTED}
"""


def runs_in(folder: Path, since: str = "", run: str | None = None) -> list[Message]:
    """Return the `run_ended` event of each ended run, and the last known record of each other.

    `since` leaves out the runs that ended before it, and `run` those with another id and name.
    Raises OSError.
    """
    path = folder / connecting.FILE_NAME
    with suppress(*connecting.ERRORS), closing(connecting.connect_to_read(path)) as db:
        if connecting.version_of(db) == connecting.VERSION:
            return _in_database(db, since, run)
    # No daemon has converted this folder yet, or its database is lost.
    found = (_as_listed(event) for event in runlog.last_events(folder))
    wanted = (x for x in found if run in (None, x["run"], x["name"]))
    return [x for x in wanted if x.get("type") != "run_ended" or x["time"] >= since]


def _in_database(db: sqlite3.Connection, since: str, run: str | None) -> list[Message]:
    found = []
    db.execute("BEGIN")  # one view, so that a run which ends meanwhile is in one table or the other
    [(heartbeat,)] = db.execute("SELECT total(at) FROM heartbeat")
    for values in db.execute("SELECT * FROM open_runs"):
        with suppress(ValueError, TypeError, KeyError):  # the daemon reports such a row
            record = _last_known(OPEN_RUNS.decode(values), heartbeat)
            if run in (None, record["run"], record["name"]):
                found.append(record)
    for (event,) in db.execute(_ENDED, {"since": since, "run": run}):
        with suppress(ValueError, TypeError, KeyError):
            found.append(_as_listed(orjson.loads(event)))
    return found


def _last_known(stored: StoredRun, heartbeat: float) -> Message:
    record = stored.record
    elapsed = round(max(stored.alive_at, heartbeat) - stored.terms.started_at, 3)
    record["counters"]["elapsed"] = max(record["counters"]["elapsed"], elapsed)
    if stored.supervisor and process_from(stored.supervisor, stored.boot).is_gone():
        return record | {"outcome": VANISHED.cut_off, "why": VANISHED.why}
    return record


def _as_listed(event: Message) -> Message:
    """Return an ended run's event as it is, and of any other run the record in its last event."""
    if "name" not in event:
        event = RUN_DEFAULTS | event
    if event["type"] == "run_ended":
        return event
    return record_in(event) | {"started_at": event["started_at"] or event["time"]}
