"""A commit: the changed state into the store, and then its events into the log.

State and events go into one transaction, so after a crash neither is ahead of the other.
"""

import math

from msgspec import Raw

from hydrad.daemon.saving.changes import Changes
from hydrad.daemon.saving.garbage import Collector
from hydrad.protocol import Message, encode
from hydrad.store.cache import Cache
from hydrad.store.eventlog import EventLog
from hydrad.store.store import Store
from hydrad.store.tables.position import POSITION, Position
from hydrad.system.health import Health
from hydrad.system.times import Now

RETRY_AFTER = 0.1  # seconds between two tries of a failing disk
# A larger commit would hold the event loop for too long.
THINGS_PER_COMMIT = 20
ROWS_PER_COMMIT = 300


class Committer:
    def __init__(
        self, store: Store, log: EventLog, cache: Cache, changes: Changes, health: Health
    ) -> None:
        self.commits = 0  # that wrote anything
        self._store, self._log, self._cache = store, log, cache
        self._changes, self._health = changes, health
        self._position = "", -1  # the one that is in the store
        self._is_store_whole = True
        self._retry_at = -math.inf
        self._collector = Collector()

    @property
    def is_failing(self) -> bool:
        return self._retry_at > -math.inf

    @property
    def is_full(self) -> bool:
        """Whether a long job should stop for a commit. While the disk fails, nothing would help."""
        has_much = self._changes.due >= THINGS_PER_COMMIT or self._store.waiting >= ROWS_PER_COMMIT
        return has_much and not self.is_failing

    @property
    def has_stored_all(self) -> bool:
        return self._is_store_whole and not self._store.waiting

    def commit(self, now: Now, with_loose_rows: bool = False) -> list[tuple[Message, bytes]]:
        """Store and log what is due, and return each event with its line, ready to send.

        Rows that were put into the store directly, such as charges, are written with any other
        change. `with_loose_rows` writes them even if there is none. The events go out even if the
        store fails, since the log has them.
        """
        events, due = self._changes.take()
        logged = [event for event in events if event["type"] != "observation"]
        lines = self._log.number(logged) if logged else []
        for thing in due:
            thing.save(self._store, self._cache, now)
        self._collector.note_changes(len(due))
        self._note_position(lines)
        if due or lines or with_loose_rows or self.is_failing or self.is_full:
            self._write(now)
        if lines:
            self._log.append(lines)
            self.commits += 1
        in_order = iter(lines)
        return [(event, next(in_order) if "seq" in event else encode(event)) for event in events]

    def begin_refill(self) -> None:
        """Note that the store lacks part of what is in memory, until `end_refill`."""
        self._is_store_whole, self._position = False, ("", -1)

    def end_refill(self) -> None:
        self._is_store_whole = True

    def note_work(self) -> None:
        self._collector.note_changes(1)

    def note_failure(self, error: OSError, now: Now) -> None:
        self._retry_at = now.steady + RETRY_AFTER
        message = f"{self._store.path} cannot be written: {error.strerror}"
        self._health.report("store_unwritable", message)

    def _note_position(self, lines: list[bytes]) -> None:
        """Store how far the log has come, unless the store is being refilled.

        Recovery trusts every other row up to that position, so they must all be there first.
        """
        position = self._log.epoch, self._log.seq
        if position != self._position and self._is_store_whole:
            self._position = position
            self._store.put(POSITION, Position(*position, [Raw(line) for line in lines]))

    def _write(self, now: Now) -> None:
        if now.steady < self._retry_at or not (self._store.waiting or self.is_failing):
            return
        try:
            if not self._store.write():
                return
        except OSError as error:
            self.note_failure(error, now)
        else:
            self._retry_at = -math.inf
            self.commits += 1
            self._health.clear("store_unwritable")
