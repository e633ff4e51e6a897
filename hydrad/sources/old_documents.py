"""Files of JSON lines, among which an older release has left sessions as whole documents."""

import os
import zlib
from collections.abc import Iterator

from hydrad.agents.interface.reading import LinesOrDocument, Parsed, Reader
from hydrad.agents.interface.seen import SeenIds
from hydrad.sources.interface import Batch, Replaced, parse
from hydrad.sources.lines import LinesSource
from hydrad.sources.tail import Cursor
from hydrad.system import jsonl
from hydrad.system.files import head, read_document, signature

LARGEST_DOCUMENT = 256 << 20


class LinesOrDocumentSource(LinesSource):
    """A document is read whole at each change. The reader skips the messages that it has seen."""

    _layout: LinesOrDocument

    def read(self, path: str, cursor: Cursor, reader: Reader, seen: SeenIds) -> Batch:
        if not path.endswith(self._layout.document_suffix):
            return super().read(path, cursor, reader, seen)
        if cursor.scanned:  # it has been through a file of lines
            raise Replaced
        status = os.stat(path)
        current = signature(status)
        if (mark := zlib.crc32(repr(current).encode())) == cursor.mark:
            return Batch([], False, current, status.st_mtime)
        rows = self._parse(path, path, reader, seen)
        cursor.finish_document(mark)
        return Batch(rows, True, current, status.st_mtime)

    def read_all(
        self, path: str, fd: int, reader: Reader, seen: SeenIds
    ) -> Iterator[tuple[int, Parsed]]:
        opened = f"/proc/self/fd/{fd}"  # `path` may be a pipe, which has been copied
        if not self._layout.is_document(head(opened)):
            yield from super().read_all(path, fd, reader, seen)
            return
        try:
            rows = self._parse(path, opened, reader, seen)
        except jsonl.UNREADABLE:  # it was cut short
            rows = [(1, None)]
        yield os.fstat(fd).st_size, rows

    def _parse(self, path: str, opened: str, reader: Reader, seen: SeenIds) -> Parsed:
        reader.note_old_release(self._layout.document_release)
        reader.begin(path)
        return parse(
            reader, seen, self._layout.lines_of(read_document(opened, LARGEST_DOCUMENT)), 1
        )
