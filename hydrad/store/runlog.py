"""`runs.jsonl`: the runs' events, exported apart from the event log so that they outlast it.

The runs' history is restored from it if the database is lost, or is of an earlier format.
"""

import mmap
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import orjson

from hydrad.protocol import Message

KEPT = 10_000  # ended runs, in each of two files
_FIRST_FIELDS = {"type", "time", "limits", "exceeded", "stop_at", "stopped", "hooked"}  # 0.1.0's
_FIELDS = _FIRST_FIELDS | {"parent", "unpriced", "cwd", "started_at", "sessions", "peak_pct"}
_ENDED = b'{"type":"run_ended"'
_STARTS = b'{"type":"run_', b'{"type":"limit_exceeded"'


def _files(folder: Path) -> tuple[Path, Path]:
    return folder / "runs.jsonl", folder / "runs.jsonl.1"


class RunLog:
    def __init__(self, folder: Path) -> None:
        self.path, self._older = _files(folder)
        self._unwritten: list[bytes] = []
        self._ended: int | None = None  # in the current file, once that is known

    def add(self, lines: Iterable[bytes]) -> None:
        """Take the runs' events from these lines."""
        self._unwritten += [line for line in lines if line.startswith(_STARTS)]

    def add_if_missing(self, lines: list[bytes]) -> None:
        """Take those of the log's very last lines that a crash has kept from this file."""
        with suppress(OSError):
            held = {*islice(_backwards(self.path), len(lines))}
            self.add(line for line in lines if line.rstrip() not in held)

    def write(self, even_nothing: bool = False) -> None:
        """Append the waiting lines. Raises OSError, and then they wait for the next call."""
        if not (self._unwritten or even_nothing):
            return
        with open(self.path, "a+b", opener=lambda path, how: os.open(path, how, 0o600)) as file:
            size = file.tell()
            if self._ended is None or not size:
                file.seek(0)
                self._ended = sum(line.startswith(_ENDED) for line in file)
            is_torn = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
            file.write(b"\n" * bool(is_torn) + b"".join(self._unwritten))
        self._ended += sum(line.startswith(_ENDED) for line in self._unwritten)
        self._unwritten = []
        if self._ended >= KEPT:
            self.path.replace(self._older)
            self.write(even_nothing=True)

    def sync(self) -> None:
        """Put what is written on the disk itself. Safe in a thread."""
        with suppress(OSError), self.path.open("rb") as file:
            os.fdatasync(file.fileno())


def last_events(folder: Path) -> Iterator[Message]:
    """Yield the last event of each run, the latest first. Raises OSError."""
    seen = set()
    for path in _files(folder):
        for line in _backwards(path):
            with suppress(ValueError, KeyError, TypeError):  # a line that is torn, or not ours
                event = orjson.loads(line)
                if event["run"] not in seen and _is_whole(event):
                    seen.add(event["run"])
                    yield event


def _is_whole(event: Message) -> bool:
    wanted = _FIELDS if "name" in event else _FIRST_FIELDS
    return event.keys() >= wanted and bool(event["counters"]["elapsed"] >= 0)


def _backwards(path: Path) -> Iterator[bytes]:
    with suppress(FileNotFoundError), path.open("rb") as file:
        if end := os.fstat(file.fileno()).st_size:
            with mmap.mmap(file.fileno(), end, access=mmap.ACCESS_READ) as data:
                while end > 0:
                    start = data.rfind(b"\n", 0, end - 1) + 1
                    yield data[start:end].rstrip()
                    end = start
