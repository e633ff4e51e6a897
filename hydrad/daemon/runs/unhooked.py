"""Finding an agent that works for a run without the hooks that would hold it to the limits.

The evidence is a response that no run was charged for, written by a process that belongs to a run
and has sent it no hook. A healthy client never does that, however slowly it starts: it waits for
the answer to its first hook before it calls a model.
"""

import glob
import math
import os
import time
from contextlib import suppress
from typing import NamedTuple

import anyio

from hydrad.agents.interface.reading import Database
from hydrad.daemon.engine import Engine
from hydrad.daemon.reading.reader import Reader
from hydrad.daemon.runs.clients import Clients, SeenClient, hooked_in
from hydrad.daemon.runs.open_run import OpenRun
from hydrad.daemon.sessions.tracked import Tracked
from hydrad.sessions.session import Session
from hydrad.system import clock
from hydrad.system.processes import Process
from hydrad.system.times import Now

LOOK_EVERY = 0.5  # seconds, while a run that needs hooks is open
LARGEST_SHARE = 0.02  # of one core
LONGEST_REST = 2.0  # seconds between two looks, even if that takes a larger share


class Writer(NamedTuple):
    """The process that writes a session."""

    process: Process
    is_certain: bool = True


class Unhooked:
    def __init__(self, engine: Engine, reader: Reader) -> None:
        self._engine, self._runs, self._roster = engine, engine.runs, engine.roster
        self._reader, self._clients = reader, Clients(engine.runs)
        self._noticed_at: dict[str, float] = {}  # when each session's writer was first looked for
        self._undecided: dict[str, float] = {}  # the time of each session's latest response
        self._looking = anyio.Lock()

    async def run(self) -> None:
        """Look at each response that no run was charged for, and now and then at the processes."""
        while True:
            if not self._runs.needing_hooks:
                async with self._looking:
                    self._clients, self._noticed_at, self._undecided = Clients(self._runs), {}, {}
                await self._runs.some_need_hooks.wait()
            started = time.thread_time()
            await self._look()
            await anyio.sleep(min((time.thread_time() - started) / LARGEST_SHARE, LONGEST_REST))
            with anyio.move_on_after(LOOK_EVERY):
                await self._roster.has_uncovered.wait()

    async def settle(self, opened: OpenRun) -> None:
        """Take a last look for a run that is ending, so that no late row escapes it."""
        if opened in self._runs.needing_hooks:
            await self._look(ending=opened)

    async def _look(self, ending: OpenRun | None = None) -> None:
        async with self._looking:
            await self._clients.look(clock.now())
            await self._find_files(ending)
            await self._note_responses()
            for name, at in list(self._undecided.items()):
                tracked = self._engine.directory.get(name)
                if tracked is None or await self._decide(tracked, at, ending):
                    del self._undecided[name]

    async def _find_files(self, ending: OpenRun | None) -> None:
        """Find the files of unhooked clients, where no file event would tell of them in time."""
        unhooked, streams = self._clients.unhooked(), self._engine.streams
        watched = {os.path.realpath(root): root for root in streams.roots} if unhooked else {}
        earliest = {(x.agent, x.root): x for x in sorted(unhooked, key=lambda x: -x.started_at)}
        last_chance = {x.root for x in unhooked if ending and x.run == ending.run.id}
        for (agent, root), client in earliest.items():
            known_as = watched.get(os.path.realpath(root))
            if known_as is None or root in last_chance:
                since = client.started_at - 1  # a file's time is from a coarser clock
                found = await self._reader.discovery.look_in(agent, known_as or root, since)
                for stream in found if root in last_chance else ():
                    await self._reader.follower.catch_up_stream(stream)

    async def _note_responses(self) -> None:
        """Take in the new responses that are in no run, though one was open at the time."""
        if not (responses := self._roster.take_uncovered()):
            return
        now, directory = clock.now(), self._engine.directory
        since = min((x.run.terms.started_at for x in self._runs.needing_hooks), default=math.inf)
        responses = {name: at for name, at in responses.items() if at >= since}
        if new := responses.keys() - self._noticed_at.keys():
            await self._clients.look(now, at_everything=True)  # their writers may be new too
            known = {name: at for name, at in self._noticed_at.items() if name in directory}
            self._noticed_at = known | dict.fromkeys(new, now.wall)
        self._undecided |= responses

    async def _decide(self, tracked: Tracked, at: float, ending: OpenRun | None) -> bool:
        """Stop the run for which a session made its response at that time, if there is one.

        Returns False if that is not certain yet. Any other answer is final, as the processes that
        could explain a response are forgotten with time.
        """
        if self._clients.unhooked():
            await self._reader.follower.catch_up(tracked)  # to know whether its turn is over
        directory = self._engine.directory
        if self._roster.covering(directory.lineage(tracked.session), at):
            return True
        self._clients.note_hooks()
        main = directory.main_of(tracked)
        if main.client and main.client.is_agent:  # from a process file, or a hook outside the run
            writer: Writer | None = Writer(main.client.process)
        else:
            writer = self._infer_writer(tracked, at, ending)
        if writer and writer.is_certain:
            self._stop_run_of(writer.process, main, at, clock.now())
        return writer is None or writer.is_certain

    def _infer_writer(self, tracked: Tracked, at: float, ending: OpenRun | None) -> Writer | None:
        """Return the client that writes a session: it has the file open, or no other can be."""
        stream, session = tracked.stream, tracked.session
        if stream is None or not any(x.agent is stream.agent for x in self._clients.unhooked()):
            return None
        path = os.path.realpath(stream.path)
        possible = [
            x
            for x in self._clients
            if x.agent is stream.agent
            and x.started_at <= at <= x.gone_at
            and path.startswith(f"{os.path.realpath(x.root)}/")
        ]
        for client in () if isinstance(stream.agent.layout, Database) else possible:
            if not client.is_gone and _holds_open(client.process, path):
                return Writer(client.process)
        possible = [x for x in possible if self._may_have_written(x, session)]
        if len({x.run for x in possible}) != 1:
            return None
        client = min(possible, key=lambda x: x.started_at)
        if client.run is None or (session.first_spent_at or math.inf) < client.started_at:
            return None  # an older session may be that of a program which is not known as a client
        # A client outside the run may have come and gone unseen, unless the session has lived on.
        noticed_at = self._noticed_at.get(session.id, math.inf)
        has_lived_on = session.activity.is_under_way or at > noticed_at
        is_ending = ending is not None and ending.run.id == client.run
        return Writer(client.process, has_lived_on or is_ending or all(x.is_gone for x in possible))

    def _may_have_written(self, client: SeenClient, session: Session) -> bool:
        """Tell whether a client could have written a session that no hook or process file names."""
        is_in_folder = session.cwd is None or client.cwd == os.path.realpath(session.cwd)
        if client.has_hooked or not (is_in_folder or client.is_server):
            return False
        # One that names its sessions would name this one, unless it has just left it for another.
        return not (session.activity.is_under_way and self._reader.liveness.knows(client.process))

    def _stop_run_of(self, writer: Process, main: Tracked, at: float, now: Now) -> None:
        """Stop the run that a process belongs to, unless it has hooks, and charge its session."""
        seen = self._clients.get(writer)
        opened = self._runs.get(seen.run) if seen else self._clients.run_of(writer)
        if opened is None or writer in hooked_in(opened):
            return
        since = max(opened.run.terms.started_at, writer.started_at(now.wall))
        if at >= since:
            # Stopped first: a limit as the reason would say that the agent is being held to it.
            self._engine.audit.stop_for_sign(opened, main, "hooks", now)
            self._roster.join(main, opened, since, now)
            self._engine.sessions.reconsider_family(main, now)
            self._engine.process(now)


def _holds_open(process: Process, path: str) -> bool:
    for descriptor in glob.iglob(f"/proc/{process.pid}/fd/*"):
        with suppress(OSError):
            if os.readlink(descriptor) == path:
                return True
    return False
