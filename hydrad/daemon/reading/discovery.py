"""Finding the files that are live, from file events and from sweeps of the roots."""

import math
import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

import anyio
import anyio.lowlevel

from hydrad.agents.interface.agent import Agent
from hydrad.agents.interface.reading import Database, Lines
from hydrad.daemon.engine import Engine
from hydrad.daemon.reading.follower import Follower
from hydrad.daemon.sessions.stream import Stream
from hydrad.daemon.sessions.tracked import Tracked
from hydrad.daemon.slices import in_slices
from hydrad.sessions.observations import Quota
from hydrad.sources import source_for
from hydrad.sources.hints import FileEvents, Hints
from hydrad.sources.lines import last_observations
from hydrad.sources.scan import Folders
from hydrad.system import clock
from hydrad.system.clock import SLICE
from hydrad.system.files import as_text, head
from hydrad.system.times import Now

SWEEP_SHARE = 1 / 4000  # of one core
SWEEP_EVERY = 2.0, 120.0  # seconds, at least and at most


class Discovery:
    def __init__(
        self,
        engine: Engine,
        follower: Follower,
        file_events: FileEvents,
        on_old_file: Callable[[], None],
    ) -> None:
        """`on_old_file` is called when a file turns up that is too old to be followed."""
        self._on_old_file = on_old_file
        self._engine, self._streams, self._health = engine, engine.streams, engine.health
        self._follower, self._file_events = follower, file_events
        self._old: set[int] = set()  # files judged old; a stepped clock must not revive them
        self._look_back_to = math.inf  # until the next sweep, no file written since then is old
        self._deferred: Hints = {}
        self._last_sweep = self._sweep_cost = 0.0
        self._sweep_wanted = False  # until the watches are set
        self._wake = anyio.Event()
        self._sweeping = anyio.Lock()

    def hint(self, hints: Hints) -> None:
        """Take in file events. Folders, and whatever takes too long, are left to `run`."""
        deadline = time.monotonic() + SLICE
        for path, is_folder in hints.items():
            # Each new file is opened, and many at once must not hold the event loop.
            if is_folder or time.monotonic() > deadline:
                self._deferred[path] = is_folder
                self._wake.set()
            else:
                self._take_hint(path)

    def sweep_soon(self) -> None:
        self._sweep_wanted = True
        self._wake.set()

    def sweep_if_due(self) -> None:
        least, most = SWEEP_EVERY
        if self._file_events.working:
            pause = max(self._sweep_cost / SWEEP_SHARE, least)
        else:
            pause = self._sweep_cost * 20
        if time.monotonic() - self._last_sweep >= min(pause, most):
            self.sweep_soon()

    def note_released(self) -> None:
        """Judge the files of forgotten sessions old, so that no sweep reads them again."""
        for path, signature in self._streams.take_released():
            self._health.clear("source_unreadable", path)
            if signature:
                self._old.add(hash((path, *signature[:2])))

    def look_back(self, since: float) -> None:
        """Have the next sweep read every file that was written since then, however idle it is."""
        self._look_back_to = min(self._look_back_to, since)
        self.sweep_soon()

    async def run(self) -> None:
        while True:
            await self._wake.wait()
            self._wake = anyio.Event()
            hints, self._deferred = self._deferred, {}
            async for path, is_folder in in_slices(hints.items()):
                if not is_folder:
                    self._take_hint(path)
                elif root := self._streams.root_of(f"{path}/"):
                    await self._scan(self._streams.roots[root], path, set(), Folders())
            if self._sweep_wanted:
                await self.sweep()

    async def sweep(self) -> None:
        """Look at every file under every root, as of a moment after this call."""
        asked = time.monotonic()
        async with self._sweeping:
            if self._last_sweep > asked:
                return
            self._sweep_wanted, self._last_sweep = False, time.monotonic()
            cost, still_old, folders = 0.0, set[int](), Folders()
            looked_back_to = self._look_back_to
            for root, agent in list(self._streams.roots.items()):
                cost += await self._scan(agent, root, still_old, folders)
            self._old, self._sweep_cost = still_old, cost
            if not self._sweep_wanted and looked_back_to == self._look_back_to:
                self._look_back_to = math.inf
        self._file_events.follow_busiest(folders)
        if folders.denied:
            message = f"sessions in {folders.denied[0]} go unseen: no permission"
            self._health.report("folder_unreadable", message)
        else:
            self._health.clear("folder_unreadable")
        self._streams.all_found.set()

    async def find_single_files(self) -> None:
        """Look for the file of each agent that keeps only one, which costs next to nothing."""
        for root, agent in list(self._streams.roots.items()):
            if not source_for(agent.layout).many_files:
                await self._scan(agent, root, set(), Folders())

    async def find_subagents(self, sessions: Iterable[Tracked]) -> None:
        """Look for new files of these sessions' subagents, whose events may be yet to come."""
        if self._look_back_to < math.inf:
            await self.sweep()
        folders: dict[str, Agent] = {}
        for tracked in sessions:
            if (stream := tracked.stream) and tracked.session.parent is None:
                root, layout = self._streams.root_of(stream.path), stream.agent.layout
                if root and self._streams.roots[root] is stream.agent and isinstance(layout, Lines):
                    folders[layout.family_folder(stream.path)] = stream.agent
        for folder, agent in folders.items():
            await self._scan(agent, folder, set(), Folders())

    async def look_in(self, agent: Agent, root: str, since: float) -> list[Stream]:
        """Follow the files below any folder that were written since then, and return them."""
        source, found, pause_at = source_for(agent.layout), [], time.monotonic() + SLICE
        for path, status in source.discover(root, Folders()):
            if status.st_mtime >= since or not source.many_files:
                self._consider(agent, path, status)
                found.append(path)
            if time.monotonic() > pause_at:
                await anyio.lowlevel.checkpoint()
                pause_at = time.monotonic() + SLICE
        return [stream for path in found if (stream := self._streams.by_path.get(path))]

    def _take_hint(self, path: str) -> None:
        streams = self._streams.by_path
        if stream := streams.get(path):
            self._follower.read_now(stream)
        elif root := self._streams.root_of(path):
            agent = self._streams.roots[root]
            if (file := source_for(agent.layout).file_behind(root, path)) in streams:
                self._follower.read_now(streams[file])
            elif file:
                with suppress(OSError):
                    self._consider(agent, file, os.stat(file))

    async def _scan(self, agent: Agent, folder: str, old: set[int], folders: Folders) -> float:
        """Consider each file below a folder. Returns the seconds that this held the event loop."""
        cost, started = 0.0, time.monotonic()
        self.note_released()
        for path, status in source_for(agent.layout).discover(folder, folders):
            key = hash((path, status.st_size, status.st_ctime_ns))
            is_known_old = key in self._old and status.st_mtime < self._look_back_to
            if is_known_old or not self._consider(agent, path, status):
                old.add(key)
            if (spent := time.monotonic() - started) > SLICE:
                await anyio.lowlevel.checkpoint()
                cost, started = cost + spent, time.monotonic()
        return cost + time.monotonic() - started

    def _consider(self, agent: Agent, path: str, status: os.stat_result) -> bool:
        """Follow a file if it is live. Returns False if it is old."""
        streams, now = self._streams, clock.now()
        if path in streams.by_path:
            return True
        live_since = min(now.wall - self._engine.sessions.idle_timeout, self._look_back_to)
        if status.st_mtime < live_since and source_for(agent.layout).many_files:
            self._on_old_file()
            return False
        if isinstance(agent.layout, Database):
            streams.read_soon(streams.add(Stream(agent, path, None)))
        elif who := agent.layout.owner(as_text(path), head(path)):
            tracked = self._follower.follow(agent, who, path, now)
            if tracked and tracked.stream:
                streams.read_soon(tracked.stream)
                if tracked.stream.path != path:
                    self._note_other_accounts_quota(tracked, agent, path, now)
        return True

    def _note_other_accounts_quota(
        self, tracked: Tracked, agent: Agent, path: str, now: Now
    ) -> None:
        """Take the quota from a session's second file, if that is under another login."""
        account = self._streams.account_of(agent, path)
        if account != self._streams.account_behind(tracked):
            with suppress(OSError):
                for seen in last_observations(path, agent.reader()):
                    if isinstance(seen, Quota):
                        self._engine.quotas.note(agent.name, account, seen, now)
