"""What every kind of source can do: discover its files, and read one on from a cursor."""

import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import Generic, NamedTuple, TypeVar

from msgspec import Struct, ValidationError

from hydrad.agents.interface.reading import Parsed, Reader
from hydrad.agents.interface.seen import SeenIds
from hydrad.sources.scan import Folders
from hydrad.system import jsonl
from hydrad.system.files import Signature, signature, signature_of

CursorType = TypeVar("CursorType", bound=Struct)


class Replaced(Exception):
    """The file is no longer the one that the cursor has been through."""


class Batch(NamedTuple):
    rows: Parsed
    grew: bool
    read_to_end: Signature | None  # None while there is more
    written_at: float
    unfinished: bool = False  # it ends in half a row
    look_again: float | None = None  # in this many seconds: a write may not show yet


class Source(ABC, Generic[CursorType]):
    cursor: type[CursorType]
    many_files: bool = True  # then old ones are not opened, and only a sweep looks for new ones

    @abstractmethod
    def discover(self, folder: str, folders: Folders) -> Iterator[tuple[str, os.stat_result]]:
        """Each of its files in `folder`."""

    @abstractmethod
    def file_behind(self, root: str, changed: str) -> str | None:
        """The file to read when the path `changed` has an event; None if it is none of ours."""

    @abstractmethod
    def read(self, path: str, cursor: CursorType, reader: Reader, seen: SeenIds) -> Batch:
        """A few milliseconds' worth. Raises OSError, Replaced, or one of `jsonl.UNREADABLE`."""

    def read_unfinished(
        self, path: str, cursor: CursorType, reader: Reader, seen: SeenIds
    ) -> Parsed:
        """Parse a last line that lacks its newline, at which `read` has stopped. Raises OSError.

        The cursor stays, so the reader cannot go on afterwards.
        """
        return []

    def signature(self, path: str) -> Signature | None:
        return signature_of(path)

    def signature_from(self, path: str, status: os.stat_result) -> Signature:
        """Return the same as `signature`, for a file that has just had a stat."""
        return signature(status)

    def watched(self, root: str) -> list[str]:
        """The files and whole folders whose events it needs."""
        return [root]

    def focus(
        self, cursor: CursorType, reader: Reader, sessions: Collection[str], since: float
    ) -> None:
        """Where sessions are read apart: follow these, and those that have written `since`."""


class OneFileSource(Source[CursorType]):
    many_files = False

    @property
    @abstractmethod
    def file_name(self) -> str: ...

    def discover(self, folder: str, folders: Folders) -> Iterator[tuple[str, os.stat_result]]:
        with suppress(OSError):
            yield (path := f"{folder}/{self.file_name}"), os.stat(path)

    def file_behind(self, root: str, changed: str) -> str | None:
        path = f"{root}/{self.file_name}"
        return path if changed.removesuffix("-wal") == path else None


def parse(reader: Reader, seen: SeenIds, lines: Iterable[bytes], first: int) -> Parsed:
    """`first` is the number of the first line."""
    parsed: Parsed = []
    decode, read = reader.decoder.decode, reader.read
    costs_nothing = reader.costs_nothing if reader.spend_only else None
    for number, line in enumerate(lines, first):
        if costs_nothing and costs_nothing(line) and jsonl.is_whole(line):
            continue
        try:
            row = decode(line)
        except jsonl.UNREADABLE as error:
            # Whole JSON of another shape is no damage: it is how a changed format would look.
            if isinstance(error, ValidationError):
                reader.count_unknown_row()
            parsed += _salvage(reader, seen, line, number)
        else:
            if observations := read(row, seen):
                parsed.append((number, observations))
    reader.revise(parsed)
    return parsed


def _salvage(reader: Reader, seen: SeenIds, line: bytes, number: int) -> Parsed:
    if line.isspace():
        return []
    # A crash leaves NULs where a write was lost; the next record follows on the same line.
    lost, nuls, rest = jsonl.without_nan(line).rpartition(b"\0")
    rows = list(jsonl.readable(reader.decoder, (lost.strip(b"\0"), rest) if nuls else (rest,)))
    damage: Parsed = [(number, None)] if nuls or not rows else []
    return damage + [(number, found) for row in rows if (found := reader.read(row, seen))]
