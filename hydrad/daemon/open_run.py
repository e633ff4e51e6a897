"""A run as the daemon holds it, and the way to and from its stored form."""

import asyncio
from dataclasses import dataclass, field
from typing import Any, cast

import anyio
from msgspec.structs import asdict

from hydrad.budget.run import Charged, Member, Run, Tally, Work
from hydrad.daemon.ledger import Entries
from hydrad.protocol.records import ActivityName
from hydrad.store.database import Key
from hydrad.store.formats import StoredMember, StoredRun
from hydrad.system.processes import Process
from hydrad.system.times import Now


@dataclass(slots=True, eq=False)
class Listener:
    """A supervisor's connection, and what it has yet to hear."""

    members: set[str]
    children: dict[str, Run]
    changed: anyio.Event = field(default_factory=anyio.Event)


@dataclass(slots=True, eq=False)
class OpenRun:
    run: Run
    used_at: float  # on the steady clock
    supervised: bool = False  # then its supervisor keeps the deadline, and says when it has ended
    supervisor: Process | None = None  # None if it cannot be seen from here
    starter: Process | None = None  # of a run that has no supervisor
    listeners: set[Listener] = field(default_factory=set)
    unsaved_members: set[str] = field(default_factory=set)
    activities: dict[str, ActivityName] = field(default_factory=dict)  # of its live sessions
    timer: asyncio.TimerHandle | None = None

    @property
    def key(self) -> Key:
        return Key("run", self.run.id)

    def wake_listeners(self) -> None:
        for listener in self.listeners:
            listener.changed.set()

    def entries(self, now: Now) -> Entries:
        run = self.run
        stored = StoredRun(
            cast(dict[str, Any], run.record(now)),
            now.wall_of(run.started),
            run.announced,
            run.advise,
            run.main,
            self.supervised,
            self.supervisor,
            run.level,
            run.wraps,
            run.counts_from,
            run.unclaimed,
            self.starter,
        )
        yield self.key, stored
        unsaved, self.unsaved_members = self.unsaved_members, set()
        for name in unsaved:
            yield self.key._replace(part=f"/{name}"), _store_member(run.members[name])

    @classmethod
    def restore(cls, stored: StoredRun, members: dict[str, StoredMember], now: Now) -> "OpenRun":
        """The deadline has gone on running while the daemon was down."""
        elapsed = max(stored.record["counters"].get("elapsed", 0), now.wall - stored.started_at)
        run = Run.from_record(stored.record, now.steady - elapsed)
        run.announced, run.advise, run.main = stored.announced, stored.advise, stored.main
        run.level, run.wraps, run.unclaimed = stored.level, stored.wraps, stored.unclaimed
        run.counts_from = stored.counts_from or stored.started_at
        run.members = {part[1:]: _restore_member(member) for part, member in members.items()}
        supervisor = stored.supervisor and Process(*stored.supervisor)
        return cls(
            run,
            now.steady,
            stored.supervised,
            supervisor,
            stored.starter and Process(*stored.starter),
        )


def _store_member(member: Member) -> StoredMember:
    fields = {name: getattr(member, name) for name in StoredMember.__struct_fields__}
    fields["charged"] = [(hook.digest, hook.told_by) for hook in member.charged]
    return StoredMember(**fields)


def _restore_member(stored: StoredMember) -> Member:
    member = Member(**asdict(stored))
    member.charged = [Charged(*hook) for hook in stored.charged]
    member.settled = stored.settled and Work(*stored.settled)
    member.spent = stored.spent and Tally(*stored.spent)
    return member
