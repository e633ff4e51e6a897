"""Finding an agent in a run's process tree that has no hooks, or whose hooks charge another run."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from hydrad.agents.interface.agent import Agent
from hydrad.agents.interface.launching import LAUNCHED, Origin
from hydrad.client import Client
from hydrad.errors import CannotGovern, HydradError
from hydrad.hook import is_budgeted
from hydrad.supervisor import programs, services
from hydrad.supervisor.host import LocalHost
from hydrad.supervisor.link import Link
from hydrad.supervisor.plan import Plan
from hydrad.system.processes import ancestors_of, arguments_of, environment_of, stat_of

LOOK_EVERY = 0.1
ASK_TIMEOUT = 0.5  # a daemon that is slower is asked again at the next look
_REFUSAL = "refusal"


def tell_of_refusal(run_folder: Path, why: str) -> None:
    """For a shim. A script may well ignore its exit status."""
    with suppress(OSError):
        (run_folder / _REFUSAL).write_bytes(os.fsencode(why))


def raise_refusal(run_folder: Path) -> None:
    with suppress(OSError):
        if why := (run_folder / _REFUSAL).read_bytes():
            raise CannotGovern(os.fsdecode(why))


class Strays:
    """Looks among the descendants of this process, which adopts orphans."""

    def __init__(
        self, plan: Plan, link: Link, host_for: Callable[[Agent, dict[str, str]], LocalHost]
    ) -> None:
        self._plan, self._link, self._host_for = plan, link, host_for
        self._parents: dict[str, str | None] = {}  # of the runs that agents were found in
        self._is_ours = {os.getpid(): True}  # no process leaves the tree, or enters it later
        self._passed: set[int] = set()

    def look(self) -> None:
        """Raises CannotGovern."""
        alive = {int(name) for name in os.listdir("/proc") if name.isdecimal()}
        self._is_ours = {pid: self._descends(pid) for pid in alive}
        self._passed &= alive
        for pid in sorted(alive - self._passed):
            if self._is_ours[pid] and (found := programs.agent_running(arguments_of(pid))):
                if services.is_outside(pid):
                    self._passed.add(pid)
                else:
                    self._check(pid, *found)

    def _descends(self, pid: int) -> bool:
        if pid not in self._is_ours:
            stat = stat_of(pid)
            if stat and stat.parent and not self._descends(stat.parent):
                stat = stat_of(pid)  # its parent may have just died, and left it to us
            self._is_ours[pid] = bool(stat and stat.parent and self._descends(stat.parent))
        return self._is_ours[pid]

    def _check(self, pid: int, agent: Agent, argv: Sequence[str]) -> None:
        launcher, env = programs.LAUNCHERS[agent], environment_of(pid)
        host, origin = self._host_for(agent, env), _origin(pid, agent, env)
        try:
            host.work_in(os.readlink(f"/proc/{pid}/cwd"))
            file = os.path.join(host.cwd, argv[0]) if "/" in argv[0] else f"/proc/{pid}/exe"
            argv = [os.path.realpath(file), *argv[1:]]
        except FileNotFoundError:
            return
        except PermissionError:  # another user's, as under sudo, which has none of our variables
            pass
        try:
            works = launcher.does_work(argv)
            if works and not launcher.is_governed(argv, self._plan.needs, host, origin):
                name = launcher.programs[0]
                raise CannotGovern(
                    f"it was started without hydrad's hooks; call it as `{name}`, "
                    "with the PATH and the variables that the run was given "
                    "(a login shell may set its own PATH)"
                )
            if works and not self._is_charged_to_us(env):
                return
        except CannotGovern as error:
            # One that is exiting shows no environment; a fork may by now be another program.
            if programs.agent_running(arguments_of(pid)):
                raise CannotGovern(f"{agent.title} (process {pid}): {error}") from None
        self._passed.add(pid)

    def _is_charged_to_us(self, env: dict[str, str]) -> bool:
        """Raises CannotGovern if not. False while its daemon cannot say, and so runs no tool."""
        theirs = env.get("HYDRAD_RUN") or self._link.run  # a client's own helper may have none
        if self._climb(theirs) not in (self._link.run, None):
            with suppress(HydradError):
                daemon = Client(env.get("HYDRAD_SOCKET") or self._link.path, timeout=ASK_TIMEOUT)
                runs = daemon.request("run.list")["runs"]
                self._parents |= {
                    x["name"]: x["run"] for x in runs if x["name"]
                }  # as in HYDRAD_RUN
                self._parents |= {x["run"]: x["parent"] for x in runs}
        if (top := self._climb(theirs)) is None:
            raise CannotGovern(
                f"it is in {theirs}, which is no part of this run; "
                "leave it the HYDRAD_ variables that the run was given"
            )
        return top == self._link.run

    def _climb(self, run: str | None) -> str | None:
        """Up its ancestors to our run, or to one that is not known. None if ours is not above."""
        parents = dict(self._parents)  # each is used once, so that no answer can make this loop
        while run in parents and run != self._link.run:
            run = parents.pop(run)
        return run if is_budgeted(run or "") else None  # ours is, and so is each one inside it


def _origin(pid: int, agent: Agent, env: dict[str, str]) -> Origin:
    """A client may be a wrapper around itself, or start itself again."""

    def is_the_agent(pid: int) -> bool:
        return (found := programs.agent_running(arguments_of(pid))) is not None and found[
            0
        ] is agent

    ours = os.getpid()
    above = [process.pid for process in ancestors_of(pid)]
    above = above[: above.index(ours) + 1] if ours in above else []
    nearest = [pid, *above][: len(list(takewhile(is_the_agent, above))) + 2]
    if env.get(LAUNCHED) in [f"{agent.name} {each}" for each in nearest]:
        return Origin.LAUNCHED
    return Origin.DESCENDED if any(map(is_the_agent, above)) else Origin.ELSEWHERE
