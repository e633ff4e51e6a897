"""Reading all that can still be read of a damaged database."""

import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from hydrad.store import connecting, schema
from hydrad.store.table import Table

BATCH = 512
_LOWEST, _HIGHEST = -(2**63), 2**63 - 2
_PAGE_COUNT = slice(28, 32)  # in the file's header; if it is 0, SQLite goes by the file's size

Values = tuple[Any, ...]


def copy_tables(source: sqlite3.Connection, target: sqlite3.Connection) -> None:
    """Copy every readable row of format 3 into a database that has its empty tables."""
    for table in _copy_whole_tables(source, target):
        marks = ", ".join("?" * len(table.columns))
        insert = f"INSERT OR IGNORE INTO {table.name} VALUES ({marks})"
        with target:
            order = table.stored_by or ["rowid"]
            target.executemany(insert, readable_rows(source, table.name, order))
            if table.stored_by and table.stored_by != table.key:
                target.executemany(insert, list(_rows_jumped_over(source, target, table)))


def _copy_whole_tables(source: sqlite3.Connection, target: sqlite3.Connection) -> list[Table[Any]]:
    """Have SQLite copy the undamaged tables, which is far quicker. Returns the others."""
    left = list(schema.TABLES)
    with suppress(*connecting.ERRORS):
        path = Path(source.execute("PRAGMA database_list").fetchone()[2])
        target.execute("ATTACH ? AS damaged", [f"{path.as_uri()}?mode=ro"])
        for table in schema.TABLES:
            rows = f"SELECT * FROM damaged.{table.name} NOT INDEXED WHERE 1"  # not its indexes
            with suppress(*connecting.ERRORS, MemoryError):
                with target:
                    target.execute(f"INSERT OR IGNORE INTO main.{table.name} {rows}")
                left.remove(table)
        target.execute("DETACH damaged")
    return left


def _rows_jumped_over(
    source: sqlite3.Connection, target: sqlite3.Connection, table: Table[Any]
) -> Iterator[Values]:
    """Yield the rows that a scan has missed between two damaged pages, by the index of keys."""
    [key] = table.key
    lookup = f"SELECT * FROM {table.name} WHERE {key} = ?"
    for found in readable_rows(source, table.name, table.key, columns=key):
        if not target.execute(lookup, found).fetchall():
            with suppress(sqlite3.Error, MemoryError):
                yield from source.execute(lookup, found).fetchall()


def readable_rows(
    connection: sqlite3.Connection, table: str, order: Sequence[str], columns: str = "*"
) -> Iterator[Values]:
    """Yield the rows of a table that lie outside its damaged pages, some perhaps twice.

    `order` names the columns by which the rows lie on disk. A scan stops at a damaged page. It is
    taken up at the nearest key that can be read, and what was jumped over is read backwards.
    """
    scan = _Scan(connection, table, order, columns)
    start: Values | None = (_LOWEST,) * len(order)
    while start is not None:
        last = start
        for key, row in scan.rows_from(start, forwards=True):
            last = key
            yield row
        start = scan.next_readable_key(last)
        just_after = start and (*start[:-1], start[-1] + 1)
        for key, row in scan.rows_from(just_after, forwards=False):
            if key == last:
                break
            yield row


class _Scan:
    def __init__(
        self, connection: sqlite3.Connection, table: str, order: Sequence[str], columns: str
    ) -> None:
        self._connection, self._table, self._order = connection, table, order
        self._columns = columns

    def rows_from(self, key: Values | None, forwards: bool) -> Iterator[tuple[Values, Values]]:
        """Yield each row beyond a key, with its own, up to the first that cannot be read."""
        size, width = BATCH, len(self._order)
        while size:
            try:
                rows = self._read(key, forwards, size)
            except (sqlite3.Error, MemoryError, OverflowError):
                size //= 2  # the rows just before the damage are in a smaller batch
                continue
            if not rows or rows[-1][:width] == key:
                return
            yield from ((row[:width], row[width:]) for row in rows)
            key = rows[-1][:width]

    def next_readable_key(self, last: Values) -> Values | None:
        """Return a key beyond the damage that follows `last`, by ever longer jumps."""
        for place in reversed(range(len(last))):
            if not isinstance(last[place], int | float):
                continue
            rest = (_LOWEST,) * (len(last) - place - 1)
            for power in range(65):
                key = (*last[:place], min(last[place] + 2**power, _HIGHEST), *rest)
                with suppress(sqlite3.Error, MemoryError, OverflowError):
                    return key if self._read(key, True, 1) else None
        return None

    def _read(self, key: Values | None, forwards: bool, size: int) -> list[Values]:
        keys, marks = ", ".join(self._order), ", ".join("?" * len(self._order))
        beyond = f"({keys}) {'>' if forwards else '<'} ({marks})" if key else "1"
        order = ", ".join(x if forwards else f"{x} DESC" for x in self._order)
        query = f"""
            SELECT {keys}, {self._columns} FROM {self._table}
            WHERE {beyond} ORDER BY {order} LIMIT {size}
        """
        return self._connection.execute(query, key or ()).fetchall()


@contextmanager
def opened(path: Path) -> Iterator[sqlite3.Connection]:
    """Open a damaged database so that its tables can be found. Raises OSError."""
    with ExitStack() as stack:
        try:
            connection = stack.enter_context(closing(connecting.connect_to_read(path)))
            has_tables = schema.is_intact(connection)
        except connecting.ERRORS:
            has_tables = False
        yield connection if has_tables else stack.enter_context(_mended_copy(path))


@contextmanager
def _mended_copy(path: Path) -> Iterator[sqlite3.Connection]:
    """Open a copy of a damaged database, with its header and its list of tables put right.

    Those pages are the same in every file of this format, so they come from an empty one.
    """
    import tempfile  # slow to import, and needed only after damage

    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        empty, copy = Path(folder, "empty"), Path(folder, "copy")
        with closing(connecting.connect(empty)) as connection:
            schema.create(connection)
            tables = {n for (n,) in connection.execute("SELECT rootpage FROM sqlite_master")}
        pages = bytearray(empty.read_bytes())
        pages[_PAGE_COUNT] = bytes(4)
        shutil.copyfile(path, copy)
        with suppress(FileNotFoundError):
            shutil.copyfile(f"{path}-wal", f"{copy}-wal")
        with closing(connecting.connect(copy)) as connection, suppress(*connecting.ERRORS):
            connection.execute("PRAGMA journal_mode = DELETE")  # takes in the write-ahead log
        with copy.open("r+b") as file:
            for start in range(0, len(pages), schema.PAGE):
                if start // schema.PAGE + 1 not in tables:
                    file.seek(start)
                    file.write(pages[start : start + schema.PAGE])
        with closing(connecting.connect(copy)) as connection:
            yield connection
