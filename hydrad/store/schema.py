"""Format 3: its tables, and how a connection to it is set up."""

import sqlite3
from pathlib import Path
from typing import Any

from hydrad.store.table import Table
from hydrad.store.tables.charges import CHARGES
from hydrad.store.tables.ended_runs import ENDED_RUNS
from hydrad.store.tables.forgotten import FORGOTTEN
from hydrad.store.tables.heartbeat import HEARTBEAT
from hydrad.store.tables.members import MEMBERS
from hydrad.store.tables.memberships import MEMBERSHIPS
from hydrad.store.tables.models import MODELS
from hydrad.store.tables.open_runs import OPEN_RUNS
from hydrad.store.tables.position import POSITION
from hydrad.store.tables.products import PRODUCTS
from hydrad.store.tables.quotas import QUOTAS
from hydrad.store.tables.seen_rows import SEEN_ROWS
from hydrad.store.tables.sessions import SESSIONS
from hydrad.store.tables.spenders import SPENDERS
from hydrad.store.tables.streams import STREAMS

VERSION = 3
FILE_NAME = "state.db"
PAGE = 1024  # a change rewrites whole pages, and most rows are smaller than this

# SQLite quotes a damaged definition in its message, which then need not be UTF-8.
ERRORS = sqlite3.Error, UnicodeDecodeError

TABLES: tuple[Table[Any], ...] = (
    POSITION,
    HEARTBEAT,
    SESSIONS,
    FORGOTTEN,
    STREAMS,
    SEEN_ROWS,
    MODELS,
    QUOTAS,
    OPEN_RUNS,
    MEMBERS,
    ENDED_RUNS,
    MEMBERSHIPS,
    SPENDERS,
    PRODUCTS,
    CHARGES,
)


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


def create(connection: sqlite3.Connection) -> None:
    """Create the tables in an empty database. Each then has the same first page in every file."""
    statements = ";".join(statement for table in TABLES for statement in table.schema)
    connection.executescript(
        f"PRAGMA page_size = {PAGE}; BEGIN; {statements}; PRAGMA user_version = {VERSION}; COMMIT"
    )


def version_of(connection: sqlite3.Connection) -> int:
    """Return the format of a database: 0 for format 2, which did not record it there."""
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def has_writable_header(path: Path) -> bool:
    """Tell whether a file's header allows writing. Call it before connecting. Raises OSError."""
    with path.open("rb") as file:  # closing it would release the locks of a connection
        return file.read(19)[18:] <= b"\x02"


def is_intact(connection: sqlite3.Connection) -> bool:
    """Tell whether a database has all the tables, as they should be. Raises one of `ERRORS`."""
    found = {sql for (sql,) in connection.execute("SELECT sql FROM sqlite_master")}
    return all(statement in found for table in TABLES for statement in table.schema)
