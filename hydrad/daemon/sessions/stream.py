"""One file of one agent, and how far it has been read. It feeds one session, or several."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from hydrad.agents import AGENTS, formats
from hydrad.agents.interface.agent import Agent
from hydrad.agents.interface.reading import Reader
from hydrad.agents.interface.seen import SeenIds
from hydrad.daemon.sessions.tracked import Tracked
from hydrad.protocol.hooks import Identity
from hydrad.sessions.observations import Observation
from hydrad.sessions.pipeline import Pipeline
from hydrad.sources import source_for
from hydrad.sources.family import Family
from hydrad.sources.interface import Batch, Source
from hydrad.spend.charges import Charge
from hydrad.store.cache import Cache
from hydrad.store.store import Store
from hydrad.store.tables.seen_rows import SEEN_ROWS, SeenRows
from hydrad.store.tables.streams import STREAMS, StoredStream
from hydrad.system.files import Signature
from hydrad.system.times import Now

# A fork copies its history in several writes. The copy is over when the file has been still for:
STILL = 0.02
LONGEST_COPY = 0.5


@dataclass(slots=True, eq=False)
class Stream:
    agent: Agent
    path: str
    owner: Identity | None  # None for a file that many sessions share
    existed: bool = False  # a hook can name a transcript that is not written yet
    sessions: dict[str, Tracked] = field(default_factory=dict)
    cursor: Struct = field(init=False)
    reader: Reader = field(init=False)
    seen: SeenIds = field(init=False)
    read_to_end: Signature | None = None  # the file as it was when all of it had been applied
    # The batch that is being applied, and its rows that are left.
    batch: Batch | None = None
    rows: deque[tuple[int, Sequence[Observation] | None]] | None = None
    settling: Iterator[Sequence[Charge]] | None = None  # while other files are read for a total
    # Each new row or hook sets this, and `check_format` clears it. A status skips the other files.
    may_have_format_problem: bool = False
    _family: Family | None = None
    _history_calls: int = 0  # since it was last at rest
    _copy_began: float | None = None
    _unsaved: dict[Tracked, None] = field(default_factory=dict)  # they are stored with the cursor
    _seen_chunks: int = 0  # in the store

    def __post_init__(self) -> None:
        self.rewind()

    @property
    def name(self) -> bytes:
        """Its key in the store, which stays the same when its file moves."""
        return os.fsencode(self.owner.session if self.owner else self.path)

    @property
    def source(self) -> Source[Any]:
        return source_for(self.agent.layout)

    @property
    def main(self) -> Tracked | None:
        """The session that owns the file, unless that has been forgotten."""
        return self.sessions.get(self.owner.session) if self.owner else None

    def add(self, tracked: Tracked) -> None:
        if tracked.stream:
            tracked.stream.remove(tracked)
        self.sessions[tracked.session.id] = tracked
        tracked.feed_from(self)
        self.may_have_format_problem |= formats.has_problem(self, [tracked.session])

    def remove(self, tracked: Tracked) -> None:
        del self.sessions[tracked.session.id]
        self._unsaved.pop(tracked, None)
        tracked.feed_from(None)

    def move_to(self, path: str) -> None:
        self.path, self.read_to_end = path, None
        for tracked in self.sessions.values():
            tracked.feed_from(self)

    def rewind(self) -> None:
        self.cursor, self.seen, self._seen_chunks = self.source.cursor(), SeenIds(), 0
        self.reader = self.agent.reader(subagent=bool(self.owner and self.owner.parent))
        self.read_to_end = self.batch = self.rows = self.settling = self._family = None

    def read(self, active_since: float) -> Batch:
        """Read the next batch, whose rows then wait in `rows`. Raises as `Source.read` does."""
        self.focus(active_since)
        self.doubt_format()
        self.batch = batch = self.source.read(self.path, self.cursor, self.reader, self.seen)
        self.existed, self.rows = True, deque(batch.rows) if batch.rows else None
        if batch.grew:
            self.read_to_end = None
        return batch

    def is_read_to_end(self) -> bool:
        """Tell from a look at the file whether all of it has been applied."""
        return self.read_to_end is not None and self.read_to_end == self.source.signature(self.path)

    def focus(self, active_since: float) -> None:
        """Tell a source that many sessions share which of them are worth reading."""
        self.source.focus(self.cursor, self.reader, self.sessions, active_since)

    def end_batch(self) -> None:
        self.read_to_end = self.batch.read_to_end if self.batch else None
        self.batch = self.rows = None

    def note_absence(self) -> None:
        self.read_to_end = None

    def begin_settling(self, tracked: Tracked, pipeline: Pipeline) -> Iterator[Sequence[Charge]]:
        """Start to compare the client's stated total with the charges in the family's files."""
        self._family = self._family or Family(self.agent, pipeline)
        self.settling = self._family.settle(tracked.session, self.path)
        return self.settling

    def end_settling(self) -> None:
        self.settling = None

    def note_history_call(self) -> None:
        self._history_calls += 1

    def is_being_copied(self, batch: Batch, now: Now) -> bool:
        """Tell whether more history is probably about to be written, as in a new fork."""
        is_history = any(not tracked.life.is_announcing for tracked in self.sessions.values())
        if not is_history or not (self._history_calls > 1 or batch.unfinished):
            return False
        self._copy_began = self._copy_began or now.steady
        is_fresh = 0 <= now.wall - batch.written_at < STILL
        return is_fresh and now.steady - self._copy_began < LONGEST_COPY

    def come_to_rest(self) -> None:
        self._history_calls, self._copy_began = 0, None
        self.check_format()  # now, or one status might have to check thousands of files

    def doubt_format(self) -> None:
        self.may_have_format_problem = True

    def check_format(self) -> None:
        """Update `may_have_format_problem`. It stays set while rows wait to be applied."""
        sessions = (tracked.session for tracked in self.sessions.values())
        self.may_have_format_problem = bool(self.rows) or formats.has_problem(self, sessions)

    def note_unsaved(self, tracked: Tracked) -> None:
        self._unsaved[tracked] = None

    def forget_what_is_stored(self) -> None:
        """Have the next save write everything again, as the store may have lost some of it."""
        self._unsaved, self._seen_chunks = dict.fromkeys(self.sessions.values()), 0
        self.seen.mark_all_unsaved()

    def save(self, store: Store, cache: Cache, now: Now) -> None:
        owner, parent = (self.owner.session, self.owner.parent) if self.owner else (None, None)
        # With rows still to apply, the cursor is ahead of the sessions, and must not be used.
        state = None if self.rows or self.settling else cache.pack((self.cursor, self.reader))
        path = os.fsencode(self.path)
        stored = StoredStream(self.name, self.agent.name, path, owner, parent, self.existed, state)
        store.put(STREAMS, stored)
        if not self._seen_chunks:
            store.delete(SEEN_ROWS, self.name)  # those of an earlier reading
        if digests := self.seen.take_unsaved():
            store.put(SEEN_ROWS, SeenRows(self.name, self._seen_chunks, digests))
            self._seen_chunks += 1
        unsaved, self._unsaved = self._unsaved, {}
        for tracked in unsaved:
            tracked.save(store, cache, now)

    def delete(self, store: Store) -> None:
        store.delete(STREAMS, self.name)
        store.delete(SEEN_ROWS, self.name)

    @classmethod
    def restore(cls, stored: StoredStream) -> "Stream":
        who = Identity(stored.owner, stored.owner_parent) if stored.owner else None
        return cls(AGENTS[stored.agent], os.fsdecode(stored.path), who, stored.existed)

    def resume(self, stored: StoredStream, seen: Sequence[SeenRows], cache: Cache) -> bool:
        """Go on from the stored cursor. Returns False if the file must be read afresh instead."""
        kinds: Any = tuple[self.source.cursor, self.agent.reader]  # type: ignore[name-defined]
        state = cache.unpack(stored.cache, kinds)
        if state is None or [chunk.number for chunk in seen] != list(range(len(seen))):
            return False
        try:
            self.seen = SeenIds(b"".join(chunk.digests for chunk in seen))
        except ValueError:
            return False
        (self.cursor, self.reader), self._seen_chunks = state, len(seen)
        self.check_format()
        return True
