"""A run as the daemon holds it, and the way to and from its stored form."""

import asyncio
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from msgspec import convert, to_builtins

from hydrad.protocol.records import ActivityName, RunRecord
from hydrad.runs.member import Member
from hydrad.runs.membership import Membership
from hydrad.runs.run import Progress, Run, Terms
from hydrad.store.cache import Cache
from hydrad.store.store import Store
from hydrad.store.tables.members import MEMBERS, MemberState, StoredMember
from hydrad.store.tables.open_runs import OPEN_RUNS, StoredProgress, StoredRun, StoredTerms
from hydrad.system.processes import Process, boot_id, process_from
from hydrad.system.times import Now

T = TypeVar("T")

ABANDONED_AFTER = 24 * 3600.0  # seconds without a request, for a run that has no supervisor
UNSEEN_SUPERVISOR_TIMEOUT = 120.0  # one in another pid namespace is known only by its connection


@dataclass(slots=True, eq=False)
class Listener:
    """A supervisor's connection, and what it has yet to hear."""

    memberships: list[Membership]
    children: dict[str, Run]
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    def take(self) -> tuple[list[Membership], list[Run]]:
        """Return the memberships and the children that have changed since the last call."""
        news = self.memberships, list(self.children.values())
        self.memberships, self.children = [], {}
        self.changed.clear()
        return news


@dataclass(slots=True, eq=False)
class OpenRun:
    """A run, with what only the daemon knows of it: its supervisor, and when it was last used."""

    run: Run
    used_at: float  # when a request or a hook last named it, on the steady clock
    alive_at: float  # when its processes were last known to be there, on the wall clock
    supervised: bool = False  # then its supervisor keeps the deadline, and says when it has ended
    supervisor: Process | None = None  # None if it cannot be seen from here
    folder: str | None = None  # its supervisor's temporary one
    is_resting: bool = False  # it is paused, and its supervisor has ended its processes
    listeners: set[Listener] = field(default_factory=set)
    activities: dict[str, ActivityName] = field(default_factory=dict)  # of its live sessions
    _unsaved_members: set[str] = field(default_factory=set)

    def note_use(self, now: Now) -> None:
        self.used_at = now.steady

    def note_alive(self, at: float) -> None:
        self.alive_at = max(self.alive_at, at)

    def note_supervisor(self, process: Process | None, folder: str | None, now: Now) -> None:
        self.supervisor, self.folder = process, folder or self.folder
        self.used_at, self.alive_at = now.steady, now.wall

    def note_resting(self, is_resting: bool) -> None:
        self.is_resting = is_resting

    def note_activity(self, session: str, activity: ActivityName | None) -> None:
        """Note what a session is doing.

        Once the run refuses its agents, its own activity stays as it was, to show why it ended.
        """
        self.activities.pop(session, None)
        if activity:
            self.activities[session] = activity
        if not self.run.refuses:
            self.run.summary.note_activities(set(self.activities.values()))

    def note_members(self, *sessions: str) -> None:
        """Have these members stored with the run's next change."""
        self._unsaved_members.update(sessions)

    def listen(self, memberships: list[Membership], children: dict[str, Run]) -> Listener:
        self.listeners.add(listener := Listener(memberships, children))
        return listener

    def stop_listening(self, listener: Listener, now: Now) -> None:
        self.listeners.remove(listener)
        self.used_at, self.alive_at = now.steady, now.wall

    def tell_of_membership(self, membership: Membership) -> None:
        for listener in self.listeners:
            listener.memberships.append(membership)

    def tell_of_child(self, child: Run) -> None:
        for listener in self.listeners:
            listener.children[child.id] = child

    def wake_listeners(self) -> None:
        for listener in self.listeners:
            listener.changed.set()

    def has_vanished(self, now: Now) -> bool:
        """Tell whether the run's supervisor is gone without having ended it."""
        if self.supervisor and (self.is_resting or not self.listeners):  # then it hears seldom
            return self.supervisor.is_gone()
        if not self.supervised or self.listeners:
            return False
        return now.steady - self.used_at > UNSEEN_SUPERVISOR_TIMEOUT

    def is_abandoned(self, now: Now) -> bool:
        """Tell whether an orchestrator's run has gone unused for a day, with no deadline ahead."""
        has_time = now.steady < self.run.deadline < float("inf")
        return not (self.supervised or has_time) and now.steady - self.used_at > ABANDONED_AFTER

    def save(self, store: Store, cache: Cache, now: Now) -> None:
        run = self.run
        stored = StoredRun(
            run.id,
            cast(dict[str, Any], run.record(now)),
            _as(StoredTerms, run.terms),
            _as(StoredProgress, run.progress),
            self.alive_at,
            self.supervised,
            self.supervisor,
            boot_id(),
            self.folder,
        )
        store.put(OPEN_RUNS, stored)
        unsaved, self._unsaved_members = self._unsaved_members, set()
        for session in unsaved & run.members.keys():
            store.put(
                MEMBERS, StoredMember(run.id, session, _as(MemberState, run.members[session]))
            )

    @classmethod
    def restore(cls, stored: StoredRun, members: list[StoredMember], now: Now) -> "OpenRun":
        """Return a stored run. Its deadline has gone on running while the daemon was down."""
        terms, progress = _as(Terms, stored.terms), _as(Progress, stored.progress)
        elapsed = max(stored.record["counters"].get("elapsed", 0), now.wall - terms.started_at)
        run = Run.from_record(stored.record, terms, progress, now.steady - elapsed)
        run.restore_members({row.session: _as(Member, row.state) for row in members})
        convert(run.record(now), RunRecord)  # checks the type of each field
        supervisor = stored.supervisor and process_from(stored.supervisor, stored.boot)
        return cls(run, now.steady, stored.alive_at, stored.supervised, supervisor, stored.folder)


def _as(kind: type[T], state: object) -> T:
    """Convert between a type of the daemon's and its stored form, which has the same fields."""
    return convert(to_builtins(state), kind)
