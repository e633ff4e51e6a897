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
from hydrad.daemon.runs.clients import Clients, hooked_in
from hydrad.daemon.runs.open_run import OpenRun
from hydrad.daemon.sessions.tracked import Tracked
from hydrad.system import clock
from hydrad.system.processes import Process
from hydrad.system.times import Now

LOOK_EVERY = 0.5  # seconds, while a run that needs hooks is open
LARGEST_SHARE = 0.02  # of one core
LONGEST_REST = 2.0  # seconds between two looks, even if that takes a larger share


class Uncharged(NamedTuple):
    """A session's responses that no run was charged for."""

    noticed_at: float  # when the processes were first searched for its writer
    latest: float


class Unhooked:
    def __init__(self, engine: Engine, reader: Reader) -> None:
        self._engine, self._runs, self._roster = engine, engine.runs, engine.roster
        self._reader, self._clients = reader, Clients(engine.runs)
        self._uncharged: dict[str, Uncharged] = {}  # by session
        self._looking = anyio.Lock()

    async def run(self) -> None:
        """Look at each response that no run was charged for, and now and then at the processes."""
        while True:
            if not self._runs.needing_hooks:
                async with self._looking:
                    self._clients, self._uncharged = Clients(self._runs), {}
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
            with_news = await self._note_responses()
            for name in list(self._uncharged) if self._clients.unhooked() else with_news:
                tracked = self._engine.directory.get(name)
                if tracked is None or await self._judge(tracked, self._uncharged[name], ending):
                    del self._uncharged[name]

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

    async def _note_responses(self) -> list[str]:
        """Take in the new responses that are in no run, and return their sessions."""
        if not (responses := self._roster.take_uncovered()):
            return []
        now, directory = clock.now(), self._engine.directory
        since = min((x.run.terms.started_at for x in self._runs.needing_hooks), default=math.inf)
        responses = {name: at for name, at in responses.items() if at >= since}
        if responses.keys() - self._uncharged.keys():  # a new session's writer may be new too
            await self._clients.look(now, at_everything=True)
            self._uncharged = {name: x for name, x in self._uncharged.items() if name in directory}
        for name, at in responses.items():
            known = self._uncharged.get(name, Uncharged(now.wall, at))
            self._uncharged[name] = known._replace(latest=max(known.latest, at))
        return list(responses)

    async def _judge(self, tracked: Tracked, uncharged: Uncharged, ending: OpenRun | None) -> bool:
        """Stop the run that a session works for, if any. Returns True if a run has paid by now."""
        if self._clients.unhooked():
            await self._reader.follower.catch_up(tracked)  # to know whether its turn is over
        directory, now = self._engine.directory, clock.now()
        if self._roster.covering(directory.lineage(tracked.session), uncharged.latest):
            return True
        self._clients.note_hooks()
        main = [tracked, *directory.ancestors(tracked.session)][-1]
        if main.client and main.client.is_agent:  # from a process file, or a hook outside the run
            writer: Process | None = main.client.process
        else:
            writer = self._infer_writer(tracked, uncharged, ending)
        if writer:
            self._stop_run_of(writer, main, uncharged, now)
        return False

    def _infer_writer(
        self, tracked: Tracked, uncharged: Uncharged, ending: OpenRun | None
    ) -> Process | None:
        """Return the client that writes a session: it has the file open, or no other can be."""
        stream, session = tracked.stream, tracked.session
        if stream is None or not any(x.agent is stream.agent for x in self._clients.unhooked()):
            return None
        path = os.path.realpath(stream.path)
        possible = [
            x
            for x in self._clients
            if x.agent is stream.agent
            and x.started_at <= uncharged.latest <= x.gone_at
            and path.startswith(f"{os.path.realpath(x.root)}/")
        ]
        for client in () if isinstance(stream.agent.layout, Database) else possible:
            if not client.is_gone and _holds_open(client.process, path):
                return client.process
        possible = [
            x
            for x in possible
            if (x.is_server or session.cwd is None or x.cwd == os.path.realpath(session.cwd))
            # The sessions of these are known by their hooks, or by their process files.
            and not (x.has_hooked or self._reader.liveness.knows(x.process))
        ]
        if len({x.run for x in possible}) != 1:
            return None
        client = min(possible, key=lambda x: x.started_at)
        if (session.first_spent_at or math.inf) < client.started_at:
            return None  # an older session may be that of a program which is not known as a client
        # A client outside the run may have come and gone unseen, unless the session has lived on.
        has_lived_on = session.activity.is_under_way or uncharged.latest > uncharged.noticed_at
        is_last_chance = all(x.is_gone for x in possible) or (
            ending and ending.run.id == client.run
        )
        return client.process if has_lived_on or is_last_chance else None

    def _stop_run_of(self, writer: Process, main: Tracked, uncharged: Uncharged, now: Now) -> None:
        """Stop the run that a process belongs to, unless it has hooks, and charge its session."""
        seen = self._clients.get(writer)
        opened = self._runs.get(seen.run) if seen else self._clients.run_of(writer)
        if opened is None or writer in hooked_in(opened):
            return
        since = max(opened.run.terms.started_at, writer.started_at(now.wall))
        if uncharged.latest >= since:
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
