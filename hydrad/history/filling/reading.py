"""From one file to its charges. Nothing here touches the store, so any process can do it."""

import os
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from hydrad.agents import formats
from hydrad.agents.interface.reading import Database, Parsed, Reader
from hydrad.agents.interface.seen import SeenIds, SeenOnce
from hydrad.history.filling.survey import Unread
from hydrad.protocol.hooks import Identity
from hydrad.sessions.charging import Charging
from hydrad.sessions.observations import About, Stated
from hydrad.sessions.session import Session
from hydrad.sources import compressed, source_for
from hydrad.sources.family import Family
from hydrad.sources.interface import Replaced, Source
from hydrad.sources.lines import LinesSource
from hydrad.sources.sidecar import SidecarSource
from hydrad.sources.tail import CHUNK
from hydrad.sources.whole_database import WholeDatabaseSource
from hydrad.spend.charges import Charge
from hydrad.store.cache import Cache
from hydrad.store.tables.bookmarks import Bookmark
from hydrad.system import jsonl
from hydrad.system.files import as_text, head, open_regular
from hydrad.system.times import Now

# A smaller file is read again from its start when it grows. That takes a few milliseconds, while
# the state of every reader would be a third of the store.
RESUMED_FROM = 2 << 20
MOST_TRIES = 3  # at a file that is replaced while it is read
UNSETTLED = 0  # the stamp of a file that must be read again, even if it seems unchanged


class Found(Struct, gc=False, array_like=True):
    """The charges in some rows of one session."""

    agent: str
    session: str
    parent: str | None
    cwd: str | None
    charges: list[Charge]

    @property
    def reader(self) -> Session:
        return Session(self.session, self.agent, self.parent, cwd=self.cwd)


class Piece(Struct, gc=False, array_like=True):
    """What a millisecond or so of reading has found."""

    size: int = 0  # of the part of the file that it stands for
    found: list[Found] = []
    bookmark: Bookmark | None = None  # in a file's last piece
    wait: float = 0.0  # seconds to let pass before asking for the next piece


def read_file(file: Unread, cache: Cache, charging: Charging) -> Iterator[Piece]:
    """Read a file on from its bookmark, to its last byte. Whatever fails ends up in the new one."""
    reason, left = "it keeps being replaced", file.size
    for _ in range(MOST_TRIES):
        try:
            for piece in _Reading(file, cache, charging).pieces():
                size = left if piece.bookmark else min(piece.size, left)
                yield Piece(size, piece.found, piece.bookmark, piece.wait)
                left -= size
            return
        except Replaced:
            file = file._replace(cached=None)
        except FileNotFoundError:  # it has gone since the survey
            yield Piece(left)
            return
        except OSError as error:
            reason = str(error.strerror)
            break
        except jsonl.UNREADABLE:
            reason = "it is damaged"
            break
        except Exception as error:  # one file must cost neither the others nor a daemon's life
            reason = f"hydrad failed on it ({type(error).__name__}); please report that"
            break
    yield Piece(left, bookmark=Bookmark(os.fsencode(file.path), UNSETTLED, reason, None))


class _Reading:
    """One try at one file. Raises as `Source.read` does."""

    def __init__(self, file: Unread, cache: Cache, charging: Charging) -> None:
        self._file, self._agent, self._cache, self._charging = file, file.agent, cache, charging
        self._path = file.path.removesuffix(compressed.SUFFIX)
        layout = file.agent.layout
        self._source: Source[Any] = (
            WholeDatabaseSource(layout) if isinstance(layout, Database) else source_for(layout)
        )
        self._family = Family(file.agent, charging)
        self._owner: Identity | None = None
        self._sessions: dict[str, Session] = {}
        self._damaged_lines = 0

    def pieces(self) -> Iterator[Piece]:
        is_compressed = self._path != self._file.path
        return self._read_compressed() if is_compressed else self._read_growing()

    def _read_growing(self) -> Iterator[Piece]:
        file, source, is_resumable = self._file, self._source, self._file.size >= RESUMED_FROM
        self._owner = self._agent.layout.owner(as_text(file.path), head(file.path))
        if self._owner is None and not isinstance(self._agent.layout, Database):
            yield self._without_owner(file.path)
            return
        cursor, reader, seen = self._resume() or self._begin(is_resumable)
        while True:
            batch = source.read(file.path, cursor, reader, seen)
            yield from self._charge(batch.rows, batch.written_at, CHUNK)
            if batch.read_to_end:
                break
            if batch.look_again and not batch.grew:
                yield Piece(wait=batch.look_again)
        cached = None
        if is_resumable:
            sessions = self._sessions if self._owner else {}  # see `WholeDatabaseSource`
            state = cursor, reader, seen.all(), sessions, self._damaged_lines, file.size
            cached = self._cache.pack(state)
        if batch.unfinished:  # a line that cannot be read is no damage yet, as it may be finished
            rows = source.read_unfinished(file.path, cursor, reader, seen)
            yield from self._charge([row for row in rows if row[1]], batch.written_at, 0)
        stamp = UNSETTLED if batch.look_again else file.stamp
        yield self._last_piece(stamp, self._why_uncounted(reader), cached)

    def _read_compressed(self) -> Iterator[Piece]:
        assert isinstance(self._source, LinesSource | SidecarSource)
        file, path = self._file, self._path
        with compressed.private_file() as copy:
            for chunk in compressed.chunks_of(file.path):
                copy.write(chunk)
                yield Piece()
            copy.flush()
            opened = f"/proc/self/fd/{copy.fileno()}"
            self._owner = self._agent.layout.owner(as_text(path), head(opened))
            if self._owner is None:
                yield self._without_owner(opened)
                return
            _, reader, seen = self._begin(is_resumable=False)
            for _, rows in self._source.read_all(path, copy.fileno(), reader, seen):
                yield from self._charge(rows, file.written_at, 0)
        yield self._last_piece(file.stamp, self._why_uncounted(reader))

    def _begin(self, is_resumable: bool) -> tuple[Any, Reader, SeenIds]:
        is_subagent = bool(self._owner and self._owner.parent)
        reader = self._agent.reader(subagent=is_subagent, spend_only=True)
        return self._source.cursor(), reader, SeenIds() if is_resumable else SeenOnce()

    def _resume(self) -> tuple[Any, Reader, SeenIds] | None:
        """Take up the state in the file's bookmark, if it has one that this release can use."""
        cursor, reader = self._source.cursor, self._agent.reader
        kinds: Any = tuple[cursor, reader, bytes, dict[str, Session], int, int]  # type: ignore[valid-type]
        if self._file.size < RESUMED_FROM or not (
            state := self._cache.unpack(self._file.cached, kinds)
        ):
            return None
        # Lines that have changed and not grown were rewritten, perhaps far from the cursor.
        if self._owner and self._file.size <= state[5]:
            return None
        self._sessions, self._damaged_lines = state[3:5]
        return state[0], state[1], SeenIds(state[2])

    def _charge(self, rows: Parsed, written_at: float, size: int) -> Iterator[Piece]:
        """Yield the charges in some rows, in several pieces if other files must be read too."""
        written, charges_in = Now(written_at, 0), self._charging.charges_in
        main = self._session_of(self._owner) if self._owner else None
        found: dict[str, list[Charge]] = {}
        for _, observations in rows:
            if observations is None:
                self._damaged_lines += 1
                continue
            first = observations[0]
            if (session := self._session_of(first.who) if type(first) is About else main) is None:
                continue
            if charges := charges_in(session, observations, written):
                found.setdefault(session.id, []).extend(charges)
            elif type(first) is Stated and session.side_calls:
                for side_calls in self._family.settle(session, self._path):
                    found.setdefault(session.id, []).extend(side_calls)
                    yield self._piece(found, 0)
                    found = {}
        yield self._piece(found, size)

    def _session_of(self, who: Identity) -> Session:
        if who.session not in self._sessions:
            self._sessions[who.session] = self._agent.new_spender(who)
        return self._sessions[who.session]

    def _piece(self, found: dict[str, list[Charge]], size: int) -> Piece:
        charged = ((self._sessions[id], charges) for id, charges in found.items() if charges)
        return Piece(size, [Found(x.agent, x.id, x.parent, x.cwd, some) for x, some in charged])

    def _why_uncounted(self, reader: Reader) -> str | None:
        if formats.is_unreadable(reader):
            return f"it is from {formats.unknown_release(self._agent, self._path)}"
        if reader.lacks_usage:
            return f"it is from {reader.old_release}"
        return f"it has {self._damaged_lines} damaged line(s)" if self._damaged_lines else None

    def _without_owner(self, opened: str) -> Piece:
        """Return the only piece of a file that does not show whose it is."""
        os.close(open_regular(opened)[0])  # `head` would not tell that it cannot be opened
        lines = list(head(opened))
        is_just_begun = len(lines) < 2 and not b"".join(lines).endswith(b"\n")
        if is_just_begun or self._agent.layout.is_known_to_cost_nothing(self._path, lines):
            return self._last_piece(self._file.stamp, None)
        return self._last_piece(self._file.stamp, f"it does not begin as {self._agent.title}'s do")

    def _last_piece(self, stamp: int, uncounted: str | None, cached: bytes | None = None) -> Piece:
        return Piece(bookmark=Bookmark(os.fsencode(self._file.path), stamp, uncounted, cached))
