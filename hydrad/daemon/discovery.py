"""Finding the files that are live, from file events and from sweeps of the roots."""

import os
import time
from collections.abc import Callable
from contextlib import suppress

import anyio
import anyio.lowlevel

from hydrad.agents.interface import Agent
from hydrad.agents.reading import Database, Lines
from hydrad.daemon.follower import Follower
from hydrad.daemon.sessions import Sessions
from hydrad.daemon.slices import in_slices
from hydrad.daemon.tracked import Stream, Tracked
from hydrad.sources import source_for
from hydrad.sources.hints import Hints
from hydrad.sources.scan import Folders
from hydrad.system import clock
from hydrad.system.clock import SLICE
from hydrad.system.files import as_text, head
from hydrad.system.health import Health

SWEEP_SHARE = 1 / 4000  # of one core
SWEEP_EVERY = 2.0, 120.0  # seconds, at least and at most


class Discovery:
    def __init__(self, sessions: Sessions, follower: Follower, health: Health) -> None:
        self.roots: dict[str, Agent] = {}
        self.swept = anyio.Event()
        self.on_swept: Callable[[Folders], None] = lambda folders: None
        self._sessions, self._follower, self._health = sessions, follower, health
        self._old: set[int] = set()  # files judged old; a stepped clock must not revive them
        self._deferred: Hints = {}
        self._last_sweep = self._sweep_cost = 0.0
        self._sweep_wanted = False  # until the watches are set
        self._wake = anyio.Event()
        self._sweeping = anyio.Lock()
        follower.on_released = self._note_old

    def hint(self, hints: Hints) -> None:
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

    def sweep_if_due(self, hinted: bool) -> None:
        least, most = SWEEP_EVERY
        pause = self._sweep_cost / SWEEP_SHARE if hinted else self._sweep_cost * 20
        if time.monotonic() - self._last_sweep >= min(max(pause, least if hinted else 0), most):
            self.sweep_soon()

    async def run(self) -> None:
        while True:
            await self._wake.wait()
            self._wake = anyio.Event()
            hints, self._deferred = self._deferred, {}
            async for path, is_folder in in_slices(hints.items()):
                if not is_folder:
                    self._take_hint(path)
                elif root := self._root_of(f"{path}/"):
                    await self._scan(self.roots[root], path, set(), Folders())
            if self._sweep_wanted:
                await self.sweep()

    async def sweep(self) -> None:
        """Every file under every root, as of a moment after this call."""
        asked = time.monotonic()
        async with self._sweeping:
            if self._last_sweep > asked:
                return
            self._sweep_wanted, self._last_sweep = False, time.monotonic()
            cost, still_there, folders = 0.0, set[int](), Folders()
            for root, agent in list(self.roots.items()):
                cost += await self._scan(agent, root, still_there, folders)
            self._old, self._sweep_cost = still_there, cost
        self.on_swept(folders)
        if folders.denied:
            message = f"sessions in {folders.denied[0]} go unseen: no permission"
            self._health.report("folder_unreadable", message)
        else:
            self._health.clear("folder_unreadable")
        self.swept.set()

    async def find_single_files(self) -> None:
        """Where an agent keeps only one, looking for it costs next to nothing."""
        for root, agent in list(self.roots.items()):
            if not source_for(agent.layout).many_files:
                await self._scan(agent, root, set(), Folders())

    async def find_subagents(self, tracked: Tracked) -> None:
        if (stream := tracked.stream) and tracked.session.parent is None:
            root, layout = self._root_of(stream.path), stream.agent.layout
            if root and self.roots[root] is stream.agent and isinstance(layout, Lines):
                await self._scan(stream.agent, layout.family_folder(stream.path), set(), Folders())

    def _take_hint(self, path: str) -> None:
        streams = self._follower.streams
        if stream := streams.get(path):
            self._follower.read_now(stream)
        elif root := self._root_of(path):
            agent = self.roots[root]
            if (file := source_for(agent.layout).file_behind(root, path)) in streams:
                self._follower.read_now(streams[file])
            elif file:
                with suppress(OSError):
                    self._consider(agent, file, os.stat(file))

    async def _scan(self, agent: Agent, folder: str, old: set[int], folders: Folders) -> float:
        """Returns the seconds that it held the event loop."""
        cost, started = 0.0, time.monotonic()
        for path, status in source_for(agent.layout).discover(folder, folders):
            key = hash((path, status.st_size, status.st_ctime_ns))
            if key in self._old or not self._consider(agent, path, status):
                old.add(key)
            if (spent := time.monotonic() - started) > SLICE:
                await anyio.lowlevel.checkpoint()
                cost, started = cost + spent, time.monotonic()
        return cost + time.monotonic() - started

    def _consider(self, agent: Agent, path: str, status: os.stat_result) -> bool:
        """False if the file is old."""
        follower, now = self._follower, clock.now()
        if path in follower.streams:
            return True
        is_old = now.wall - status.st_mtime > self._sessions.idle_timeout
        if is_old and source_for(agent.layout).many_files:
            return False
        if isinstance(agent.layout, Database):
            follower.read_soon(follower.open(agent, path, None))
        elif who := agent.layout.owner(as_text(path), head(path)):
            tracked = follower.follow(agent, who, path, now)
            if tracked and tracked.stream:
                follower.read_soon(tracked.stream)
        return True

    def _note_old(self, stream: Stream) -> None:
        if stream.read_to_end:
            self._old.add(hash((stream.path, *stream.read_to_end[:2])))

    def _root_of(self, path: str) -> str | None:
        inside = (root for root in self.roots if path.startswith(f"{root}/"))
        return max(inside, key=len, default=None)
