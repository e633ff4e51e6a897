"""Reading the live streams in turns, so that a giant one starves no other."""

import asyncio
import logging
import math
import os
import time
from collections.abc import Iterator
from contextlib import suppress

import anyio
import anyio.lowlevel

from hydrad.agents.interface.agent import Agent
from hydrad.daemon.engine import Engine, Row
from hydrad.daemon.reading.liveness import Liveness
from hydrad.daemon.saving.committer import THINGS_PER_COMMIT
from hydrad.daemon.saving.saver import Saver
from hydrad.daemon.sessions.stream import STILL, Stream
from hydrad.daemon.sessions.tracked import Tracked
from hydrad.daemon.slices import in_slices
from hydrad.protocol.hooks import Identity
from hydrad.sessions.lifecycle import Input
from hydrad.sessions.observations import About
from hydrad.sources.hints import FileEvents
from hydrad.sources.interface import Batch, Replaced
from hydrad.system import clock, jsonl
from hydrad.system.clock import SLICE
from hydrad.system.files import as_text
from hydrad.system.times import Now

log = logging.getLogger("hydrad")

LONGEST_SAVE = 1.0  # seconds in which a document that cannot be read is only half written
BACKLOG_SLICE = 2 * SLICE  # a commit follows each slice, and many files should share one


class Follower:
    def __init__(
        self, engine: Engine, saver: Saver, liveness: Liveness, file_events: FileEvents
    ) -> None:
        self._engine, self._saver = engine, saver
        self._sessions, self._streams, self._health = engine.sessions, engine.streams, engine.health
        self._liveness, self._file_events = liveness, file_events
        self._next_looks: dict[Stream, asyncio.TimerHandle] = {}
        self._has_read = False
        self._polled = 0

    def follow(self, agent: Agent, who: Identity, path: str | None, now: Now) -> Tracked | None:
        """Return a session, to be read from `path`. None if another agent has that id."""
        is_new = who.session not in self._engine.directory
        tracked = self._sessions.in_file(agent, who, path, now)
        if tracked and is_new:
            self._liveness.adopt(tracked, now)
        return tracked

    def read_now(self, stream: Stream) -> None:
        """Read a stream at once, unless others are waiting. Waking the task would take as long."""
        if self._streams.behind or self._engine.committer.is_full:
            self._streams.read_soon(stream)
        else:
            self._read_a_slice(stream, waits_for_copy=True)

    async def poll(self, most: int | None = None) -> None:
        """Look at the files themselves, `most` of them in turn, as file events can be lost."""
        streams = list(self._streams)
        if most is not None:
            start = self._polled if self._polled < len(streams) else 0
            streams, self._polled = streams[start : start + most], start + most
        async for stream in in_slices(streams):
            if stream.source.signature(stream.path) != stream.read_to_end:
                self._streams.read_soon(stream)

    async def run(self) -> None:
        streams = self._streams
        while True:
            await streams.has_unread.wait()
            while behind := streams.behind:
                self._has_read = False
                self.read_for(BACKLOG_SLICE if behind > THINGS_PER_COMMIT else SLICE)
                await self._saver.keep_up()
                # A file that is only being waited on must not spin the loop.
                await anyio.sleep(0 if self._has_read or streams.behind != behind else STILL / 10)
            streams.has_unread.clear()

    def read_for(self, seconds: float) -> None:
        """Give the streams that are behind a slice each, for about so many seconds."""
        deadline = time.monotonic() + seconds
        for _ in range(self._streams.behind):
            if stream := self._streams.next_unread():
                self._read_a_slice(stream, waits_for_copy=True)
            if time.monotonic() > deadline or self._engine.committer.is_full:
                break

    async def catch_up(self, tracked: Tracked, timeout: float = math.inf) -> bool:
        """Read all of a session that is on disk now. Returns False if that takes too long."""
        if tracked.stream:
            return await self.catch_up_stream(tracked.stream, timeout)
        self._sessions.read_to_end(tracked, now := clock.now())
        self._engine.process(now, commit="later")
        return True

    async def catch_up_stream(self, stream: Stream, timeout: float = math.inf) -> bool:
        deadline = time.monotonic() + timeout
        if stream.batch:  # it was read before this call, so the file may have more
            while self._read_a_slice(stream, waits_for_copy=False) and stream.batch:
                if time.monotonic() > deadline:
                    return False
                await anyio.lowlevel.checkpoint()
        while self._read_a_slice(stream, waits_for_copy=False):
            if time.monotonic() > deadline:
                return False
            await self._saver.keep_up()
            await anyio.lowlevel.checkpoint()
        return True

    def _read_a_slice(self, stream: Stream, waits_for_copy: bool) -> bool:
        """Do a few milliseconds of a stream's reading. Returns True if it is queued for more."""
        if not self._streams.take(stream):
            return False
        now = clock.now()
        if (batch := stream.batch or self._read(stream, now)) is None:
            return self._streams.is_behind(stream)
        if self._apply(stream, batch, now):
            stream.end_batch()
            if batch.look_again:
                self._read_later(stream, batch.look_again)
                if batch.read_to_end is None:
                    return False
            if batch.read_to_end and not (waits_for_copy and stream.is_being_copied(batch, now)):
                self._come_to_rest(stream, now)
                return False
        self._streams.read_soon(stream)
        return True

    def _read(self, stream: Stream, now: Now) -> Batch | None:
        path = stream.path
        self._file_events.follow(path)
        try:
            batch = stream.read(active_since=now.wall - self._sessions.idle_timeout)
        except Replaced:
            self._sessions.read_afresh(stream, now)
        except (FileNotFoundError, NotADirectoryError):
            self._health.clear("source_unreadable", path)
            self._notice_absence(stream, now)
        except OSError as error:
            self._report(path, f"{path} cannot be read: {error.strerror}")
        except jsonl.UNREADABLE as error:
            with suppress(OSError, ValueError):
                if now.wall - os.stat(path).st_ctime > LONGEST_SAVE:
                    self._report(path, f"{path}: {error}; the last good level stays")
        except Exception:  # its cursor has moved on, so a restart does not meet the same rows
            log.exception("%s: reading failed", path)
            self._health.skipped(as_text(path), 0)
        else:
            self._health.clear("source_unreadable", path)
            if batch.grew:
                self._has_read = True
                self._engine.changes.save_as_cache(stream)
            return batch
        return None

    def _apply(self, stream: Stream, batch: Batch, now: Now) -> bool:
        """Give a batch's rows to the engine. Returns False if it must be called again.

        Some clients state a running total. What that has beyond the responses in the session's
        files was spent on side calls. Working that out is called settling. It reads other files, a
        little at each call, and must be done before the next turn's rows and at the end of the
        file.
        """
        written = Now(batch.written_at, now.steady_of(batch.written_at))
        while True:
            main = stream.main
            side = main and main.session.side_calls
            if main and side and not side.is_settled:
                is_at_end = batch.read_to_end and not stream.rows
                if is_at_end or side.must_settle_now:
                    self._settle_a_little(stream, main, now)
                    if not side.is_settled:
                        return False
            if not stream.rows:
                return True
            self._engine.process(now, self._rows(stream, written, now), commit="later")

    def _rows(self, stream: Stream, written: Now, now: Now) -> Iterator[Row]:
        """Yield the waiting rows, each with its session, up to where a total must be settled."""
        main, rows = stream.main, stream.rows
        moved = {main: None} if main else {}
        while rows:
            number, observations = rows.popleft()
            if observations is None:
                self._health.skipped(as_text(stream.path), number)
                if main:
                    main.session.crosscheck.note_unreadable_row(written.text)
                continue
            tracked = main
            if type(about := observations[0]) is About:
                tracked = self._session_in(stream, about.who, now)
            elif main is None and stream.owner:  # it went idle while its subagents wrote on
                tracked = main = self._session_in(stream, stream.owner, now)
            if tracked:
                moved[tracked] = None
                yield Row(tracked, observations, written)
                side_calls = tracked.session.side_calls
                if side_calls and side_calls.must_settle_now and tracked is main:
                    break
        for tracked in moved:
            self._sessions.save(tracked, can_wait=True)
            if tracked.life.is_announcing:
                tracked.life.showed_life(now.steady)

    def _session_in(self, stream: Stream, who: Identity, now: Now) -> Tracked | None:
        is_new = who.session not in self._engine.directory
        tracked = self._sessions.in_stream(stream, who, now)
        if tracked and is_new:
            self._liveness.adopt(tracked, now)
        return tracked

    def _settle_a_little(self, stream: Stream, main: Tracked, now: Now) -> None:
        self._has_read = True
        side_calls = next(stream.settling or stream.begin_settling(main, self._engine.pipeline))
        if main.session.side_calls and main.session.side_calls.is_settled:
            stream.end_settling()
        if side_calls:
            self._engine.process(now, [Row(main, (), now, side_calls)], commit="later")
            self._sessions.save(main)

    def _come_to_rest(self, stream: Stream, now: Now) -> None:
        stream.come_to_rest()
        for tracked in list(stream.sessions.values()):
            self._sessions.read_to_end(tracked, now)
        self._engine.process(now, commit="later")

    def _read_later(self, stream: Stream, seconds: float) -> None:
        def look() -> None:
            del self._next_looks[stream]
            self._streams.read_soon(stream)

        if earlier := self._next_looks.get(stream):
            earlier.cancel()
        self._next_looks[stream] = asyncio.get_running_loop().call_later(seconds, look)

    def _notice_absence(self, stream: Stream, now: Now) -> None:
        """Note that a file is gone: deleted or archived, unless it turns up in another folder."""
        stream.note_absence()
        for tracked in list(stream.sessions.values()):
            if stream.existed:
                self._sessions.advance(tracked, Input.SOURCE_LOST, now)
            else:
                self._sessions.read_to_end(tracked, now)
        self._engine.process(now, commit="later")

    def _report(self, path: str, message: str) -> None:
        self._health.report("source_unreadable", message, about=path)
