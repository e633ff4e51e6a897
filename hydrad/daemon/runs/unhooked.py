"""Finding an agent that carries a run's id, but works without the hooks that hold it to the run.

`hydrad run` looks after its own process tree. This is for the runs that an orchestrator starts.
"""

import os
from contextlib import suppress
from weakref import WeakKeyDictionary

from hydrad.agents import AGENTS
from hydrad.agents.processes import is_client
from hydrad.agents.services import is_from_service
from hydrad.daemon.runs.open_run import OpenRun
from hydrad.daemon.runs.registry import Runs
from hydrad.daemon.sessions.tracked import Tracked
from hydrad.protocol.requests import Refused
from hydrad.system.processes import Process, descendants_of, environment_of
from hydrad.system.times import Now, to_seconds


class Unhooked:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        # For each session, the time of its latest response when its process was last searched for.
        self._searched_at: WeakKeyDictionary[Tracked, float] = WeakKeyDictionary()

    def run_escaped_by(self, tracked: Tracked, now: Now) -> OpenRun | None:
        """Return the run whose id this session's agent carries, if it has worked before any hook.

        A healthy agent never has: under a budget it waits for the answer to its first hook.
        """
        session, runs = tracked.session, self._runs
        if not (runs.unsupervised and session.steps) or session.parent:
            return None
        if (own := runs.get(session.run)) and _has_hooked(own, tracked):
            return None
        responded_at = to_seconds(session.updated_at) or 0
        known = tracked.client.process if tracked.client and tracked.client.is_agent else None
        for process in [known] if known else self._suspects(tracked, responded_at):
            opened = self._run_of(process)
            if (
                opened
                and opened in runs.unsupervised
                and responded_at > max(opened.run.terms.started_at, process.started_at(now.wall))
                and not _has_hooked(opened, tracked)
                # One that has just switched to this session is about to say so.
                and all(member.client != process for member in opened.run.members.values())
                and (known or _writes(process, tracked, opened, now))
            ):
                return opened
        return None

    def _run_of(self, process: Process) -> OpenRun | None:
        with suppress(Refused):  # two runs have that name
            given = environment_of(process.pid).get("HYDRAD_RUN", "")
            if not is_from_service(given, process.pid):
                return self._runs.get(self._runs.id_of(given))
        return None

    def _suspects(self, tracked: Tracked, responded_at: float) -> list[Process]:
        """Return the clients that the runs' starters have started.

        Slow, so once for each new run.
        """
        runs = self._runs.unsupervised
        oldest, newest = (x.run.terms.started_at for x in (next(iter(runs)), next(reversed(runs))))
        if responded_at <= oldest or self._searched_at.get(tracked, 0) >= newest:
            return []
        self._searched_at[tracked] = responded_at
        starters = {opened.starter.pid for opened in runs if opened.starter}
        agent = AGENTS[tracked.session.agent]
        return [found for found in descendants_of(*starters) if is_client(agent, found.pid)]


def _has_hooked(opened: OpenRun, tracked: Tracked) -> bool:
    member = opened.run.members.get(tracked.session.id)
    return member is not None and member.hooked_at > 0


def _writes(process: Process, tracked: Tracked, opened: OpenRun, now: Now) -> bool:
    """Tell whether a process writes a session's file.

    Some clients keep their file open. For the others, a new session in their folder has to do.
    """
    session, proc = tracked.session, f"/proc/{process.pid}"
    is_new = (session.first_spent_at or 0) > process.started_at(now.wall)
    with suppress(OSError):
        if is_new and not opened.run.summary.hooked and os.readlink(f"{proc}/cwd") == session.cwd:
            return True
        if tracked.stream and len(tracked.stream.sessions) == 1:
            files = (os.path.realpath(f"{proc}/fd/{fd}") for fd in os.listdir(f"{proc}/fd"))
            return os.path.realpath(tracked.stream.path) in files
    return False
