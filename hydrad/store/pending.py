"""The changes that wait for the next transaction. On a failing disk, that can take long."""

import sqlite3
from collections import defaultdict
from typing import Any

from hydrad.store.schema import PAGE
from hydrad.store.table import Row, Table


class Pending:
    """Rows are grouped by the first column of their key, and are deleted a group at a time."""

    def __init__(self) -> None:
        self.count = 0  # of the changes since it was last empty
        self._rows: dict[Table[Any], dict[Any, dict[Any, Any]]] = defaultdict(dict)
        self._deleted: dict[Table[Any], set[Any]] = defaultdict(set)

    def put(self, table: Table[Row], row: Row) -> None:
        self._rows[table].setdefault(table.group_of(row), {})[table.key_of(row)] = row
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
                connection.executemany(table.upsert, map(table.encode, rows))
                size += PAGE * len(rows) * (1 if table.stored_by else 3)
        return size + PAGE * self.count
