"""What a person wants to know of a run in the morning: which one it was, and what it was doing."""

from collections.abc import Collection, Mapping
from typing import Any

from msgspec import Struct, convert

from hydrad.protocol.records import NEEDS_A_PERSON, ActivityName, ErrorName, SessionRecord
from hydrad.runs.endings import STUCK

REMEMBERED_SESSIONS = 100

_URGENT_FIRST = *NEEDS_A_PERSON, "working", "ready"


class RunSummary(Struct, gc=False):
    """The descriptive fields of a run's record, under the record's own names.

    They go into each record without a copy, so no list is changed in place.
    """

    name: str | None = None
    cwd: str | None = None
    program: str | None = None
    started_at: str | None = None
    agent: str | None = None
    sessions: list[str] = []
    pct: int | None = None
    peak_pct: int | None = None
    activity: ActivityName | None = None
    denied: bool = False
    hooked: bool = False
    handoffs: int = 0
    max_handoffs: int = 0
    cause: str | None = None  # of a fault that has stopped it
    quota_window: str | None = None
    has_quota: bool | None = None
    error: ErrorName | None = None
    resets_at: str | None = None
    max_wait: float | None = None
    resumes: str | None = None
    skipped: int = 0

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "RunSummary":
        return convert(record, cls)

    def note_own_session(self, session: str, agent: str) -> None:
        """List a main session of this very run, and not of a run inside it."""
        if session not in self.sessions:
            self.sessions = [*self.sessions[1 - REMEMBERED_SESSIONS :], session]
            self.agent = agent

    def note_level(self, pct: int, is_at_work: bool) -> None:
        """Note a main session's level. `pct` keeps the last one at which the run was at work."""
        self.peak_pct = max(self.peak_pct or 0, pct)
        if is_at_work:
            self.pct = pct

    def note_activities(self, activities: Collection[ActivityName]) -> None:
        """Show the most urgent of the sessions' activities. With none, the last one stays."""
        self.activity = next((x for x in _URGENT_FIRST if x in activities), self.activity)

    def note_error(self, session: SessionRecord) -> None:
        """Show a main session's API error, or that it has none.

        Another session's error stays for as long as `activity` is still `failed` or `limited`.
        """
        if session.get("error") or self.activity not in ("failed", "limited"):
            self.error, self.resets_at = session.get("error"), session["resets_at"]

    def note_reset(self, resets_at: str) -> None:
        self.resets_at = resets_at

    def forget_error(self) -> None:
        self.activity = self.error = self.resets_at = None

    def note_skipped_run(self) -> None:
        """Count a run inside this one that `--resume` has found to be done already."""
        self.skipped += 1

    def inherit_max_wait(self, script: "RunSummary") -> None:
        """Take the `--max-wait` of the script that started the run, unless the run has its own."""
        if self.max_wait is None:
            self.max_wait = script.max_wait

    def carry_on(self, earlier: Mapping[str, Any]) -> None:
        """Take over what an earlier run's record says of the work so far."""
        self.resumes = earlier["run"]
        self.agent, self.sessions = earlier["agent"], earlier["sessions"]
        self.pct, self.peak_pct = earlier["pct"], earlier["peak_pct"]
        self.handoffs = earlier["handoffs"]

    def note_cause(self, cause: str) -> None:
        self.cause = cause

    def note_login(self, has_quota: bool) -> None:
        """Note whether an agent's login has a quota. The run has one if any of its agents has."""
        self.has_quota = self.has_quota or has_quota

    def note_denial(self) -> None:
        self.denied = True

    def note_hook(self) -> None:
        self.hooked = True

    def note_hand_off(self) -> None:
        self.handoffs += 1


def shown_activity(session: SessionRecord) -> ActivityName | None:
    """Return what a session adds to its run's activity. A subagent counts only if it is stuck."""
    return None if session["parent"] and session["activity"] not in STUCK else session["activity"]
