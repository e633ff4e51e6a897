"""A session as the daemon holds it, and the way to and from its stored form."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from msgspec import convert, to_builtins
from msgspec.json import decode, encode

from hydrad.agents import AGENTS
from hydrad.agents.interface.agent import Agent
from hydrad.agents.processes import Client
from hydrad.context import Mode
from hydrad.protocol.events import Reason
from hydrad.protocol.hooks import Identity
from hydrad.protocol.records import ActivityName, SessionRecord
from hydrad.sessions.evidence import Evidence
from hydrad.sessions.lifecycle import Life, Phase
from hydrad.sessions.session import Session
from hydrad.store.cache import Cache
from hydrad.store.store import Store
from hydrad.store.tables.sessions import SESSIONS, StoredEvidence, StoredSession
from hydrad.system.files import as_text
from hydrad.system.processes import Process
from hydrad.system.times import Now

if TYPE_CHECKING:
    from hydrad.daemon.sessions.stream import Stream


@dataclass(slots=True, weakref_slot=True, eq=False)
class Tracked:
    """A followed session: its figures, its phase, the file that feeds it, and its process."""

    session: Session
    life: Life
    stream: "Stream | None" = None
    client: Client | None = None

    def feed_from(self, stream: "Stream | None") -> None:
        self.stream = stream
        if stream:
            self.session.moved_to(as_text(stream.path))

    def set_client(self, client: Client | None) -> None:
        self.client = client

    def start_over(self, agent: Agent) -> None:
        """Reset the session's figures, as its file is about to be read from the start."""
        old = self.session
        self.session = agent.new_session(Identity(old.id, old.parent), old.path)
        self.session.start_over(old)

    def continue_from(self, event: Mapping[str, Any], now: Now) -> None:
        """Continue the session's events from one in the log, and with no file, its figures too."""
        if self.stream is None and self.session.updated_at < event["updated_at"]:
            self.session = session_from(event)
        self.life.continue_from(event, now)

    def save(self, store: Store, cache: Cache, now: Now) -> None:
        session, life = self.session, self.life
        stored = StoredSession(
            session.id,
            cast(dict[str, Any], session.record()),
            store_evidence(session.evidence),
            life.phase.value,
            now.wall_of(life.active_at),
            life.history_until,
            None if life.announced is None else str(life.announced),
            cast(dict[str, Any] | None, life.shown),
            str(session.floor),
            session.floor_reason,
            session.fed_levels,
            self.stream.name if self.stream else None,
            life.announced_activity,
            now.wall_of(life.moved_at) if math.isfinite(life.moved_at) else None,
            (*self.client.process, self.client.is_agent) if self.client else None,
            cache.pack(session) if self.stream else None,
        )
        store.put(SESSIONS, stored)

    @classmethod
    def restore(cls, stored: StoredSession, cache: Cache, now: Now) -> tuple["Tracked", bool]:
        """Return the session, and whether its figures are whole. If not, read its file again."""
        cached = cache.unpack(stored.cache, Session)
        session = cached or session_from(stored.record)
        if stored.shown:
            session_from(stored.shown)  # only to check its types
        session.restore(
            AGENTS[session.agent].forecaster if session.forecaster else None,
            restore_evidence(stored.evidence),
            stored.fed_levels,
            Mode.parse(stored.floor),
            cast(Reason, stored.floor_reason),
        )
        life = Life(
            Phase(stored.phase),
            now.steady,
            now.steady_of(stored.active_at),
            stored.history_until,
            None if stored.announced is None else Mode.parse(stored.announced),
            cast(SessionRecord | None, stored.shown),
            announced_activity=cast(ActivityName | None, stored.announced_activity),
            moved_at=now.steady_of(stored.moved_at or 0),
        )
        client = stored.client and Client(Process(*stored.client[:2]), stored.client[2])
        return cls(session, life, None, client), cached is not None


def session_from(record: Mapping[str, Any]) -> Session:
    """Make a session from its record. A field of the wrong type raises now, and not much later."""
    return decode(encode(Session.from_record(record)), type=Session)


def store_evidence(evidence: Evidence) -> StoredEvidence:
    return convert(to_builtins(evidence), StoredEvidence)


def restore_evidence(stored: StoredEvidence) -> Evidence:
    return convert(to_builtins(stored), Evidence)
