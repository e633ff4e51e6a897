"""The changes that wait for the next transaction. On a failing disk, that can take long."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, islice
from typing import Any

from hydrad.store.schema import PAGE
from hydrad.store.table import Row, Table

ROWS_A_STATEMENT = 32  # a fifth faster than one at a time


class Pending:
    """Rows are grouped by the first column of their key, and are deleted a group at a time."""

    def __init__(self) -> None:
        self.count = 0  # of the changes since it was last empty
        self._rows: dict[Table[Any], dict[Any, dict[Any, Any]]] = defaultdict(dict)
        self._deleted: dict[Table[Any], set[Any]] = defaultdict(set)
        self._neighbours: dict[tuple[Table[Any], Any], set[Any]] = defaultdict(set)  # their groups

    def put(self, table: Table[Row], row: Row) -> None:
        group = table.group_of(row)
        self._rows[table].setdefault(group, {})[table.key_of(row)] = row
        if table.neighbours_by:
            self._neighbours[table, getattr(row, table.neighbours_by)].add(group)
        self.count += 1

    def delete(self, table: Table[Any], group: Any) -> None:
        self._rows[table].pop(group, None)
        self._deleted[table].add(group)
        self.count += 1

    def rows(self, table: Table[Row]) -> list[Row]:
        return [row for group in self._rows[table].values() for row in group.values()]

    def rows_in(self, table: Table[Row], group: Any) -> list[Row]:
        rows = self._rows[table].get(group)
        return list(rows.values()) if rows else []

    def rows_with(self, table: Table[Row], column: str, value: Any) -> list[Row]:
        """Return the rows with a value in a column: at once, if it is `neighbours_by`."""
        if column == table.neighbours_by:
            groups = self._neighbours.get((table, value), ())
            rows = [row for group in groups for row in self.rows_in(table, group)]
        else:
            rows = self.rows(table)
        return [row for row in rows if getattr(row, column) == value]

    def groups_among(self, table: Table[Any], groups: Iterable[Any]) -> set[Any]:
        return self._rows[table].keys() & groups

    def hides(self, table: Table[Row], stored: Row) -> bool:
        """Tell whether a stored row is about to be replaced or deleted."""
        group, key = table.group_of(stored), table.key_of(stored)
        return group in self._deleted[table] or key in self._rows[table].get(group, ())

    def write_to(self, connection: sqlite3.Connection) -> int:
        """Make the changes, and return roughly how many bytes of pages that has touched."""
        size = 0
        for table, groups in self._deleted.items():
            if groups:
                statement = f"DELETE FROM {table.name} WHERE {table.key[0]} = ?"
                connection.executemany(statement, [(group,) for group in groups])
        for table in self._rows:
            if rows := self.rows(table):
                _upsert(connection, table, rows)
                size += PAGE * len(rows) * (1 if table.stored_by else 3)
        return size + PAGE * self.count


def _upsert(connection: sqlite3.Connection, table: Table[Row], rows: list[Row]) -> None:
    encoded, many = map(table.encode, rows), len(rows) // ROWS_A_STATEMENT
    if many:
        values = (list(chain(*islice(encoded, ROWS_A_STATEMENT))) for _ in range(many))
        connection.executemany(table.upsert_of(ROWS_A_STATEMENT), values)
    connection.executemany(table.upsert, encoded)
