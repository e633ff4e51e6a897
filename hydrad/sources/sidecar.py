"""A file of JSON lines and its sidecar, read as one file in the order of their rows' times."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from typing import NamedTuple

from msgspec import Struct, field

from hydrad.agents.interface.reading import LinesWithSidecar, Parsed, Reader
from hydrad.agents.interface.seen import SeenIds
from hydrad.sources.interface import Batch, Replaced, Source, parse
from hydrad.sources.scan import Folders, scan
from hydrad.sources.tail import Cursor
from hydrad.system.files import Signature, open_regular, signature, signature_of


class Cursors(Struct):
    main: Cursor = field(default_factory=Cursor)
    sidecar: Cursor = field(default_factory=Cursor)


class _File(NamedTuple):
    fd: int
    status: os.stat_result
    cursor: Cursor

    @property
    def has_more(self) -> bool:
        return self.cursor.scanned < self.status.st_size


class SidecarSource(Source[Cursors]):
    cursor = Cursors

    def __init__(self, layout: LinesWithSidecar) -> None:
        self._layout = layout

    def discover(self, folder: str, folders: Folders) -> Iterator[tuple[str, os.stat_result]]:
        return scan(folder, self._layout.matches, folders)

    def file_behind(self, root: str, changed: str) -> str | None:
        layout = self._layout
        if changed.endswith(layout.sidecar_suffix):
            changed = changed.removesuffix(layout.sidecar_suffix) + layout.suffix
        return changed if layout.matches(os.path.basename(changed)) else None

    def signature(self, path: str) -> Signature | None:
        main = signature_of(path)
        return main and main + (signature_of(self._sidecar_of(path)) or ())

    def signature_from(self, path: str, status: os.stat_result) -> Signature:
        return self.signature(path) or ()

    def read(self, path: str, cursor: Cursors, reader: Reader, seen: SeenIds) -> Batch:
        with ExitStack() as stack:
            files = [_open(stack, path, cursor.main), *self._open_sidecar(stack, path, cursor)]
            is_sidecar_gone = len(files) == 1 and cursor.sidecar.scanned > 0
            if is_sidecar_gone or not all(x.cursor.fits(x.fd, x.status.st_size) for x in files):
                raise Replaced
            if not cursor.main.lines:
                reader.begin(path)
            size, rows = self._read_chunk(files, reader, seen)
        has_more = size > 0 and any(file.has_more for file in files)
        return Batch(
            rows,
            grew=size > 0,
            read_to_end=None if has_more else tuple(n for x in files for n in signature(x.status)),
            written_at=max(file.status.st_mtime for file in files),
            unfinished=any(file.cursor.offset < file.cursor.scanned for file in files),
        )

    def read_all(
        self, path: str, fd: int, reader: Reader, seen: SeenIds
    ) -> Iterator[tuple[int, Parsed]]:
        """Read a finished file and its sidecar, as `LinesSource.read_all` reads one file."""
        reader.begin(path)
        cursor = Cursors()
        with ExitStack() as stack:
            main = _File(fd, os.fstat(fd), cursor.main)
            files = [main, *self._open_sidecar(stack, path, cursor)]
            while True:
                start = cursor.main.scanned
                size, rows = self._read_chunk(files, reader, seen)
                if not size:
                    break
                yield cursor.main.scanned - start, rows
            yield 0, self._unfinished(files, reader, seen)

    def read_unfinished(self, path: str, cursor: Cursors, reader: Reader, seen: SeenIds) -> Parsed:
        with ExitStack() as stack:
            files = [_open(stack, path, cursor.main), *self._open_sidecar(stack, path, cursor)]
            return self._unfinished(files, reader, seen)

    def _unfinished(self, files: list[_File], reader: Reader, seen: SeenIds) -> Parsed:
        lines = [line for file in files[::-1] for line in file.cursor.rest(file.fd)]
        lines.sort(key=self._layout.time_of)
        main = files[0].cursor
        last = main.lines + (main.offset < main.scanned)
        return [(last, found) for _, found in parse(reader, seen, lines, 0)]

    def _sidecar_of(self, path: str) -> str:
        return path.removesuffix(self._layout.suffix) + self._layout.sidecar_suffix

    def _open_sidecar(self, stack: ExitStack, path: str, cursor: Cursors) -> list[_File]:
        try:
            return [_open(stack, self._sidecar_of(path), cursor.sidecar)]
        except FileNotFoundError:
            return []

    def _read_chunk(self, files: list[_File], reader: Reader, seen: SeenIds) -> tuple[int, Parsed]:
        """Return how many bytes the cursors moved, and the rows in them.

        A sidecar's row takes the number of the main file's line before it.
        """
        start, number = sum(file.cursor.scanned for file in files), files[0].cursor.lines
        if not any(file.has_more for file in files[1:]):  # there is nothing to merge
            rows = parse(reader, seen, _next_lines(files[0]), number + 1)
            return sum(file.cursor.scanned for file in files) - start, rows
        lines, numbers = [], []
        for file, line in self._merged_lines(files):
            if file is files[0]:
                number += 1
            lines.append(line)
            numbers.append(number)
        rows = [(numbers[index], found) for index, found in parse(reader, seen, lines, 0)]
        return sum(file.cursor.scanned for file in files) - start, rows

    def _merged_lines(self, files: list[_File]) -> Iterator[tuple[_File, bytes]]:
        """Yield the next chunk of each file, oldest line first.

        When one chunk runs out and its file has more, that file's next line may be the oldest.
        So the rest of the other chunk is put back, to be read again with the next one.
        """
        time_of = self._layout.time_of
        chunks = [deque((time_of(line), line) for line in _next_lines(file)) for file in files]
        pairs = list(zip(files, chunks, strict=True))
        while any(chunks) and all(chunk or not file.has_more for file, chunk in pairs):
            # Of equal times the sidecar's is first: a response's usage precedes its text.
            file, chunk = min((x for x in reversed(pairs) if x[1]), key=lambda x: x[1][0][0])
            yield file, chunk.popleft()[1]
        for file, chunk in pairs:
            file.cursor.put_back(file.fd, [line for _, line in chunk])


def _next_lines(file: _File) -> list[bytes]:
    return file.cursor.read(file.fd, file.status.st_size) if file.has_more else []


def _open(stack: ExitStack, path: str, cursor: Cursor) -> _File:
    fd, status = open_regular(path)
    stack.callback(os.close, fd)
    return _File(fd, status, cursor)
