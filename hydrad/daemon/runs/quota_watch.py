"""Holding runs to `--max-quota`. The counter is the fullest quota that a run's sessions draw on."""

from hydrad.budget.limits import QUOTA
from hydrad.budget.standing import state_of
from hydrad.daemon.runs.open_run import OpenRun
from hydrad.daemon.runs.pauses import Pauses
from hydrad.daemon.runs.registry import Runs
from hydrad.daemon.runs.roster import Roster
from hydrad.daemon.sessions.accounts import Accounts
from hydrad.daemon.sessions.directory import Directory
from hydrad.daemon.sessions.tracked import Tracked
from hydrad.protocol.hooks import HookKind
from hydrad.runs.phases import Pause
from hydrad.runs.run import Run
from hydrad.system.times import Now, to_seconds

RESPONSES_TO_SHOW = 2  # earlier ones than the latest: a status line may bring a figure late
_BEFORE_A_CALL = HookKind.PROMPTED, HookKind.STEP_ENDED, HookKind.TOOL_RETURNED


class QuotaWatch:
    def __init__(
        self, runs: Runs, roster: Roster, directory: Directory, accounts: Accounts, pauses: Pauses
    ) -> None:
        self._runs, self._roster, self._pauses = runs, roster, pauses
        self._directory, self._accounts = directory, accounts

    def check_all(self, now: Now) -> None:
        """Count each run's quota afresh, as a figure has changed or a window has reset."""
        levels: dict[str, float] = {}
        members = []
        for tracked in self._directory if self._runs else ():
            if opened := self._roster.current(tracked.session):
                members.append((opened, tracked))
                for run in opened.run.chain:
                    levels[run.id] = max(levels.get(run.id, 0), self._level(run, tracked, now))
        for id, level in levels.items():
            if (opened := self._runs.get(id)) and opened.run.note_quota(level):
                self._runs.changed(opened, now)
        for opened, tracked in members:
            self._hold(opened, tracked, now)

    def check_hook(self, opened: OpenRun, tracked: Tracked, kind: HookKind, now: Now) -> None:
        """Hold a session that has called a hook against each limit on quota above it."""
        for run in limited_in(opened.run):
            level = self._level(run, tracked, now)
            run.note_quota(max(level, run.allowance.used(QUOTA)))
            if tracked.session.login:
                run.summary.note_login(bool(level) or not self._accounts.has_no_quota(tracked))
            window = run.summary.quota_window
            if why := self._accounts.why_unseen(tracked, window, has_responded=False):
                _stop_unseen(run, why)
            elif kind in _BEFORE_A_CALL and self._accounts.why_unseen(tracked, window, True):
                self._check_responses(run, opened.run, RESPONSES_TO_SHOW)
        self._hold(opened, tracked, now)

    def check_finished_run(self, opened: OpenRun, now: Now) -> None:
        """Check a run whose command has succeeded. No figure can still be on its way."""
        for run in limited_in(opened.run):
            self._check_responses(run, opened.run, enough=1)
            self._runs.changed(opened, now)

    def _hold(self, opened: OpenRun, tracked: Tracked, now: Now) -> None:
        """Check a session's quota against the limit of each run above it.

        At a limit, the session's run is paused until the reset. If it cannot wait, the run that has
        the limit is stopped.
        """
        chain = opened.run.chain
        for depth, run in enumerate(chain):
            if (maximum := run.allowance.maximum(QUOTA)) is None:
                continue
            reading = self._accounts.reading(tracked, run.summary.quota_window, now.wall)
            if not reading or state_of(QUOTA, reading.used_pct, maximum) != "spent":
                continue
            reset = to_seconds(reading.resets_at or "")
            inside = chain[: depth + 1]
            if not (reset and self._pauses.try_pause(inside, Pause("quota", reset), now)):
                run.stop(QUOTA.name)
                self._runs.changed(opened, now)

    def _check_responses(self, limited: Run, run: Run, enough: int) -> None:
        """Stop `limited` if the agents of `run` have had enough responses with no quota shown.

        They are counted together, as a script may start one short session after another.
        """
        window, responses = limited.summary.quota_window, 0
        for name, member in run.members.items():
            tracked = self._directory.get(name)
            if why := tracked and self._accounts.why_unseen(tracked, window, has_responded=True):
                responses += member.steps + member.has_answered
                if responses >= enough:
                    _stop_unseen(limited, why)
                    break

    def _level(self, run: Run, tracked: Tracked, now: Now) -> float:
        reading = self._accounts.reading(tracked, run.summary.quota_window, now.wall)
        return reading.used_pct if reading else 0


def _stop_unseen(run: Run, why: str) -> None:
    run.stop("unmeasured", f"{QUOTA.flag} cannot be held: {why}")


def limited_in(run: Run) -> list[Run]:
    """Return the runs of a chain that have a limit on quota, and are still going on."""
    return [x for x in run.chain if QUOTA.field in x.allowance.limits and not x.refuses]
