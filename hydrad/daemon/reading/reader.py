"""The parts that read files and processes, and the ways to wait until they are up to date."""

import math
import time
from collections.abc import Callable

import anyio
import anyio.lowlevel
from anyio.abc import TaskGroup

from hydrad.agents import AGENTS
from hydrad.agents.interface.agent import Agent
from hydrad.daemon.engine import Engine
from hydrad.daemon.reading.discovery import Discovery
from hydrad.daemon.reading.follower import Follower
from hydrad.daemon.reading.liveness import Liveness
from hydrad.daemon.runs.open_run import OpenRun
from hydrad.daemon.saving.saver import Saver
from hydrad.protocol.hooks import Identity
from hydrad.sessions.lifecycle import Input
from hydrad.sources import watched
from hydrad.sources.hints import FileEvents, Hints
from hydrad.system import clock
from hydrad.system.clock import SLICE
from hydrad.system.times import Now

SUSPENDED = 10.0  # seconds; after a tick this late, the daemon was as good as down
POLLED_PER_TICK = 1000
STATUS_READING = 0.02  # seconds that a status of all sessions may spend on catching up
LAST_ROWS_TIMEOUT = 0.5  # for reading what a dead process wrote


class Reader:
    def __init__(
        self, engine: Engine, saver: Saver, now: Now, on_old_file: Callable[[], None]
    ) -> None:
        self._engine, self._saver, self._ticked_at = engine, saver, now.steady
        self._directory, self._streams = engine.directory, engine.streams
        self.file_events = FileEvents(engine.health, self._take_hints, self._sweep_soon)
        self.liveness = Liveness(engine)
        self.follower = Follower(engine, saver, self.liveness, self.file_events)
        self.discovery = Discovery(engine, self.follower, self.file_events, on_old_file)

    def watch(self, roots: dict[str, Agent]) -> None:
        self._streams.watch(roots)
        self.liveness.watch(roots)
        self.file_events.watch([*watched(roots), *self.liveness.folders])

    async def start(self) -> None:
        """Find the clients' processes first, so that no dead client's session is announced."""
        await self.liveness.start()
        await self._end_sessions_of_dead_processes()

    def start_tasks(self, tasks: TaskGroup) -> None:
        tasks.start_soon(self.file_events.run)
        tasks.start_soon(self.discovery.run)
        tasks.start_soon(self.follower.run)
        tasks.start_soon(self.liveness.notice_exits)
        tasks.start_soon(self._follow_exits)

    async def tick(self, now: Now) -> None:
        """Poll the files and the processes, in case a file event was lost."""
        self.notice_suspension(now)
        await self.follower.poll(POLLED_PER_TICK if self.file_events.working else None)
        await self.liveness.scan()
        self.discovery.note_released()
        self.discovery.sweep_if_due()

    def notice_suspension(self, now: Now) -> None:
        """Treat what was written while the daemon was suspended as history, and not as news."""
        if now.steady - self._ticked_at > SUSPENDED:
            for stream in list(self._streams):
                for tracked in stream.sessions.values():
                    self._engine.sessions.advance(tracked, Input.FELL_BEHIND, now)
                self._streams.read_soon(stream)
            self.discovery.sweep_soon()
        self._ticked_at = now.steady

    async def catch_up(self, session: str | None) -> None:
        """Read a session to its last byte, or with None, all sessions as far as is quick."""
        follower, discovery = self.follower, self.discovery
        await self._streams.all_found.wait()
        await discovery.find_single_files()
        await self.liveness.scan()
        if session is None:
            await self._read_what_is_quick()
            return
        if tracked := self._directory.get(session):
            await follower.catch_up(tracked)
        if tracked is None or (tracked.stream and tracked.stream.read_to_end is None):
            await discovery.sweep()  # it is new, or has moved
        else:
            await discovery.find_subagents([tracked])
        for shared in [stream for stream in self._streams if stream.owner is None]:
            await follower.catch_up_stream(shared)
        if session not in self._directory:  # it may write into its parent's file
            await self._read_what_is_quick()
        for member in self._directory.family(session):
            await follower.catch_up(member)

    async def catch_up_run(self, opened: OpenRun, timeout: float = math.inf) -> None:
        """Read all that a run's sessions have written, so that its counters are final."""
        names = {membership.session for membership in self._engine.roster.of_run(opened.run.id)}
        members = [tracked for name in names if (tracked := self._directory.get(name))]
        with anyio.move_on_after(timeout):
            await self.discovery.find_subagents(members)
            family = (x for member in members for x in self._directory.with_descendants(member))
            for stream in dict.fromkeys(tracked.stream for tracked in family if tracked.stream):
                if not stream.is_read_to_end() or self._streams.is_behind(stream):
                    await self.follower.catch_up_stream(stream)
                    await anyio.lowlevel.checkpoint()

    def read_run_again(self, opened: OpenRun, now: Now) -> None:
        """Find every transcript of a run whose charges the store has lost, however idle it is."""
        for membership in self._engine.roster.of_run(opened.run.id):
            agent, who = AGENTS.get(membership.agent), Identity(membership.session)
            path = membership.path
            if agent and path and who.session not in self._directory:
                tracked = self.follower.follow(agent, agent.identity_in(path, who), path, now)
                if tracked and tracked.stream:
                    self._streams.read_soon(tracked.stream)
        self.discovery.look_back(opened.run.terms.started_at)

    def prune(self) -> None:
        """Let go of what was kept for files and sessions that are no longer followed."""
        self.file_events.keep_only(self._streams.by_path)
        self.liveness.release_forgotten(clock.now())

    def close(self) -> None:
        self.liveness.close()

    def _take_hints(self, hints: Hints) -> None:
        self.notice_suspension(now := clock.now())
        self.discovery.hint(hints)
        self.liveness.hint(hints, now)
        self._engine.process(clock.now())

    def _sweep_soon(self) -> None:
        self.discovery.sweep_soon()

    async def _read_what_is_quick(self) -> None:
        await self.follower.poll()
        deadline = time.monotonic() + STATUS_READING
        while self._streams.behind and time.monotonic() < deadline:
            self.follower.read_for(SLICE)
            await self._saver.keep_up()
            await anyio.lowlevel.checkpoint()

    async def _follow_exits(self) -> None:
        while True:
            await self.liveness.has_gone.wait()
            await self._end_sessions_of_dead_processes()

    async def _end_sessions_of_dead_processes(self) -> None:
        while gone := self.liveness.take_gone():
            family = self._directory.with_descendants(gone.tracked)
            for member in family:
                if member.life.is_announcing:
                    await self.follower.catch_up(member, LAST_ROWS_TIMEOUT / len(family))
            self.liveness.end(gone, clock.now())
