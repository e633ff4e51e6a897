"""Pausing the runs that have `--max-wait`, and waking them when their wait is over.

Only a run whose command is an agent pauses. A script goes on running, and waits for its runs.
"""

import math
from collections.abc import Sequence

from hydrad.budget.limits import QUOTA
from hydrad.daemon.budgets.budgets import Budgets
from hydrad.daemon.runs.open_run import OpenRun
from hydrad.daemon.runs.registry import Runs
from hydrad.daemon.sessions.sessions import News
from hydrad.runs.phases import Pause, Phase
from hydrad.runs.run import Run
from hydrad.runs.waiting import pause_after
from hydrad.system.times import Now, to_seconds, to_text

WAKE_EVERY = 1.0  # seconds between two runs, so that agents do not all start at a reset


class Pauses:
    def __init__(self, runs: Runs, budgets: Budgets) -> None:
        self._runs, self._budgets = runs, budgets
        self._woke_at = -math.inf

    def try_pause(
        self,
        runs: Sequence[Run],
        pause: Pause,
        now: Now,
        budget: tuple[str, str | None] | None = None,
    ) -> bool:
        """Pause the first of these runs that can be paused. Returns False if it cannot wait.

        `budget` is the name of the standing budget that it waits for, and that budget's session.
        """
        run = next((run for run in runs if run.terms.can_pause), None)
        if run is None or (opened := self._runs.get(run.id)) is None:
            return False
        if run.state.phase in (Phase.PAUSED, Phase.STOPPING):
            return True  # its agents are refused already
        if pause.until > now.wall + run.time_left_to_wait(now):
            if pause.reason in ("quota", "budget"):  # a session shows a usage limit's own reset
                run.summary.note_reset(to_text(pause.until))
            return False
        run.pause(pause, now, budget)
        self._runs.changed(opened, now)
        return True

    def check_attempt(self, opened: OpenRun, has_succeeded: bool, now: Now) -> None:
        """Decide what follows when a run's agent has exited.

        An API error that will pass pauses the run. A pause is called off if the agent has finished
        its task with no hook refusing it.
        """
        run, waiting = opened.run, opened.run.progress.waiting
        if pause := self._pause_for_error(run, now):
            if self.try_pause([run], pause, now):
                waiting.note_failure()
        elif run.state.pause and has_succeeded and not (waiting.has_refused or run.summary.error):
            self._wake(opened, now)  # the response that reached the limit was the task's last

    def check_sessions(self, news: News, now: Now) -> None:
        """Pause each run whose client has begun to wait for a reset by itself, or else stop it."""
        for tracked, record in news.records:
            session, opened = tracked.session, self._runs.get(tracked.session.run)
            if not (record and opened and session.activity.waits_by_itself):
                continue
            run = opened.run
            if not (run.terms.can_pause and run.progress.main == session.id and not run.refuses):
                continue
            pause = self._pause_for_error(run, now)
            if pause and not self.try_pause([run], pause, now):
                run.stop("limited")
                self._runs.changed(opened, now)

    def check_extended(self, extended: Run, now: Now) -> None:
        """End the pauses for quota in a run whose limit on it has been raised far enough."""
        if extended.allowance.used(QUOTA) >= (extended.allowance.maximum(QUOTA) or 0):
            return
        for opened in self._runs:
            pause = opened.run.state.pause
            if pause and pause.reason == "quota" and any(x is extended for x in opened.run.chain):
                opened.run.end_pause_by(now.wall)
                self._runs.changed(opened, now)

    def tick(self, now: Now) -> None:
        """Wake one run whose wait is over, and keep each run's count of the time it has waited."""
        paused = [opened for opened in self._runs if opened.run.state.pause]
        due = next((x for x in paused if x.is_resting and self._is_due(x.run, now)), None)
        if due and now.steady - self._woke_at >= WAKE_EVERY:
            self._woke_at = now.steady
            self._wake(due, now)
        waiting = {run.id for x in paused if x.run.state.pause for run in x.run.chain}
        for opened in list(self._runs):
            if opened.run.progress.waiting.set_waiting(opened.run.id in waiting, now.wall):
                self._runs.changed(opened, now)

    def _is_due(self, run: Run, now: Now) -> bool:
        """Tell whether a pause is over: its time has come, or its budget allows work again."""
        pause, budget = run.state.pause, run.progress.waiting.budget
        has_time_come = pause is not None and now.wall >= pause.until
        return has_time_come or (budget is not None and not self._budgets.is_spent(*budget))

    def _wake(self, opened: OpenRun, now: Now) -> None:
        opened.run.wake(now)
        self._runs.changed(opened, now)

    def _pause_for_error(self, run: Run, now: Now) -> Pause | None:
        error, resets_at = run.summary.error, to_seconds(run.summary.resets_at or "")
        failures, time_left = run.progress.waiting.failures, run.time_left_to_wait(now)
        return pause_after(error, resets_at, failures, time_left, now.wall)
