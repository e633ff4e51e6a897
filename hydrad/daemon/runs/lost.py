"""Bringing back a run that the store has lost.

Beside each record, a supervisor is sent some notes, which it keeps without reading them. From the
last record come the run's limits and counters, and from the notes its memberships. What its
sessions have spent then comes from their transcripts again.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import Struct, ValidationError, convert

from hydrad.daemon.runs.open_run import ABANDONED_AFTER, OpenRun
from hydrad.daemon.runs.registry import Runs
from hydrad.daemon.runs.roster import Roster
from hydrad.protocol import Message, requests
from hydrad.protocol.requests import Refused
from hydrad.runs.endings import Exit
from hydrad.runs.membership import Membership
from hydrad.runs.phases import Phase, State
from hydrad.runs.run import Progress, Run, Terms
from hydrad.runs.spending import Spending
from hydrad.runs.waiting import Waiting
from hydrad.system.times import Now, to_seconds

SUPERVISOR_TIMEOUT = 5.0  # seconds in which one comes back, unless it is stopped


class _OwnNote(Struct, tag=True):
    at: float  # when the record was made
    terms: Terms
    launch: int
    spending: Spending


class _ChildNote(Struct, tag=True):
    run: str
    counters: dict[str, int | float]  # as far as they are in the record


class _MemberNote(Struct, tag=True):
    membership: Membership


_Note = _OwnNote | _ChildNote | _MemberNote


def notes_on(
    run: Run, memberships: Iterable[Membership], children: Iterable[Run], now: Now
) -> dict[str, _Note | None]:
    """Return the notes to send with a run's record, by key. None removes a note."""
    progress = run.progress
    notes: dict[str, _Note | None] = {
        "own": _OwnNote(now.wall, run.terms, progress.launch, progress.spending)
    }
    for membership in memberships:
        notes[f"member {membership.start} {membership.session}"] = _MemberNote(membership)
    for child in children:
        has_ended = child.state.phase is Phase.ENDED
        note = None if has_ended else _ChildNote(child.id, child.additive_counters())
        notes[f"child {child.id}"] = note
    return notes


class LostRuns:
    def __init__(self, runs: Runs, roster: Roster) -> None:
        self._runs, self._roster = runs, roster
        self._in_log_only: dict[str, OpenRun] = {}

    def add_from_log(self, event: Message, now: Now) -> None:
        """Note a run that the log shows to be open, and of which the store knows nothing."""
        at, elapsed = to_seconds(event["time"]) or now.wall, event["counters"]["elapsed"]
        terms = Terms(at - elapsed, event["stop_at"], parent=event.get("parent"))
        run = Run.from_record(event, terms, Progress(), now.steady_of(at) - elapsed)
        run.continue_from(event)
        self._in_log_only[run.id] = OpenRun(run, now.steady, at)

    def named(self, name: str) -> list[OpenRun]:
        return [lost for lost in self._in_log_only.values() if lost.run.summary.name == name]

    def restore(self, facts: requests.RunFacts, notes: list[Any], now: Now) -> OpenRun:
        """Open a run again, from what its supervisor has handed back."""
        record = facts["last_record"]
        try:
            kept = convert(notes, list[_Note])
            [own] = (note for note in kept if isinstance(note, _OwnNote))
        except (ValidationError, ValueError) as error:
            raise Refused("bad_request", f"not the notes on a run: {error}") from None
        assert record
        progress = Progress(
            announced=State.from_record(record).phase,
            launch=own.launch,
            spending=own.spending,
            waiting=Waiting(finished=record.get("waited", 0)),
            unclaimed_tools=record["running_tools"],
            awaited_children={x.run: x.counters for x in kept if isinstance(x, _ChildNote)},
        )
        run = Run.from_record(record, own.terms, progress, now.steady - facts["elapsed"])
        if logged := self._in_log_only.pop(run.id, None):
            run.continue_from(_last_event(logged.run, now))
        opened = self._runs.add(OpenRun(run, now.steady, now.wall, supervised=True), now)
        self._roster.recount(opened, own.at, now)
        for note in kept:
            if isinstance(note, _MemberNote):
                self._roster.add(note.membership, now)
        return opened

    def end_unclaimed(self, now: Now) -> None:
        """End the runs that no supervisor has brought back: their counters are not known."""
        for id, lost in list(self._in_log_only.items()):
            # Only a `hydrad run` names its program. Its supervisor may be stopped, as by Ctrl-Z.
            is_of_this_boot = now.steady_of(lost.alive_at) > 0
            may_come_back = lost.run.summary.program and is_of_this_boot
            timeout = ABANDONED_AFTER if may_come_back else SUPERVISOR_TIMEOUT
            if now.steady - lost.used_at > timeout:
                del self._in_log_only[id]
                lost.run.stop("unstored")
                self._roster.end_run(id, now.wall)
                self._runs.end(lost, Exit(), now)


def _last_event(run: Run, now: Now) -> Mapping[str, Any]:
    has_stopped = run.progress.announced is Phase.STOPPING
    return run.event("run_stopped" if has_stopped else "run_started", now)
