"""Reading stored format 2: one table of JSON entries, each under a kind, a name and a part.

That format has no charges. They are recorded as the transcripts are read again, which its caches
must not prevent, so those are left behind.
"""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Raw
from msgspec import convert as checked
from msgspec.json import decode, encode

from hydrad.agents import AGENTS
from hydrad.context import Mode
from hydrad.runs.advice import mode_topic
from hydrad.store import connecting, salvage
from hydrad.store.migrations import Converted
from hydrad.store.table import Table
from hydrad.store.tables.ended_runs import ENDED_RUNS, EndedRun
from hydrad.store.tables.forgotten import FORGOTTEN, ForgottenSession
from hydrad.store.tables.members import MEMBERS, StoredMember
from hydrad.store.tables.memberships import MEMBERSHIPS, StoredMembership
from hydrad.store.tables.models import MODELS, StoredModel
from hydrad.store.tables.open_runs import OPEN_RUNS, StoredRun
from hydrad.store.tables.position import POSITION, Position
from hydrad.store.tables.quotas import QUOTAS, StoredQuota, quota_id
from hydrad.store.tables.sessions import SESSIONS, StoredSession
from hydrad.store.tables.streams import STREAMS, StoredStream
from hydrad.system import jsonl
from hydrad.system.health import Health


class Key(NamedTuple):
    kind: str
    name: str = ""
    part: str = ""


Entries = dict[Key, bytes]
Rows = Iterator[tuple[Table[Any], Any]]
Entry = dict[str, Any]

_MALFORMED = *jsonl.UNREADABLE, LookupError, TypeError, AttributeError
_PHASE_AFTER = {"limit_exceeded": "stopping", "run_stopped": "stopping"}
_RENAMED_IN_MEMBER = {"charged": "counted", "settled": "compared"}


def read(path: Path, health: Health) -> Entries | None:
    """Return the entries of a database, or None if it is not in this format. Raises OSError."""
    try:
        with closing(_connect(path)) as connection:
            has_entries = connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'entries'")
            if not has_entries.fetchall() or connecting.version_of(connection):
                return None
            try:
                rows = connection.execute("SELECT * FROM entries ORDER BY rowid").fetchall()
            except sqlite3.DatabaseError as error:
                rows = list(salvage.readable_rows(connection, "entries", ["rowid"]))
                shutil.copy(path, kept := path.with_suffix(".damaged"))
                message = f"{path} was damaged ({error}); kept as {kept.name}"
                health.report_loss("store_lost", f"{message}, and rebuilt from the log")
    except connecting.ERRORS as error:
        if connecting.is_damage(error):  # no format can be told, so it counts as a current one
            return None
        raise OSError(0, str(error)) from None
    whole = (row for row in rows if isinstance(row[1], bytes) and isinstance(row[3], bytes))
    return {Key(kind, os.fsdecode(name), part): value for kind, name, part, value in whole}


def _connect(path: Path) -> sqlite3.Connection:
    """Open it to write if possible: closing it then moves its write-ahead log into the file."""
    if os.access(path, os.W_OK) and os.access(path.parent, os.W_OK):
        connection = connecting.connect(path)
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")  # needs no room for shared memory
        return connection
    return connecting.connect_to_read(path)


def convert(entries: Entries) -> Converted:
    """Return the same state as rows of format 3. An entry that cannot be read costs only itself."""
    converted = Converted([], [])
    conversion = _Conversion(entries)
    for key, value in entries.items():
        if key.kind == "ids" or key.part:
            continue  # a cache, or the member of a run, which goes with that run
        try:
            converted.rows.extend(list(conversion.rows_for(key, decode(value))))
        except _MALFORMED:
            if key.kind != "stream":  # its file can give that again
                converted.lost.append((key.kind, key.name))
    return converted


class _Conversion:
    def __init__(self, entries: Entries) -> None:
        self._entries = entries
        self._members: dict[str, dict[str, bytes]] = {}  # by run, then by session
        for key, value in entries.items():
            if key.kind == "run" and key.part:
                self._members.setdefault(key.name, {})[key.part.removeprefix("/")] = value

    def rows_for(self, key: Key, entry: Entry) -> Rows:
        match key.kind:
            case "position":
                events = [Raw(encode(event)) for event in entry.get("events", ())]
                yield POSITION, checked(entry | {"events": events}, Position)
            case "session":
                stream = entry.get("stream") and os.fsencode(entry["stream"])
                yield SESSIONS, checked(entry | {"id": key.name, "stream": stream}, StoredSession)
            case "stream":
                yield STREAMS, checked(entry | {"name": os.fsencode(key.name)}, StoredStream)
            case "learnt":
                more = {"id": key.name, "forgotten_at": 0.0}
                yield FORGOTTEN, checked(entry | more, ForgottenSession)
            case "model":
                yield MODELS, checked({"id": key.name, "record": entry}, StoredModel)
            case "quota":
                account = str(AGENTS[entry["agent"]].home)  # that format knew only one
                id = quota_id(entry["agent"], account, entry["window"])
                more = {"id": id, "account": account, "seen_at": entry["reported_at"]}
                yield QUOTAS, checked(entry | more, StoredQuota)
            case "ended_run":
                yield ENDED_RUNS, EndedRun.of(entry)
            case "run":
                yield from self._run(key.name, entry)

    def _run(self, id: str, run: Entry) -> Rows:
        record = run["record"]
        members = {name: decode(value) for name, value in self._members.get(id, {}).items()}
        saved_at = run["started_at"] + record["counters"].get("elapsed", 0)
        counts_from = run.get("counts_from") or run["started_at"]
        terms = {"stop_at": record["stop_at"], "parent": record.get("parent")}
        starts = {name: max(counts_from, x.get("counts_from", 0)) for name, x in members.items()}
        found = (self._membership(name, id, start, saved_at) for name, start in starts.items())
        memberships = [membership for membership in found if membership]
        paid = _paid_for(record, [members[x.session] for x in memberships])
        # Each charge that it has paid for is about to be read again, at this release's prices.
        credit = {"credit": paid, "credit_until": saved_at + 0.001, "prices_have_changed": True}
        announced = run.get("announced")
        progress = {
            "spending": {"paid": paid, **credit},
            "announced": announced and _PHASE_AFTER.get(announced, "working"),
            "launch": 2 * record.get("handoffs", 0) + record.get("handing_off", False),
            "main": run.get("main"),
            "unclaimed_tools": run.get("unclaimed", 0),
        }
        more = {"id": id, "terms": run | terms, "progress": progress, "alive_at": saved_at}
        yield OPEN_RUNS, checked(run | more, StoredRun)
        for name, member in members.items():
            row = {"run": id, "session": name, "state": _state(member)}
            yield MEMBERS, checked(row, StoredMember)
        for membership in memberships:
            yield MEMBERSHIPS, membership

    def _membership(
        self, session: str, run: str, start: float, saved_at: float
    ) -> StoredMembership | None:
        """Return a member's membership, or None if it has gone on to another run.

        That format knew only which run a session was last in, and not when it left an earlier one.
        """
        try:
            entry = decode(self._entries[Key("session", session)])
            known, end = entry["record"], saved_at if entry["phase"] == "ended" else None
        except _MALFORMED:  # if it is still at work, it joins again at its next hook
            return None
        if known.get("run") != run:
            return None
        return StoredMembership(session, start, run, known["agent"], known.get("path"), end)


def _paid_for(record: Entry, members: list[Entry]) -> tuple[float, int, int]:
    """Return the most that a run can have paid for its own sessions.

    Its counters also hold its children's spend, and its members' totals also hold their past.
    """
    totals = [member["spent"] for member in members if member.get("spent")]
    counters = record["counters"]
    return (
        min(counters.get("cost", 0.0), sum(usd + side_usd for _, usd, side_usd, _ in totals)),
        min(int(counters.get("tokens", 0)), sum(tokens for tokens, *_ in totals)),
        min(record.get("unpriced", 0), sum(unpriced for *_, unpriced in totals)),
    )


def _state(member: Entry) -> Entry:
    modes = [mode_topic(mode) for mode in Mode if mode <= member.get("advised_mode", 0)]
    renamed = {_RENAMED_IN_MEMBER.get(field, field): value for field, value in member.items()}
    return renamed | {"advised": [*member.get("advised_limits", ()), *modes]}
