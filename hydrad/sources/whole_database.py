"""All the spend in a database, for the history: every session, also those that its log lacks."""

import time
from typing import TYPE_CHECKING

from hydrad.agents.interface.reading import Reader
from hydrad.agents.interface.seen import SeenIds
from hydrad.sources.database import DatabaseSource, Position, Rows, has_tables_for
from hydrad.sources.interface import Batch

if TYPE_CHECKING:
    from sqlite3 import Connection

SLOWEST_WRITE = 60.0  # seconds from the time in a session's row to its commit


class WholeDatabaseSource(DatabaseSource):
    """A session is forgotten once it is read, and read again from its start if it writes again.

    So the state that is stored stays small, however many sessions there are.
    """

    def read(self, path: str, cursor: Position, reader: Reader, seen: SeenIds) -> Batch:
        batch = super().read(path, cursor, reader, seen)
        for session in cursor.take_finished():
            reader.forget(session)
        return batch

    def _take_batch(self, database: "Connection", cursor: Position, reader: Reader) -> Rows:
        layout = self._layout
        if not self._has_log(database) and self._old_release(database, 0):
            database.execute(layout.empty_log)
        has_unlogged = has_tables_for(database, layout.unlogged_rows, {"session": ""})
        if not cursor.due:
            began = time.time()
            self._find_news(database, cursor)
            for (session,) in database.execute(layout.recent, [cursor.since]).fetchall():
                name = session.decode(errors="replace") if isinstance(session, bytes) else None
                if name and name not in cursor.next_rows:  # as when an older release has written
                    cursor.note(name)
            if not has_unlogged:
                reader.note_old_release(self._old_release(database, 0))
            cursor.look_since(began - SLOWEST_WRITE)
        return self._take_rows(database, cursor, layout.unlogged_rows if has_unlogged else None)
