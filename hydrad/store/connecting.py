"""Connecting to the database, and telling its format and its faults."""

import sqlite3
from pathlib import Path

VERSION = 3
FILE_NAME = "state.db"

# SQLite quotes a damaged definition in its message, which then need not be UTF-8.
ERRORS = sqlite3.Error, UnicodeDecodeError


def connect(target: Path | str) -> sqlite3.Connection:
    """Open a file, or a URI. Damaged text does not fail a query; the row's type check finds it."""
    connection = sqlite3.connect(target, timeout=0.1, check_same_thread=False, uri=True)
    connection.text_factory = lambda text: text.decode(errors="replace")
    return connection


def connect_to_read(path: Path) -> sqlite3.Connection:
    """Open a database without changing it, also on a read-only disk. Raises one of `ERRORS`."""
    connection = connect(f"{path.as_uri()}?mode=ro")
    try:
        version_of(connection)
    except sqlite3.OperationalError:  # it cannot make the files that a write-ahead log needs
        connection.close()
        return connect(f"{path.as_uri()}?immutable=1")
    except ERRORS:
        connection.close()
        raise
    return connection


def is_damage(error: Exception) -> bool:
    """Tell whether one of the `ERRORS` comes from the file's content, and not from the disk."""
    is_from_outside = isinstance(error, sqlite3.OperationalError | sqlite3.ProgrammingError)
    return not is_from_outside or "unsupported file format" in str(error)


def version_of(connection: sqlite3.Connection) -> int:
    """Return the format of a database: 0 for format 2, which did not record it there."""
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def has_writable_header(path: Path) -> bool:
    """Tell whether a file's header allows writing. Call it before connecting. Raises OSError."""
    with path.open("rb") as file:  # closing it would release the locks of a connection
        return file.read(19)[18:] <= b"\x02"
