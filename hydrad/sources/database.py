"""A SQLite database that logs many sessions. It is only read, and never held open.

Each session is read like a file of its own: from its first row, once it shows life, and never
otherwise. So neither the start nor a write costs more beside a long history.
"""

import os
import time
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from hydrad.agents.interface.reading import Database, Parsed, Reader
from hydrad.agents.interface.seen import SeenIds
from hydrad.sources.interface import Batch, OneFileSource, Replaced, parse
from hydrad.sources.scan import Folders
from hydrad.sources.tail import CHUNK
from hydrad.system.files import Signature, open_regular, signature

if TYPE_CHECKING:
    from sqlite3 import Connection

MOST_CHANGES = 1000  # beyond this many, it is quicker to ask which sessions are recent
SETTLING = 1.0  # a commit's last step has no file event, so a row can show this long after one
FIRST_LOOK = 0.002

_ROW_COST = 500  # bytes; so that empty rows fill a batch too
_WAL_FORMAT = b"\2\2"  # at offset 18 of the file

Rows = list[tuple[int, bytes]]  # each with its position in the log


class Position(Struct, gc=False):
    newest: tuple[int, bytes] | None = None  # the position and id of the last change that was seen
    next_rows: dict[str, int] = {}  # of each session that is followed
    due: list[str] = []  # those with rows to read; the last is read first
    since: float = 0.0  # a session that has been silent since then is left until it writes
    settled: Signature | None = None

    def note(self, session: str) -> None:
        if session in self.next_rows and session in self.due:
            self.due.remove(session)
        self.next_rows.setdefault(session, 0)
        self.due.append(session)

    def look_since(self, since: float) -> None:
        self.since = since

    def take_finished(self) -> set[str]:
        """Stop following the sessions that have no rows left to read, and return them."""
        finished = self.next_rows.keys() - self.due
        for session in finished:
            del self.next_rows[session]
        return finished


class DatabaseSource(OneFileSource[Position]):
    cursor = Position

    def __init__(self, layout: Database) -> None:
        self._layout = layout

    @property
    def file_name(self) -> str:
        return self._layout.file_name

    def discover(self, folder: str, folders: Folders) -> Iterator[tuple[str, os.stat_result]]:
        try:
            names = os.listdir(folder)
        except ValueError:
            return
        except OSError as error:
            folders.note_failure(folder, error)
            return
        for name in filter(self._layout.matches, names):
            path = f"{folder}/{name}"
            try:
                yield path, os.stat(path)
            except OSError as error:
                folders.note_failure(path, error)

    def file_behind(self, root: str, changed: str) -> str | None:
        folder, _, name = (path := changed.removesuffix("-wal")).rpartition("/")
        return path if folder == root and self._layout.matches(name) else None

    def watched(self, root: str) -> list[str]:
        """Return the usual database and its log. Any other is watched once it has been found.

        A watch on the folder would cover everything below it, which can be whole checkouts.
        """
        return [f"{root}/{self.file_name}", f"{root}/{self.file_name}-wal"]

    def signature(self, path: str) -> Signature | None:
        """A reader's lock changes the log's ctime, and its visit can leave an empty log."""
        try:
            return signature(os.stat(path)) + _last_write(path)
        except (OSError, ValueError):
            return None

    def signature_from(self, path: str, status: os.stat_result) -> Signature:
        return self.signature(path) or ()

    def has_session(self, path: str, session: str) -> bool:
        try:
            with _snapshot(path) as database:
                return database.execute(self._layout.session, [session]).fetchone() is not None
        except OSError:  # a client may hold it for a moment, which is no reason to start afresh
            return os.path.isfile(path)

    def focus(
        self, cursor: Position, reader: Reader, sessions: Collection[str], since: float
    ) -> None:
        cursor.since = since
        for session in [name for name in sessions if name not in cursor.next_rows]:
            cursor.note(session)
        for session in [name for name, row in cursor.next_rows.items() if row]:
            if session not in sessions:
                del cursor.next_rows[session]
                cursor.due = [name for name in cursor.due if name != session]
                reader.forget(session)

    def read(self, path: str, cursor: Position, reader: Reader, seen: SeenIds) -> Batch:
        current, written_at = self.signature(path), _last_write(path)[1] / 1e9
        if current == cursor.settled and not cursor.due:
            return Batch([], False, current, written_at)
        age, before = time.time() - written_at, cursor.newest
        look_again = max(age, FIRST_LOOK) if -SETTLING < age < SETTLING else None
        try:
            with _snapshot(path) as database:
                rows = self._take_batch(database, cursor, reader)
        except OSError:
            if look_again is None:
                raise
            # The client is making it, or holds it for a moment.
            return Batch([], False, None, written_at, look_again=look_again)
        cursor.settled = None if look_again else current
        parsed: Parsed = [row for place, text in rows for row in parse(reader, seen, [text], place)]
        grew = bool(rows) or cursor.newest != before
        if cursor.due:
            return Batch(parsed, grew, None, written_at)
        return Batch(parsed, grew, current, written_at, look_again=look_again)

    def _take_batch(self, database: "Connection", cursor: Position, reader: Reader) -> Rows:
        if cursor.newest is None or reader.old_release:
            reader.note_old_release(self._old_release(database, cursor.since))
        if not self._has_log(database) and self._old_release(database, 0):
            return []
        self._find_news(database, cursor)
        return self._take_rows(database, cursor)

    def _has_log(self, database: "Connection") -> bool:
        return has_tables_for(database, self._layout.last_change, {})

    def _old_release(self, database: "Connection", since: float) -> str:
        """Describe the older release, if any, that has written a session which the log lacks."""
        layout, has_log = self._layout, self._has_log(database)
        for session, version in database.execute(layout.releases, [since]).fetchall():
            release = layout.old_release((version or b"").decode(errors="replace")[:100])
            if release and isinstance(session, bytes):
                asked = {"session": session.decode(errors="replace"), "number": 0}
                if not has_log or not database.execute(layout.rows, asked).fetchone():
                    return release
        return ""

    def _find_news(self, database: "Connection", cursor: Position) -> None:
        layout, changes = self._layout, []
        if cursor.newest:
            with closing(database.execute(layout.changes, [cursor.newest[0]])) as found:
                changes = found.fetchmany(MOST_CHANGES)
            if not changes or changes[0][:2] != cursor.newest:
                raise Replaced  # after a deletion, positions are used again
        if cursor.newest and len(changes) < MOST_CHANGES:
            changes = changes[1:]
            sessions = [session for _, _, session in changes]
        else:
            recent = database.execute(layout.recent, [cursor.since]).fetchall()
            changes = database.execute(layout.last_change).fetchall()
            sessions = [*map(str.encode, cursor.next_rows), *(session for (session,) in recent)]
        for session in dict.fromkeys(sessions):
            if isinstance(session, bytes):
                cursor.note(session.decode(errors="replace"))
        cursor.newest = changes[-1][:2] if changes else cursor.newest

    def _take_rows(
        self, database: "Connection", cursor: Position, opening: str | None = None
    ) -> Rows:
        """Return the next rows. The query `opening` selects more to put before a session's first.

        The cursor moves only once all of them have been had.
        """
        rows, room, due, moved = [], CHUNK, list(cursor.due), {}
        while due and room > 0:
            asked = {"session": due[-1], "number": cursor.next_rows[due[-1]]}
            room -= _ROW_COST
            if opening and asked["number"] == 0:
                earlier = [(place, text) for place, _, text in database.execute(opening, asked)]
                rows += earlier
                room -= _ROW_COST * len(earlier)
            with closing(database.execute(self._layout.rows, asked)) as found:
                for place, number, text in found:
                    rows.append((place, text or b"?"))
                    moved[due[-1]], room = number + 1, room - len(rows[-1][1]) - _ROW_COST
                    if room <= 0:
                        break
                else:
                    due.pop()
        cursor.due, cursor.next_rows = due, cursor.next_rows | moved
        return rows


def has_tables_for(database: "Connection", query: str, parameters: dict[str, str]) -> bool:
    try:
        database.execute(query, parameters).close()
    except database.OperationalError as error:
        if "no such table" not in str(error):
            raise
        return False
    return True


@contextmanager
def _snapshot(path: str) -> Iterator["Connection"]:
    """Raises OSError."""
    import sqlite3  # most commands never need it

    with open(open_regular(path)[0], "rb") as file:
        has_log = file.read(20)[18:] == _WAL_FORMAT
    # With no client on it, a usual reader would leave files behind, or fail on a read-only mount.
    is_closed = has_log and not os.path.exists(f"{path}-wal")
    uri = f"{Path(path).as_uri()}?{'immutable=1' if is_closed else 'mode=ro'}"
    try:
        with closing(sqlite3.connect(uri, timeout=0, uri=True)) as database:
            database.text_factory = bytes
            database.execute("BEGIN")
            yield database
    except sqlite3.Error as error:
        raise OSError(0, str(error)) from None


def _last_write(path: str) -> tuple[int, int]:
    """The size and time of its write-ahead log, or of the file itself if that is empty."""
    try:
        status = os.stat(f"{path}-wal")
    except OSError:
        status = None
    status = status if status and status.st_size else os.stat(path)
    return status.st_size, status.st_mtime_ns
