"""Finding strays: clients in a run's process tree that the run cannot hold to its limits.

A stray has a task and no hooks, or its hooks charge another run. Any other client is left alone: if
it calls a model without hooks, the daemon sees that in its transcript.
"""

import os
import time
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from hydrad.agents.interface.agent import Agent
from hydrad.agents.interface.launching import LAUNCHED
from hydrad.agents.recognition import (
    LAUNCHERS,
    Candidate,
    candidate_in,
    is_client,
    is_in_package,
    runs,
)
from hydrad.client import Client
from hydrad.errors import CannotGovern, HydradError
from hydrad.hook import is_budgeted
from hydrad.supervisor import services
from hydrad.supervisor.host import HostFor, LocalHost
from hydrad.supervisor.link import Link
from hydrad.supervisor.plan import Plan
from hydrad.system.process_scan import ProcessScan
from hydrad.system.processes import ancestors_of, environment_of, stat_of

LOOK_EVERY = 0.2  # seconds; a client may hide its arguments soon after it has started
ASK_TIMEOUT = 0.5  # a daemon that is slower is asked again at a later look
_REFUSAL = "refusal"
_NO_HOOKS = (
    "it was started without hydrad's hooks; call it as `{name}`, with the PATH and the variables "
    "that the run was given (a login shell may set its own PATH)"
)


def tell_of_refusal(run_folder: Path, why: str) -> None:
    """Leave a shim's refusal for the keeper, since a script may ignore the shim's exit status."""
    with suppress(OSError):
        (run_folder / _REFUSAL).write_bytes(os.fsencode(why))


def raise_refusal(run_folder: Path) -> None:
    """Raise CannotGovern if a shim has left a refusal."""
    with suppress(OSError):
        if why := (run_folder / _REFUSAL).read_bytes():
            raise CannotGovern(os.fsdecode(why))


class Strays:
    """Looks among the descendants of this process, which adopts orphans."""

    def __init__(self, plan: Plan, link: Link, host_for: HostFor) -> None:
        self._plan, self._link, self._host_for = plan, link, host_for
        self._parents: dict[str, str | None] = {}  # of the runs that agents were found in
        self._scan = ProcessScan()
        self._passed: dict[int, Candidate] = {}  # a process may yet become another program

    def look(self) -> None:
        """Check the processes that are due. Raises CannotGovern."""
        is_ours = {os.getpid(): True}
        for pid in self._scan.due(time.monotonic()):
            if not _descends(pid, is_ours):
                self._scan.ignore(pid)  # no process enters the tree later
                continue
            found = candidate_in(pid)
            if found and found != self._passed.get(pid) and self._check(pid, found):
                self._passed = {x: y for x, y in self._passed.items() if stat_of(x)}
                self._passed[pid] = found

    def _check(self, pid: int, found: Candidate) -> bool:
        """Return whether a process needs no other look. Raises CannotGovern."""
        agent, env = found.agent, environment_of(pid)
        launcher, host = LAUNCHERS[agent], self._host_for(agent, env)
        argv = [found.file, *found.argv[1:]]
        if services.is_outside(pid) or not launcher.does_work(argv):
            return True
        with suppress(OSError):  # it has exited, or is another user's
            host.work_in(os.readlink(f"/proc/{pid}/cwd"))
        is_launched = _is_launched(pid, agent, env)
        try:
            if launcher.has_task(argv):
                if not (is_launched or _is_real(found, host)):
                    return True
                if not launcher.is_governed(argv, self._plan.needs, host, is_launched):
                    raise CannotGovern(_NO_HOOKS.format(name=launcher.programs[0]))
            return self._is_charged_to_us(env)
        except CannotGovern as error:
            # One that is exiting shows no environment; a fork may by now be another program.
            if _is_real(found, host) and runs(pid, agent):
                raise CannotGovern(f"{agent.title} (process {pid}): {error}") from None
            return True

    def _is_charged_to_us(self, env: dict[str, str]) -> bool:
        """Return True if a client's hooks charge this run. Raises CannotGovern if they do not.

        Returns False while its daemon does not answer. The client can run no tool until it does.
        """
        theirs = env.get("HYDRAD_RUN") or self._link.run  # a client's own helper may have none
        if self._climb(theirs) not in (self._link.run, None):
            with suppress(HydradError):
                daemon = Client(env.get("HYDRAD_SOCKET") or self._link.path, timeout=ASK_TIMEOUT)
                runs = daemon.request("run.list")["runs"]
                # HYDRAD_RUN may have a run's name, so each name leads to its run.
                self._parents |= {x["name"]: x["run"] for x in runs if x["name"]}
                self._parents |= {x["run"]: x["parent"] for x in runs}
        if (top := self._climb(theirs)) is None:
            raise CannotGovern(
                f"it is in {theirs}, which is no part of this run; "
                "leave it the HYDRAD_ variables that the run was given"
            )
        return top == self._link.run

    def _climb(self, run: str | None) -> str | None:
        """Follow a run's parents up to our run, or to one whose parent is not known yet.

        Returns None if our run cannot be above it.
        """
        parents = dict(self._parents)  # each is used once, so that no answer can make this loop
        while run in parents and run != self._link.run:
            run = parents.pop(run)
        return run if is_budgeted(run or "") else None  # ours is, and so is each one inside it


def _descends(pid: int, known: dict[int, bool]) -> bool:
    """Tell whether a process is in our tree. `known` has the answers so far, and gains more."""
    if pid not in known:
        stat = stat_of(pid)
        if stat and stat.parent and not _descends(stat.parent, known):
            stat = stat_of(pid)  # its parent may have just died, and left it to us
        known[pid] = bool(stat and stat.parent and _descends(stat.parent, known))
    return known[pid]


def _is_real(found: Candidate, host: LocalHost) -> bool:
    """Tell whether a running program is the client whose name it has. No script is run again."""
    if found.is_script:
        return is_in_package(found.agent, found.file)
    return is_client(found.agent, found.file, host.prints)


def _is_launched(pid: int, agent: Agent, env: dict[str, str]) -> bool:
    """Tell whether hydrad started a client, which may be a wrapper around itself or restart."""
    ours = os.getpid()
    above = [process.pid for process in ancestors_of(pid)]
    above = above[: above.index(ours) + 1] if ours in above else []
    copies = list(takewhile(lambda each: runs(each, agent), above))
    nearest = [pid, *above][: len(copies) + 2]
    return env.get(LAUNCHED) in [f"{agent.name} {each}" for each in nearest]
