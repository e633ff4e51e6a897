"""Files of JSON lines that grow."""

import os
from collections.abc import Iterator
from contextlib import suppress

from hydrad.agents.interface.reading import Layout, Lines, Parsed, Reader
from hydrad.agents.interface.seen import SeenIds
from hydrad.sessions.observations import Call, Level, Observation, Setup, Spent, Steps
from hydrad.sources.interface import Batch, Replaced, Source, parse
from hydrad.sources.scan import Folders, scan
from hydrad.sources.tail import CHUNK, Cursor
from hydrad.system.files import open_regular, signature
from hydrad.system.times import to_text

_REPLAY_CHUNK = 1 << 20  # larger chunks are faster, and in a replay no other session waits its turn
_LONGEST_CHAIN = 16  # of rewinds with no call between them


class LinesSource(Source[Cursor]):
    cursor = Cursor

    def __init__(self, layout: Lines) -> None:
        self._layout, self._matches = layout, layout.matches

    def discover(self, folder: str, folders: Folders) -> Iterator[tuple[str, os.stat_result]]:
        return scan(folder, self._matches, folders)

    def file_behind(self, root: str, changed: str) -> str | None:
        return changed if self._matches(os.path.basename(changed)) else None

    def read(self, path: str, cursor: Cursor, reader: Reader, seen: SeenIds) -> Batch:
        fd, status = open_regular(path)
        try:
            if not cursor.fits(fd, status.st_size):
                raise Replaced
            start, first = cursor.scanned, cursor.lines + 1
            lines = cursor.read(fd, status.st_size) if start < status.st_size else []
        finally:
            os.close(fd)
        inherited: Parsed = []
        if lines and first == 1:
            reader.begin(path)
            inherited = inheritance(self._layout, type(reader), path)
        return Batch(
            inherited + parse(reader, seen, lines, first),
            grew=cursor.scanned > start,
            read_to_end=None if start < cursor.scanned < status.st_size else signature(status),
            written_at=status.st_mtime,
            unfinished=cursor.offset < cursor.scanned,
        )

    def read_unfinished(self, path: str, cursor: Cursor, reader: Reader, seen: SeenIds) -> Parsed:
        with open(open_regular(path)[0], "rb", buffering=0) as file:
            return parse(reader, seen, cursor.rest(file.fileno()), cursor.lines + 1)

    def read_all(
        self, path: str, fd: int, reader: Reader, seen: SeenIds
    ) -> Iterator[tuple[int, Parsed]]:
        """Read a finished file, open as `fd`. Yield the size and the rows of each chunk.

        Unlike `read`, this also takes a last line that lacks its newline.
        """
        reader.begin(path)
        yield 0, inheritance(self._layout, type(reader), path)
        cursor, size = Cursor(), os.fstat(fd).st_size
        while cursor.scanned < size:
            first, start = cursor.lines + 1, cursor.scanned
            lines = cursor.read(fd, size, _REPLAY_CHUNK)
            if cursor.scanned == start:  # truncated under us
                break
            yield cursor.scanned - start, parse(reader, seen, lines, first)
        yield 0, parse(reader, seen, cursor.rest(fd), cursor.lines + 1)


def inheritance(layout: Lines, reader: type[Reader], path: str) -> Parsed:
    """What a session brings along into a new file."""
    return [*_earlier_work(layout, reader, path), *_inherited_level(layout, reader, path)]


def _earlier_work(layout: Lines, reader: type[Reader], path: str) -> Parsed:
    """A rewind takes back context, but not what was done and paid for."""
    work: list[Observation] = []
    with suppress(OSError, ValueError):
        for earlier in layout.earlier_files(path):
            fresh, seen = reader(), SeenIds()
            with suppress(OSError), open(open_regular(earlier)[0], "rb") as file:
                while lines := file.readlines(CHUNK):
                    rows = parse(fresh, seen, lines, 0)
                    work += (x for _, row in rows for x in row or () if type(x) in (Spent, Steps))
    return [(0, work)] if work else []


def _inherited_level(layout: Lines, reader: type[Reader], path: str) -> Parsed:
    """Where a file that goes on from another starts. That one's calls are not counted again."""
    with suppress(OSError, ValueError):
        for _ in range(_LONGEST_CHAIN):
            if (base := layout.continues(path)) is None:
                break
            path, end = base
            seen = _observations_before(end, path, reader())
            if levels := [Level(x.time, x.used) for x in seen if isinstance(x, Call | Level)]:
                return [(0, [*[x for x in seen if isinstance(x, Setup)][-1:], levels[-1]])]
    return []


def last_observations(path: str, reader: Reader) -> list[Observation]:
    """Return what the rows near the end of a file say. Raises OSError."""
    return _observations_before(os.path.getsize(path), path, reader)


def time_of_last_call(path: str, layout: Layout, reader: Reader) -> str:
    """Empty unless there is one near the end of the file. Raises OSError."""
    status = os.stat(path)
    calls = [x.time for x in last_observations(path, reader) if isinstance(x, Call)]
    # A rewind opens a file with no call in it, which is nonetheless the newer.
    is_rewound = not calls and isinstance(layout, Lines) and layout.continues(path)
    return to_text(status.st_mtime) if is_rewound else max(calls, default="")


def _observations_before(end: int, path: str, reader: Reader) -> list[Observation]:
    with open(open_regular(path)[0], "rb") as file:
        start = file.seek(max(end - CHUNK, 0))
        rows = parse(reader, SeenIds(), file.read(end - start).split(b"\n")[:-1], 0)
    return [x for _, row in rows for x in row or ()]
