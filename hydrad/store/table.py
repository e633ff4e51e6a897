"""A table of the database, described by the type of its rows."""

from collections.abc import Callable, Sequence
from functools import cached_property
from operator import attrgetter
from types import UnionType
from typing import Annotated, Any, Generic, TypeVar, get_args, get_origin

from msgspec import Struct, convert
from msgspec.json import Decoder, Encoder
from msgspec.structs import astuple

Row = TypeVar("Row", bound=Struct)

_SQL_TYPES = {int: "INTEGER", bool: "INTEGER", float: "REAL", str: "TEXT", bytes: "BLOB"}
_ENCODER = Encoder()


class Table(Generic[Row]):
    """Each field of the row's type is a column. One that is no plain value is stored as JSON."""

    def __init__(
        self,
        name: str,
        row: type[Row],
        key: Sequence[str],
        stored_by: Sequence[str] = (),
        indexes: Sequence[str] = (),
    ) -> None:
        """`key` identifies a row. With `stored_by`, the rows lie on disk in that order."""
        self.name, self.key, self.stored_by = name, tuple(key), tuple(stored_by)
        self.columns: tuple[str, ...] = row.__struct_fields__
        self.key_of: Callable[[Row], Any] = attrgetter(*key)
        self.group_of: Callable[[Row], Any] = attrgetter(key[0])
        # The column that decides where a row lies, if that is not its key.
        self.neighbours_by = stored_by[0] if stored_by and stored_by[0] != key[0] else None
        self.lookup = f"SELECT * FROM {name} WHERE {key[0]} = ?"
        self._row, self._indexes = row, indexes
        self._types = [row.__annotations__[column] for column in self.columns]
        self._json_columns = [n for n, kind in enumerate(self._types) if not _sql_type(kind)]

    @cached_property
    def schema(self) -> list[str]:
        """The statements that create it."""
        typed = zip(self.columns, self._types, strict=True)
        parts = [f"{column} {_sql_type(kind) or 'TEXT'}" for column, kind in typed]
        if self.stored_by:
            parts.append(f"PRIMARY KEY ({', '.join(self.stored_by)})")
        if self.stored_by != self.key:
            parts.append(f"UNIQUE ({', '.join(self.key)})")
        options = " WITHOUT ROWID" if self.stored_by else ""
        indexes = []
        for columns in self._indexes:
            first = columns.partition(",")[0]
            on = f"{self.name} ({columns}) WHERE {first} IS NOT NULL"
            indexes.append(f"CREATE INDEX {self.name}_by_{first} ON {on}")
        return [f"CREATE TABLE {self.name} ({', '.join(parts)}){options}", *indexes]

    @cached_property
    def upsert(self) -> str:
        return self.upsert_of(1)

    def upsert_of(self, rows: int) -> str:
        """Return the statement that writes rows. It leaves an unchanged key's index entry alone."""
        values = ", ".join([f"({', '.join('?' * len(self.columns))})"] * rows)
        changing = (column for column in self.columns if column not in self.key)
        updates = ", ".join(f"{column} = excluded.{column}" for column in changing)
        return (
            f"INSERT INTO {self.name} VALUES {values} "
            f"ON CONFLICT ({', '.join(self.key)}) DO UPDATE SET {updates}"
        )

    def encode(self, row: Row) -> Sequence[Any]:
        if not self._json_columns:
            return astuple(row)
        values = list(astuple(row))
        for column in self._json_columns:
            if values[column] is not None:
                values[column] = _ENCODER.encode(values[column]).decode()
        return values

    def decode(self, values: Sequence[Any]) -> Row:
        """Make a row from its columns. Raises ValueError or TypeError if one has the wrong type."""
        fields = dict(zip(self.columns, values, strict=True))
        for column, decode in self._decoders:
            if fields[column] is not None:
                fields[column] = decode(fields[column])
        return convert(fields, self._row, strict=False)  # SQLite has 0 and 1 for False and True

    @cached_property
    def _decoders(self) -> list[tuple[str, Callable[[str], Any]]]:
        return [(self.columns[n], Decoder(self._types[n]).decode) for n in self._json_columns]


def _sql_type(kind: Any) -> str | None:
    """Return the SQL type of a plain field, which may be optional. None for any other field."""
    arguments = get_args(kind)
    if get_origin(kind) is Annotated:
        return _sql_type(arguments[0])
    is_optional = get_origin(kind) is UnionType and arguments[1] is type(None)
    return _SQL_TYPES.get(arguments[0] if is_optional else kind)
