"""The agents' clients that are running on this machine, and the run that each belongs to."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile

from hydrad.agents.interface.agent import Agent
from hydrad.agents.recognition import LAUNCHERS, Candidate, candidate_in, is_in_package
from hydrad.agents.services import OUTSIDE, is_from_service, service_running
from hydrad.daemon.runs.open_run import OpenRun
from hydrad.daemon.runs.registry import Runs
from hydrad.daemon.slices import in_slices
from hydrad.hook import is_budgeted
from hydrad.protocol.requests import Refused
from hydrad.system.process_scan import ProcessScan
from hydrad.system.processes import (
    Process,
    ancestors_of,
    arguments_of,
    environment_of,
    process_of,
    stat_of,
)
from hydrad.system.times import Now

REMEMBERED_FOR = 120.0  # seconds after a client's exit, as its last rows may be read late
SMALLEST_BINARY = 20 << 20  # bytes; each client's is several times that


@dataclass(slots=True, eq=False)
class SeenClient:
    agent: Agent
    process: Process
    parent: int
    binary: str | None
    started_at: float
    run: str | None  # None if it is in no run that needs hooks
    root: str  # the folder that its environment sends its sessions to
    cwd: str | None
    is_server: bool  # it may work in any folder, and not only in `cwd`
    gone_at: float = math.inf
    has_hooked: bool = False  # it has sent its run a hook, or has started the client that has

    @property
    def is_gone(self) -> bool:
        return self.gone_at < math.inf


class Clients:
    def __init__(self, runs: Runs) -> None:
        self._runs, self._scan = runs, ProcessScan()
        self._seen: dict[Process, SeenClient] = {}

    def __iter__(self) -> Iterator[SeenClient]:
        return iter(self._seen.values())

    def get(self, process: Process) -> SeenClient | None:
        return self._seen.get(process)

    def unhooked(self) -> list[SeenClient]:
        """Return the clients of open runs that have sent no hook. Most are only starting."""
        return [x for x in self if self._runs.get(x.run) and not x.has_hooked]

    async def look(self, now: Now, at_everything: bool = False) -> None:
        """Bring the list up to date with the machine's processes, and with the runs' hooks."""
        pids = self._scan.everything(now.steady) if at_everything else self._scan.due(now.steady)
        async for pid in in_slices(pids):
            if (found := candidate_in(pid)) and (stat := stat_of(pid)):
                known = self._seen.get(stat.process)
                if known is None or known.agent is not found.agent:
                    self._add(found, stat.process, stat.parent, now)
        for client in list(self):
            self._follow(client, now)
        self.note_hooks()

    def note_hooks(self) -> None:
        """Mark the clients that have sent a hook, and the copies of them that started those."""
        for opened in {self._runs.get(client.run) for client in self.unhooked()}:
            for process in hooked_in(opened) if opened else ():
                client = self._seen.get(process)
                while client and not client.has_hooked:
                    client.has_hooked = True
                    parent = process_of(client.parent)
                    above = self._seen.get(parent) if parent else None
                    client = above if above and above.agent is client.agent else None

    def run_of(self, process: Process) -> OpenRun | None:
        """Return the run that a process belongs to, if that needs hooks.

        That is the one whose id it carries, or else the one in whose process tree it is. A client's
        shared service works for others too, so its jobs belong to neither.
        """
        environ = environment_of(process.pid)
        named = environ.get("HYDRAD_RUN", "")
        if OUTSIDE in environ or (named and is_from_service(named, process.pid)):
            return None
        with suppress(Refused):  # two runs have that name
            named = self._runs.id_of(named)
        opened = self._runs.get(named)
        if opened not in self._runs.needing_hooks and not is_budgeted(named):
            opened = self._run_around(process)
        return opened if opened in self._runs.needing_hooks else None

    def _run_around(self, process: Process) -> OpenRun | None:
        """Return the run in whose process tree a process is, with no shared service between."""
        run = self._runs.around(process.pid)
        if (opened := self._runs.get(run.id if run else None)) is None:
            return None
        between = takewhile(lambda x: x != opened.supervisor, ancestors_of(process.pid))
        has_service = any(service_running(arguments_of(x.pid)) for x in (process, *between))
        return None if has_service else opened

    def _follow(self, client: SeenClient, now: Now) -> None:
        """Notice that a client has exited, changed its folder, or become another program."""
        if client.is_gone:
            if now.wall - client.gone_at > REMEMBERED_FOR:
                del self._seen[client.process]
        elif client.process.is_gone():
            client.gone_at = now.wall
        elif _link(client.process, "exe") not in (client.binary, None):
            del self._seen[client.process]  # it was only a client's fork, about to run a tool
        else:
            client.cwd = _link(client.process, "cwd") or client.cwd

    def _add(self, found: Candidate, process: Process, parent: int, now: Now) -> None:
        opened = self.run_of(process)
        if opened and not _is_evidently_a_client(found):
            return
        agent, environ, cwd = found.agent, environment_of(process.pid), _link(process, "cwd")
        self._seen[process] = SeenClient(
            agent,
            process,
            parent,
            _link(process, "exe"),
            process.started_at(now.wall),
            opened.run.id if opened else None,
            os.path.normpath(os.path.join(cwd or "/", agent.root_for(environ))),
            cwd,
            is_server=LAUNCHERS[agent].is_server(found.argv),
        )


def hooked_in(opened: OpenRun) -> set[Process]:
    """Return the processes that have sent a run a hook."""
    return {Process(*x.client) for x in opened.run.members.values() if x.client}


def _link(process: Process, name: str) -> str | None:
    """Return where one of a process's links in /proc leads. An upgrade may delete its binary."""
    with suppress(OSError):
        return os.readlink(f"/proc/{process.pid}/{name}").removesuffix(" (deleted)")
    return None


def _is_evidently_a_client(found: Candidate) -> bool:
    """Tell a client from a program that shares its name, without running either."""
    with suppress(OSError):
        if not found.is_script and os.path.getsize(found.file) >= SMALLEST_BINARY:
            return True
    return found.is_renamed or is_in_package(found.agent, found.file)
