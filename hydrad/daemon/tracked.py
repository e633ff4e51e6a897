"""A session and a stream as the daemon holds them, and the way to and from their stored forms."""

import asyncio
import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar, cast

from msgspec import Raw, Struct, convert, to_builtins
from msgspec.json import Encoder, decode

from hydrad.agents import AGENTS
from hydrad.agents.interface import Agent
from hydrad.agents.reading import Reader
from hydrad.agents.seen import SeenIds
from hydrad.context import Mode
from hydrad.daemon.ledger import Entries
from hydrad.protocol.events import Reason
from hydrad.protocol.hooks import Identity
from hydrad.protocol.records import ActivityName, SessionRecord
from hydrad.sessions.activity import Activity
from hydrad.sessions.evidence import Evidence
from hydrad.sessions.forecast import Forecaster
from hydrad.sessions.lifecycle import Life, Phase
from hydrad.sessions.loops import Loops
from hydrad.sessions.observations import Turn
from hydrad.sessions.session import Session
from hydrad.sessions.side_calls import SideCalls
from hydrad.sessions.spend import Spend
from hydrad.sources import source_for
from hydrad.sources.family import Sums
from hydrad.sources.interface import Source
from hydrad.store.database import Key
from hydrad.store.formats import (
    Cache,
    StoredEvidence,
    StoredSession,
    StoredStream,
    layout_of,
)
from hydrad.system import jsonl
from hydrad.system.files import Signature
from hydrad.system.processes import Process
from hydrad.system.times import Now

T = TypeVar("T", bound=Struct)

_ENCODER = Encoder()
_FIGURES = Session, Evidence, Forecaster, Spend, SideCalls, Activity, Loops, Turn


class Client(NamedTuple):
    """The process behind a session."""

    process: Process
    is_agent: bool  # if not, it only calls the hooks, and its end says nothing of the session


@dataclass(slots=True, eq=False)
class Tracked:
    session: Session
    life: Life
    stream: "Stream | None" = None
    client: Client | None = None
    sought_at: float = 0.0  # its latest response, when we last searched for its process

    @property
    def key(self) -> Key:
        return Key("session", self.session.id)

    def entries(self, now: Now) -> Entries:
        session, life = self.session, self.life
        stored = StoredSession(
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
            _cache(session, *_FIGURES) if self.stream else None,
            announced_activity=life.announced_activity,
            moved_at=now.wall_of(life.moved_at) if math.isfinite(life.moved_at) else None,
            client=(*self.client.process, self.client.is_agent) if self.client else None,
        )
        return ((self.key, stored),)

    @classmethod
    def restore(cls, stored: StoredSession, now: Now) -> tuple["Tracked", bool]:
        """Also whether its figures are whole, so that its source need not be read again."""
        cached = _uncache(stored.figures, *_FIGURES)
        session = cached or session_from(stored.record)
        if session.forecaster and (fitted := AGENTS[session.agent].forecaster):
            session.forecaster.coefficients = fitted.coefficients  # this release's, and shared
        if stored.shown:
            session_from(stored.shown)
        session.evidence, session.fed_levels = restore_evidence(stored.evidence), stored.fed_levels
        session.floor = Mode.parse(stored.floor)
        session.floor_reason = cast(Reason, stored.floor_reason)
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


@dataclass(slots=True, eq=False)
class Stream:
    """One file of one agent, and how far it has been read. It feeds one session, or several."""

    agent: Agent
    path: str
    owner: Identity | None
    sessions: dict[str, Tracked] = field(default_factory=dict)
    unsaved: dict[Tracked, None] = field(default_factory=dict)  # they are stored with the cursor
    existed: bool = False  # a hook can name a transcript that is not written yet
    read_to_end: Signature | None = None
    next_look: asyncio.TimerHandle | None = None
    history_calls: int = 0  # since it was last at rest
    waiting_since: float | None = None  # for a copy of its history to finish
    settling: Iterator[None] | None = None  # its subagents' files, while they are being read
    subagent_sums: Sums | None = None
    cursor: Struct = field(init=False)
    reader: Reader = field(init=False)
    seen: SeenIds = field(init=False)
    id_chunks: int = field(init=False)

    def __post_init__(self) -> None:
        self.rewind()

    @property
    def name(self) -> str:
        """Stays the same when its file moves."""
        return self.owner.session if self.owner else self.path

    @property
    def keys(self) -> tuple[Key, Key]:
        return Key("stream", self.name), Key("ids", self.name)

    @property
    def source(self) -> Source[Any]:
        return source_for(self.agent.layout)

    def rewind(self) -> None:
        self.cursor, self.seen, self.id_chunks = self.source.cursor(), SeenIds(), 0
        self.reader = self.agent.reader(subagent=bool(self.owner and self.owner.parent))
        self.read_to_end = self.settling = self.subagent_sums = None

    def forget_what_is_stored(self) -> None:
        self.unsaved, self.id_chunks = dict.fromkeys(self.sessions.values()), 0
        self.seen.unsaved = self.seen.all()

    def entries(self, now: Now) -> Entries:
        own, ids = self.keys
        path = os.fsencode(self.path)
        owner, parent = (self.owner.session, self.owner.parent) if self.owner else (None, None)
        cursor, reader = (_cache(state, type(state)) for state in (self.cursor, self.reader))
        yield own, StoredStream(self.agent.name, path, owner, self.existed, cursor, reader, parent)
        if not self.id_chunks:
            yield ids._replace(part=None), None  # those of an earlier reading
        if self.seen.unsaved:
            yield ids._replace(part=str(self.id_chunks)), bytes(self.seen.unsaved)
            self.id_chunks += 1
            self.seen.unsaved.clear()
        unsaved, self.unsaved = self.unsaved, {}
        for tracked in unsaved:
            yield from tracked.entries(now)

    @classmethod
    def restore(
        cls, stored: StoredStream, sessions: dict[str, Tracked], ids: list[bytes] | None
    ) -> tuple["Stream", bool]:
        """Also whether it goes on from its cursor. Without `ids` it does not."""
        who = Identity(stored.owner, stored.owner_parent) if stored.owner else None
        stream = cls(AGENTS[stored.agent], os.fsdecode(stored.path), who, sessions)
        stream.existed = stored.existed
        cursor = _uncache(stored.cursor, stream.source.cursor)
        reader = _uncache(stored.reader, stream.agent.reader)
        if cursor is None or reader is None or ids is None:
            return stream, False
        stream.cursor, stream.reader = cursor, reader
        stream.seen, stream.id_chunks = SeenIds(b"".join(ids)), len(ids)
        return stream, True


def session_from(record: Mapping[str, Any]) -> Session:
    """Raises if a field has the wrong type, which would otherwise fail much later."""
    return decode(_ENCODER.encode(Session.from_record(record)), type=Session)


def store_evidence(evidence: Evidence) -> StoredEvidence:
    return convert(to_builtins(evidence), StoredEvidence)


def restore_evidence(stored: StoredEvidence) -> Evidence:
    return convert(to_builtins(stored), Evidence)


def _cache(state: Struct, *classes: type[Struct]) -> Cache:
    return Cache(layout_of(*classes), Raw(_ENCODER.encode(state)))


def _uncache(cache: Cache | None, kind: type[T], *parts: type[Struct]) -> T | None:
    if cache is None or cache.layout != layout_of(kind, *parts):
        return None
    try:
        return decode(cache.value, type=kind)
    except jsonl.UNREADABLE:
        return None
