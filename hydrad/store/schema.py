"""The tables of format 3."""

import sqlite3
from typing import Any

from hydrad.store.connecting import VERSION
from hydrad.store.table import Table
from hydrad.store.tables import hours
from hydrad.store.tables.bookmarks import BOOKMARKS
from hydrad.store.tables.charges import CHARGES
from hydrad.store.tables.ended_runs import ENDED_RUNS
from hydrad.store.tables.folders import FOLDERS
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

PAGE = 1024  # a change rewrites whole pages, and most rows are smaller than this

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
    BOOKMARKS,
    FOLDERS,
    SPENDERS,
    PRODUCTS,
    CHARGES,
)
STATEMENTS = [statement for table in TABLES for statement in table.schema] + hours.SCHEMA


def create(connection: sqlite3.Connection) -> None:
    """Create the tables in an empty database. Each then has the same first page in every file."""
    statements = ";".join(STATEMENTS)
    connection.executescript(
        f"PRAGMA page_size = {PAGE}; BEGIN; {statements}; PRAGMA user_version = {VERSION}; COMMIT"
    )


def is_intact(connection: sqlite3.Connection) -> bool:
    """Tell whether a database has all the tables, as they should be. Raises as a query does."""
    found = {sql for (sql,) in connection.execute("SELECT sql FROM sqlite_master")}
    return found.issuperset(STATEMENTS)
