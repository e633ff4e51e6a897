"""The daemon's stored state: rows to read and to change, whichever release wrote the folder.

A change waits in memory until the next `write`, which makes all of them in one transaction. Reads
see the waiting changes too, so the daemon works the same while its disk is full.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.json import encode

from hydrad.errors import HydradError
from hydrad.store import connecting, migrations
from hydrad.store.database import CACHE_SIZE, Damaged, Database
from hydrad.store.pending import Pending
from hydrad.store.table import Row, Table
from hydrad.store.tables.bookmarks import BOOKMARKS
from hydrad.store.tables.charges import CHARGES
from hydrad.system.health import Health


class Lost(NamedTuple):
    """A stored row that cannot be read."""

    table: str
    name: str


class Store:
    def __init__(self, folder: Path, health: Health, cache_size: int = CACHE_SIZE) -> None:
        """Open a state directory, and convert an earlier format. Raises HydradError."""
        self.database = Database(folder / connecting.FILE_NAME, cache_size)
        self.lost: list[Lost] = []  # the rows that reads have met and could not use
        self.is_new = True  # no database of this format was there
        self.repairs = 0  # how often damage may have cost it charges
        self._is_marked = False  # the folder, as being in this format
        self._folder, self._health, self._pending = folder, health, Pending()
        try:
            self._open()
        except OSError as error:
            raise HydradError(f"{self.path} cannot be read: {error.strerror}") from None

    @property
    def path(self) -> Path:
        return self.database.path

    @property
    def waiting(self) -> int:
        """How many changes wait for the next write."""
        return self._pending.count

    def put(self, table: Table[Row], row: Row) -> None:
        self._pending.put(table, row)

    def delete(self, table: Table[Any], first_of_key: Any) -> None:
        """Delete every row whose key starts with this value."""
        self._pending.delete(table, first_of_key)

    def get(self, table: Table[Row], key: Any) -> Row | None:
        """Return a row of a table whose key is one column."""
        rows = self._pending.rows_in(table, key)
        if not rows and (written := self.query(table.lookup, (key,))):
            rows = self._usable(table, written)
        return rows[0] if rows else None

    def keys_among(self, table: Table[Any], keys: Sequence[int]) -> set[int]:
        """Return those of the keys that may have a row, in a table whose key is one number."""
        column = table.key[0]
        asked = f"SELECT value FROM json_each(?) JOIN {table.name} ON {table.name}.{column} = value"
        written = self.query(asked, [encode(keys).decode()])
        return {key for (key,) in written} | self._pending.groups_among(table, keys)

    def each(self, table: Table[Row]) -> Iterator[Row]:
        """Yield every row of a table. Each is decoded only in its turn, which saves memory."""
        order = "" if table.stored_by else "ORDER BY rowid"
        waiting = self.waiting_rows(table)
        written = self.query(f"SELECT * FROM {table.name} {order}")
        written.reverse()
        while written:
            yield from self._usable(table, [written.pop()])
        yield from waiting

    def select(
        self, table: Table[Row], column: str, value: Any, since: float | None = None
    ) -> list[Row]:
        """Return the rows with a value in a column.

        With `since`, those whose `at` is no earlier.
        """
        waiting = self.waiting_rows(table, column, value)
        if since is None:
            return self._stored(table, f"WHERE {column} = ?", [value]) + waiting
        stored = self._stored(table, f"WHERE {column} = ? AND at >= ?", [value, since])
        return stored + [row for row in waiting if getattr(row, "at") >= since]  # noqa: B009

    def waiting_rows(self, table: Table[Row], column: str = "", value: Any = None) -> list[Row]:
        """Return the rows that wait to be written; with a `column`, those with a value in it."""
        if column == table.key[0]:
            return self._pending.rows_in(table, value)
        return (
            self._pending.rows_with(table, column, value) if column else self._pending.rows(table)
        )

    def written(self, table: Table[Row], key: Any) -> Row | None:
        """Return a row as `get` does, but as it was last written."""
        found = self.query(table.lookup, [key])
        with suppress(ValueError, TypeError):
            return table.decode(found[0]) if found else None
        return None

    def query(self, statement: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """Run a query on what is written, without the waiting changes.

        A failing disk gives none.
        """
        try:
            try:
                return self.database.query(statement, parameters)
            except Damaged as error:
                self._salvage(error)
                return self.database.query(statement, parameters)
        except OSError as error:
            self._health.report("store_unwritable", f"{self.path} cannot be read: {error.strerror}")
            return []

    def write(self) -> bool:
        """Write the waiting changes. Returns False if they must wait on. Raises OSError."""
        deletions = self.database.deletions
        try:
            is_written = self.database.write(self._pending)
        except Damaged as error:
            self._salvage(error)
            is_written = self.database.write(self._pending)
        if is_written:
            was_deleted = self.database.deletions > deletions
            if was_deleted or not self._is_marked:
                migrations.finish(self._folder)
                self._is_marked = True
            if was_deleted:
                self._health.report_repair("store_lost", f"{self.path} was deleted; written again")
            self._pending = Pending()
        return is_written

    def mend(self, why: str) -> None:
        """Go on with what can be read, as another connection has found the database damaged."""
        self._salvage(Damaged(0, why))

    def close(self) -> None:
        self.database.close()

    def note_lost(self, table: Table[Any], first_of_key: Any) -> None:
        """Give up a row that cannot be used."""
        name = (
            first_of_key.decode(errors="replace") if type(first_of_key) is bytes else first_of_key
        )
        self.lost.append(Lost(table.name, str(name)))
        self.delete(table, first_of_key)
        if table is CHARGES:
            self._note_lost_charges()
            message = f"{self.path} has a damaged charge; the transcripts are read again"
            self._health.report_loss("entry_lost", message)

    def _open(self) -> None:
        found = migrations.read_folder(self._folder, self._health)
        self._is_marked = found.is_marked
        if found.converted is not None:
            for table, row in found.converted.rows:
                self.put(table, row)
            self.lost += map(Lost._make, found.converted.lost)
        elif self.path.exists():
            self.is_new = False
            try:
                self.database.open()
            except Damaged as error:
                self._salvage(error)

    def _stored(self, table: Table[Row], clause: str, parameters: Sequence[Any]) -> list[Row]:
        written = self.query(f"SELECT * FROM {table.name} {clause}", parameters)
        return self._usable(table, written) if written else []

    def _usable(self, table: Table[Row], written: list[Any]) -> list[Row]:
        """Decode written rows, except damaged ones and those that a waiting change replaces."""
        rows, first_of_key = [], table.columns.index(table.key[0])
        for values in written:
            try:
                row = table.decode(values)
            except (ValueError, TypeError):
                if not self._pending.rows_in(table, values[first_of_key]):
                    self.note_lost(table, values[first_of_key])
            else:
                if not (self._pending.count and self._pending.hides(table, row)):
                    rows.append(row)
        return rows

    def _salvage(self, error: Damaged) -> None:
        self._health.report_loss(
            "store_lost",
            f"{self.path} was damaged ({error.strerror}); kept as {self.database.kept_as.name}, "
            "and rebuilt from the log and from what could be read of it",
        )
        self.database.salvage()
        self._note_lost_charges()

    def _note_lost_charges(self) -> None:
        """Drop the bookmarks, so that the history is filled again from every file."""
        self.repairs += 1
        waiting = [bookmark.path for bookmark in self.waiting_rows(BOOKMARKS)]
        for path in *waiting, *(path for (path,) in self.query("SELECT path FROM bookmarks")):
            self.delete(BOOKMARKS, path)
