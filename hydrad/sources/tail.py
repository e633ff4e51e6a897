"""Reading a growing file a chunk at a time, each whole line once."""

import os
import zlib
from io import BytesIO

from msgspec import Struct

CHUNK = 256 << 10
MAX_LINE = 64 << 20
TOO_LONG = b"(a line too long to read)"  # no reader can parse this, so it counts as skipped

_SAMPLE = 1024


class Cursor(Struct):
    offset: int = 0  # where the next line starts
    scanned: int = 0  # no newline lies between `offset` and here
    lines: int = 0
    mark: int = 0  # a checksum of what was read: inodes get reused, so content is the identity

    def fits(self, fd: int, size: int) -> bool:
        """Is this still the file that was read so far?"""
        return size >= self.scanned and self._checksum(fd) == self.mark

    def read(self, fd: int, size: int, chunk_size: int = CHUNK) -> list[bytes]:
        """The lines that end in the next chunk. An unfinished line waits on disk, not in memory."""
        start = self.scanned
        chunk = os.pread(fd, min(size - start, chunk_size), start)  # a large buffer is slow to get
        self.scanned += len(chunk)
        lines = BytesIO(chunk).readlines()
        unfinished = lines.pop() if lines and not lines[-1].endswith(b"\n") else b""
        if lines:
            if self.offset < start:
                lines[0] = self._line_to(fd, start + len(lines[0]))
            self.offset = self.scanned - len(unfinished)
            self.lines += len(lines)
        self.mark = self._checksum(fd)
        return lines

    def finish_document(self, mark: int) -> None:
        """Record that a file was read whole, and not by lines. `mark` identifies its version."""
        self.mark = mark

    def put_back(self, fd: int, lines: list[bytes]) -> None:
        """Move back before `lines`, which must be the last that `read` returned."""
        if lines:
            self.offset -= sum(map(len, lines))
            self.scanned = self.offset + len(lines[0]) - 1  # a long line is not searched again
            self.lines -= len(lines)
            self.mark = self._checksum(fd)

    def rest(self, fd: int) -> list[bytes]:
        """The last line of a finished file that lacks its newline."""
        return [self._line_to(fd, self.scanned)] if self.offset < self.scanned else []

    def _line_to(self, fd: int, end: int) -> bytes:
        size = end - self.offset
        return TOO_LONG if size > MAX_LINE else os.pread(fd, size, self.offset)

    def _checksum(self, fd: int) -> int:
        size = min(self.scanned, _SAMPLE)
        return zlib.crc32(os.pread(fd, size, 0) + os.pread(fd, size, self.scanned - size))
