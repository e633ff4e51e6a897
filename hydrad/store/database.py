"""The database's file: opening it, writing to it, and making it anew when it is lost or damaged."""

import os
import shutil
import sqlite3
import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

from hydrad.store import connecting, salvage, schema
from hydrad.store.pending import Pending
from hydrad.system.files import signature_of

CHECKPOINT_AFTER = 2 << 20  # bytes of write-ahead log, roughly
CACHE_SIZE = 512 << 10  # bytes of pages in memory; a daemon writes only a few at a time

_SETTINGS = f"""
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;  -- a commit waits for no disk; `sync` does
    PRAGMA wal_autocheckpoint = 0;
    PRAGMA temp_store = MEMORY;  -- for the journal of a statement that writes many rows
    PRAGMA journal_size_limit = {2 * CHECKPOINT_AFTER};
"""


class Damaged(OSError):
    """The file, or a part of it, is no database."""


class Database:
    """Whatever fails raises OSError.

    Until a file of this format is open for writing, queries go to a stand-in: an empty database,
    what is left of a damaged one, or the file itself on a read-only disk. The first write then
    makes a new file from the stand-in, and puts that in place whole.
    """

    def __init__(self, path: Path, cache_size: int = CACHE_SIZE) -> None:
        self._set_cache = f"PRAGMA cache_size = -{cache_size >> 10};"
        self.path, self._file, self._wal = path, str(path), f"{path}-wal"
        self.deletions = 0  # how often it has been written again because it was gone
        self._connection = _empty_database()
        self._is_read_only = False  # the stand-in is the file itself
        self._is_damaged = False  # the file at `path`, which is then kept when it is replaced
        self._inodes: list[int | None] | None = None  # of the files that are open for writing
        # A thread moves the write-ahead log into the file, through a connection of its own.
        self._checkpointer: sqlite3.Connection | None = None
        self._checkpointing = threading.Lock()
        self._logged = 0

    @property
    def kept_as(self) -> Path:
        return self.path.with_suffix(".damaged")

    @property
    def needs_checkpoint(self) -> bool:
        return self._logged > CHECKPOINT_AFTER

    def open(self) -> None:
        """Open the file that is there, if only to read it."""
        try:
            if not connecting.has_writable_header(self.path):
                raise Damaged(0, "its header is wrong")
            try:
                self._open_to_write()
            except (OSError, sqlite3.OperationalError):  # as on a read-only disk
                self._connection = connecting.connect_to_read(self.path)
                self._is_read_only = True
            if not schema.is_intact(self._connection):
                raise Damaged(0, "a table is missing")
        except connecting.ERRORS as error:
            raise _explained(error) from None

    def salvage(self) -> None:
        """Go on with what can be read of a damaged file."""
        self.close()
        self._is_damaged = True
        self._connection = _empty_database()
        with suppress(FileNotFoundError), salvage.opened(self.path) as damaged:
            salvage.copy_tables(damaged, self._connection)

    def query(self, statement: str, parameters: Sequence[Any] = ()) -> list[Any]:
        try:
            return self._connection.execute(statement, parameters).fetchall()
        except connecting.ERRORS as error:
            raise _explained(error) from None

    def write(self, changes: Pending) -> bool:
        """Make all the changes or none. Returns False if they must wait for a checkpoint."""
        if not self._checkpointing.acquire(blocking=False):
            return False
        try:
            if self._is_read_only and self.path.exists():
                self._open_to_write()
            if self._inodes is None:
                self._replace_file(changes)
            elif self._was_deleted():
                self._replace_file(changes)
                self.deletions += 1
            else:
                with self._connection:
                    self._logged += changes.write_to(self._connection)
        except connecting.ERRORS as error:
            raise _explained(error) from None
        finally:
            self._checkpointing.release()
        return True

    def sync(self) -> None:
        """Put every earlier write on the disk itself. Call it from a thread."""
        try:
            with open(self._wal, "rb", buffering=0) as log:
                os.fdatasync(log.fileno())
        except OSError:
            self.checkpoint()  # the kernel may have dropped those pages, so they are written again

    def checkpoint(self, shrink: bool = False) -> None:
        """Move the write-ahead log into the file, and sync that. Call it from a thread.

        The log keeps its size unless told to `shrink`, as overwriting syncs faster than appending.
        """
        with self._checkpointing:
            if self._checkpointer is None or self._was_deleted():
                raise OSError(0, "it is not open for writing")
            try:
                self._logged, mode = 0, "TRUNCATE" if shrink else "RESTART"
                self._checkpointer.execute(f"PRAGMA wal_checkpoint({mode})").fetchall()
                # The first write after a checkpoint syncs the log's header: let that happen here.
                self._checkpointer.execute(f"PRAGMA user_version = {connecting.VERSION}")
            except connecting.ERRORS as error:
                raise _explained(error) from None

    def close(self) -> None:
        with self._checkpointing:
            self._close()

    def _close(self) -> None:
        self._is_read_only = False
        if self._checkpointer:
            self._checkpointer.close()
        self._connection.close()
        self._checkpointer = self._inodes = None

    def _open_to_write(self) -> None:
        with ExitStack() as on_failure:
            connections = []
            for _ in range(2):
                connections.append(connecting.connect(f"{self.path.as_uri()}?mode=rw"))
                on_failure.callback(connections[-1].close)
                connections[-1].executescript(
                    f"{_SETTINGS} {self._set_cache} BEGIN IMMEDIATE; COMMIT"
                )
            on_failure.pop_all()
        self._close()
        self._connection, self._checkpointer = connections
        self._inodes = self._current_inodes()

    def _replace_file(self, changes: Pending) -> None:
        """Write a whole new file, and then give it our name. A kill at any point loses nothing."""
        new = self.path.with_suffix(".new")
        try:
            _build(new, self._connection, changes)
            if self._is_damaged:
                for suffix in "", "-wal":
                    with suppress(FileNotFoundError):
                        shutil.copy(f"{self.path}{suffix}", f"{self.kept_as}{suffix}")
        except (OSError, *connecting.ERRORS):
            with suppress(OSError):
                new.unlink()
            raise
        self._close()
        for suffix in "-wal", "-shm":  # or they would pass for the new file's
            Path(f"{self.path}{suffix}").unlink(missing_ok=True)
        new.replace(self.path)
        self._is_damaged = False
        self._connection = connecting.connect(f"{self.path.as_uri()}?immutable=1")
        self._is_read_only = True  # in case the next line fails
        self._open_to_write()

    def _was_deleted(self) -> bool:
        return self._inodes != self._current_inodes()

    def _current_inodes(self) -> list[int | None]:
        found = signature_of(self._file), signature_of(self._wal)
        return [signature[-1] if signature else None for signature in found]


def _empty_database() -> sqlite3.Connection:
    schema.create(connection := connecting.connect(":memory:"))
    return connection


def _build(path: Path, source: sqlite3.Connection, changes: Pending) -> None:
    """Write a new database that has the rows of `source`, with the changes made, and sync it."""
    path.unlink(missing_ok=True)
    fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)  # its write-ahead log gets this mode too
    try:
        with closing(connecting.connect(path)) as connection:
            connection.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
            source.backup(connection)
            with connection:
                changes.write_to(connection)
            connection.execute("PRAGMA journal_mode = WAL")
        os.fsync(fd)
    finally:
        os.close(fd)


def _explained(error: Exception) -> OSError:
    return (Damaged if connecting.is_damage(error) else OSError)(0, str(error))
