"""The event log: the history that a subscriber resumes from.

Within one epoch a `seq` names one event, for ever. Whenever that could stop being true, because
events that went out may be missing from the disk, a new epoch begins.
"""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from hydrad.protocol import Message, encode
from hydrad.store import segments
from hydrad.store.runlog import RunLog
from hydrad.store.segments import Stamp
from hydrad.store.tables.position import Position
from hydrad.system.health import Health
from hydrad.system.locks import is_at

MAX_BACKLOG = 20_000


class EventLog:
    def __init__(self, folder: Path, health: Health, max_size: int, files: int) -> None:
        self.path = folder / "events.jsonl"
        self.max_size, self.files = max_size, files
        self.epoch, self.seq = _new_epoch(), 0
        self._health, self._run_log = health, RunLog(folder)
        self._behind = folder / "events.behind"  # exists while the disk lacks events that went out
        self._marked = False
        self._fd: int | None = None
        self._size = 0
        self._backlog: deque[bytes] = deque()
        self._written = 0  # bytes of the backlog's first line that are on disk

    @property
    def unlogged(self) -> int:
        """How many events have gone out, and wait for the disk."""
        return len(self._backlog)

    def keep(self, max_size: int, files: int) -> None:
        self.max_size, self.files = max_size, files

    def open(self, stored: Position | None) -> bool:
        """Open the log, and return whether it holds all the events that the store has seen."""
        try:
            last = segments.last_stamp(self.path)
        except OSError:
            last = None  # `write` reports it
        if stored:
            missing = stored.seq - (last.seq if last else 0)
            if 0 <= missing <= len(stored.events) and (last is None or missing):
                # A crash came between the store and the log, before any subscriber had them.
                unlogged = stored.events[len(stored.events) - missing :]
                self._backlog.extend(bytes(event).rstrip() + b"\n" for event in unlogged)
                last = Stamp(stored.seq, stored.epoch)
        whole = stored is None or (last is not None and stored.seq <= last.seq)
        self._marked = self._behind.exists()
        if end := last or stored:
            self.seq = end.seq
        if self._marked or not whole:
            message = f"{self.path} lacks its latest events; resuming subscribers are told of a gap"
            self._health.report_loss("log_gap", message)
        elif last:
            # A store at the log's very end may know of an epoch that has no event yet.
            self.epoch = (stored if stored and stored.seq == last.seq else last).epoch
        self.write()
        if not self._run_log.path.exists():
            with suppress(OSError):
                self._run_log.add(line for _, line in self.after(0))
            self._write_run_log(even_nothing=True)
        elif stored:  # a crash may have come just before they were written
            self._run_log.add_if_missing([bytes(x).rstrip() + b"\n" for x in stored.events])
            self._write_run_log()
        return whole

    def number(self, events: list[Message]) -> list[bytes]:
        """Give the events their places. Their lines must be appended next."""
        if len(self._backlog) > MAX_BACKLOG:
            self._give_up_backlog()
        for event in events:
            self.seq += 1
            event["seq"], event["epoch"] = self.seq, self.epoch
        return list(map(encode, events))

    def append(self, lines: list[bytes]) -> None:
        """If the disk fails, they wait in memory."""
        self._backlog.extend(lines)
        self._run_log.add(lines)
        self.write()

    def after(self, seq: int) -> Iterator[tuple[Stamp, bytes]]:
        """The events that are held after `seq`, oldest first. Use it up before an append."""
        yield from segments.read_from(self.path, lambda stamp: stamp.seq > seq)
        first_waiting = self.seq - len(self._backlog) + 1
        for line in islice(self._backlog, max(seq + 1 - first_waiting, 0), None):
            if stamp := segments.stamp_of(line):
                yield stamp, line

    def reaches(self, since: int, epoch: str | None) -> bool:
        """Can a subscriber that saw `since` go on from there?"""
        if epoch not in (None, self.epoch) or since > self.seq:
            return False
        following = Stamp(since + 1, self.epoch)
        return since == self.seq or next(self.after(since), (None,))[0] == following

    def oldest(self) -> int:
        """The first `seq` of this epoch that is held; past the end if there is none."""
        held = segments.read_from(self.path, lambda stamp: stamp.epoch == self.epoch)
        stamps = (stamp for stamp, _ in held)
        for source in stamps, map(segments.stamp_of, self._backlog):
            if first := next((s for s in source if s and s.epoch == self.epoch), None):
                return first.seq
        return self.seq + 1

    def sync(self) -> None:
        """Safe in a thread."""
        with suppress(OSError), self.path.open("rb") as file:
            os.fdatasync(file.fileno())
        self._run_log.sync()

    def close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None

    def write(self) -> None:
        """Write what is waiting; into a new file if ours was moved or deleted."""
        try:
            if self._fd is not None and not is_at(self._fd, self.path):
                self.close()
                self._written = 0
                message = f"{self.path} was moved or deleted; the new one starts in mid-chain"
                self._health.report_loss("log_gap", message)
            fd = self._open() if self._fd is None else self._fd
            while self._backlog:
                if self._size >= self.max_size and not self._written:
                    fd = self._rotate(fd)
                written = os.write(fd, memoryview(self._next_batch())[self._written :])
                self._size += written
                self._written += written
                while self._backlog and self._written >= len(self._backlog[0]):
                    self._written -= len(self._backlog.popleft())
            if self._marked:
                self._behind.unlink(missing_ok=True)
                self._marked = False
            self._health.clear("log_unwritable")
        except OSError as error:
            self._fall_behind(error)
        self._write_run_log()

    def _write_run_log(self, even_nothing: bool = False) -> None:
        try:
            self._run_log.write(even_nothing)
        except OSError as error:
            message = (
                f"{self._run_log.path} cannot be written ({error.strerror}); runs wait in memory"
            )
            self._health.report("history_unwritable", message)
        else:
            self._health.clear("history_unwritable")

    def _next_batch(self) -> bytes:
        batch, room = [], min(self.max_size - self._size, 1 << 20)
        for line in self._backlog:
            batch.append(line)
            if (room := room - len(line)) <= 0:
                break
        return b"".join(batch)

    def _open(self) -> int:
        fd = os.open(self.path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        try:
            self._size = segments.whole_size(fd)
            if self._size < os.fstat(fd).st_size:
                os.ftruncate(fd, self._size)
                self._health.report_repair("log_torn", f"{self.path}: removed a torn last line")
        except OSError:
            os.close(fd)
            raise
        self._fd = fd
        return fd

    def _rotate(self, fd: int) -> int:
        try:
            for path in reversed(segments.rotated(self.path)):
                if (number := int(path.suffix[1:]) + 1) < self.files:
                    path.rename(path.with_suffix(f".{number}"))
                else:
                    path.unlink()
            self.path.rename(f"{self.path}.1")
        except OSError as error:
            self._health.report("log_unrotated", f"{self.path} cannot be rotated: {error.strerror}")
            return fd
        self._health.clear("log_unrotated")
        self.close()
        return self._open()

    def _fall_behind(self, error: OSError) -> None:
        message = f"{self.path} cannot be written ({error.strerror}); events wait in memory"
        self._health.report("log_unwritable", message)
        if not self._marked:
            self._marked = True
            try:
                self._behind.touch(0o600)
            except OSError:  # then the next daemon cannot know, and must not share our epoch
                self.epoch = _new_epoch()

    def _give_up_backlog(self) -> None:
        while len(self._backlog) > bool(self._written):
            self._backlog.pop()
        self.epoch = _new_epoch()
        message = f"events up to seq {self.seq} went to subscribers but never reached {self.path}"
        self._health.report_loss("log_gap", message)


def _new_epoch() -> str:
    return os.urandom(6).hex()
