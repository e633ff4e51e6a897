"""The checks on runs that only time can trigger: `--stall`, and the warning of a deadline."""

import math
from itertools import islice

from hydrad.budget.limits import STALL
from hydrad.daemon.runs.open_run import OpenRun
from hydrad.daemon.runs.registry import Runs
from hydrad.daemon.sessions.sessions import Sessions
from hydrad.runs import stuck
from hydrad.system.processes import ancestors_of, stat_of
from hydrad.system.times import Now

LONGEST_TICK = 3.0  # after a longer one, the daemon was held up, and the run's hooks with it


class Watchdog:
    def __init__(self, runs: Runs, sessions: Sessions, now: Now) -> None:
        self._runs, self._sessions, self._ticked_at = runs, sessions, now.steady

    def tick(self, now: Now) -> None:
        passed, self._ticked_at = now.steady - self._ticked_at, now.steady
        for opened in list(self._runs):
            run = opened.run
            if run.deadline < math.inf and run.has_unannounced_warning(now):
                self._runs.changed(opened, now)
            if run.allowance.maximum(STALL) is None or run.refuses:
                continue
            if run.progress.waiting.since or self._waits_for_reset(opened, now):
                run.moved(now.steady)
            elif passed > LONGEST_TICK or _is_suspended(opened):
                run.exclude_from_stall(passed, now)
            else:
                stuck.check_stall(run, now)
                if run.refuses:
                    self._runs.changed(opened, now)

    def _waits_for_reset(self, opened: OpenRun, now: Now) -> bool:
        records = map(self._sessions.listed.get, opened.activities)
        return any(record and stuck.waits_for_reset(record, now) for record in records)


def _is_suspended(opened: OpenRun) -> bool:
    """Tell whether a run is stopped, as by Ctrl-Z. `hydrad run` is its supervisor's grandparent."""
    if opened.supervisor:
        pids = {process.pid for process in islice(ancestors_of(opened.supervisor.pid), 2)}
    else:
        pids = {member.client[0] for member in opened.run.members.values() if member.client}
    return any((stat := stat_of(pid)) and stat.state == "T" for pid in pids)
