"""Starting where the last daemon stopped, however it stopped.

Each stored row is read by itself, so a damaged row loses nothing else. The events of one session,
run or quota window form a chain, in which each starts from the state that the last one reached.
Where the store and the log disagree, the chain goes on from the last event in the log.
"""

from collections import defaultdict
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from msgspec.json import Decoder

from hydrad.agents import AGENTS
from hydrad.agents.interface.reading import Database
from hydrad.daemon.engine import Engine
from hydrad.daemon.runs.open_run import OpenRun
from hydrad.daemon.sessions.stream import Stream
from hydrad.daemon.sessions.tracked import Tracked, session_from
from hydrad.protocol import Message
from hydrad.protocol.events import RUN_TYPES
from hydrad.protocol.hooks import Identity
from hydrad.sessions.lifecycle import Input, Life
from hydrad.store import runlog
from hydrad.store.table import Table
from hydrad.store.tables.ended_runs import ENDED_RUNS, EndedRun
from hydrad.store.tables.heartbeat import HEARTBEAT
from hydrad.store.tables.members import MEMBERS
from hydrad.store.tables.open_runs import OPEN_RUNS
from hydrad.store.tables.position import POSITION
from hydrad.store.tables.seen_rows import SEEN_ROWS, SeenRows
from hydrad.store.tables.sessions import SESSIONS
from hydrad.store.tables.streams import STREAMS
from hydrad.system import jsonl
from hydrad.system.times import Now, to_seconds

_MALFORMED = *jsonl.UNREADABLE, LookupError, TypeError, AttributeError
_CACHES = STREAMS.name, SEEN_ROWS.name  # to lose a row of these is to lose nothing
_EVENT = Decoder(Message)
_DAY = 86_400
_HEARTBEAT_GAP = 6.0  # seconds by which a run can outlive its last stored sign of life


def recover(engine: Engine, now: Now) -> bool:
    """Load the stored and logged state into the engine. Returns False if the store lacks some."""
    return _Recovery(engine, now).run()


def restore_history(engine: Engine, open_runs: Container[str]) -> None:
    """Give the store each run that it lacks and that `runs.jsonl` has."""
    store = engine.store
    try:
        for event in runlog.last_events(store.path.parent):
            if event["run"] not in open_runs and not store.get(ENDED_RUNS, event["run"]):
                with suppress(*_MALFORMED):
                    store.put(ENDED_RUNS, EndedRun.of(event))
    except OSError as error:
        message = f"{error.filename} cannot be read: {error.strerror}"
        engine.health.report_loss("log_unreadable", message)


class _Recovery:
    def __init__(self, engine: Engine, now: Now) -> None:
        self._engine, self._now = engine, now
        self._store, self._log, self._health = engine.store, engine.log, engine.health
        self._sessions: dict[str, Tracked] = {}
        self._streams: dict[str, Stream] = {}  # by path
        self._to_read_afresh: set[Stream] = set()
        self._runs: dict[str, OpenRun] = {}

    def run(self) -> bool:
        store = self._store
        position = store.get(POSITION, 1)
        self._load_sessions()
        self._load_runs()
        is_log_whole = self._log.open(position)
        has_losses = self._report_losses(has_position=position is not None)
        if not is_log_whole:
            for tracked in self._sessions.values():
                tracked.life.lose_chain()
            for opened in self._runs.values():
                opened.run.lose_chain()
            self._engine.quotas.lose_chains()
        if store.is_new or store.repairs:
            restore_history(self._engine, self._runs)
        true_until = position.seq if position and is_log_whole else 0
        has_news = self._follow_log(0 if has_losses else true_until, true_until)
        self._hand_over()
        return is_log_whole and not (has_news or store.is_new)

    # The store.

    def _load_sessions(self) -> None:
        store, cache = self._store, self._engine.cache
        fed_by: dict[bytes, list[tuple[Tracked, bool]]] = defaultdict(list)
        for session in store.each(SESSIONS):
            with self._reading(SESSIONS, session.id):
                tracked, is_whole = Tracked.restore(session, cache, self._now)
                self._sessions[session.id] = tracked
                if session.stream:
                    fed_by[session.stream].append((tracked, is_whole))
        seen: dict[bytes, list[SeenRows]] = defaultdict(list)
        for chunk in store.each(SEEN_ROWS):
            seen[chunk.stream].append(chunk)
        for stored in store.each(STREAMS):
            with self._reading(STREAMS, stored.name):
                stream, fed = Stream.restore(stored), fed_by.get(stored.name, [])
                if stream.owner and not fed:  # the rows of its sessions are lost
                    stream.delete(store)
                    continue
                self._streams[stream.path] = stream
                for tracked, _ in fed:
                    stream.add(tracked)
                are_whole = all(is_whole for _, is_whole in fed)
                if not (are_whole and stream.resume(stored, seen.pop(stored.name, []), cache)):
                    self._to_read_afresh.add(stream)
        for fed in fed_by.values():
            for tracked, _ in fed:
                if tracked.stream is None:
                    self._find_stream(tracked)

    def _load_runs(self) -> None:
        heartbeat = self._store.get(HEARTBEAT, 1)
        members = defaultdict(list)
        for member in self._store.each(MEMBERS):
            members[member.run].append(member)
        for stored in self._store.each(OPEN_RUNS):
            with self._reading(OPEN_RUNS, stored.id):
                opened = self._runs[stored.id] = OpenRun.restore(
                    stored, members[stored.id], self._now
                )
                opened.note_alive(heartbeat.at if heartbeat else 0)

    @contextmanager
    def _reading(self, table: Table[Any], key: str | bytes) -> Iterator[None]:
        try:
            yield
        except _MALFORMED:
            self._store.note_lost(table, key)

    def _find_stream(self, tracked: Tracked) -> None:
        """Give a stream to a session whose own is not stored, from the path in its record."""
        session = tracked.session
        if not ((agent := AGENTS.get(session.agent)) and session.path):
            return
        if (stream := self._streams.get(session.path)) is None:
            who = agent.identity_in(session.path, Identity(session.id, session.parent))
            owner = None if isinstance(agent.layout, Database) else who
            stream = self._streams[session.path] = Stream(agent, session.path, owner, existed=True)
        stream.add(tracked)
        self._to_read_afresh.add(stream)

    def _report_losses(self, has_position: bool) -> bool:
        """Report what the store has lost. Returns True if the log may have to fill in for it."""
        store, health = self._store, self._health
        lost = [row for row in store.lost if row.table not in _CACHES]
        is_position_lost = any(row.table == POSITION.name for row in lost)
        if self._log.seq and not (
            has_position or is_position_lost or health.incidents["store_lost"]
        ):
            health.report_loss("store_lost", f"{store.path} was missing; rebuilt from the log")
        if lost:
            what = ", ".join(f"{row.table} {row.name}".strip() for row in lost[:5])
            message = f"{len(lost)} stored entries could not be read and are lost: {what}"
            health.report_loss("entry_lost", message)
        return bool(lost or health.incidents["store_lost"])

    # The logs.

    def _follow_log(self, after: int, true_until: int) -> bool:
        """Apply the events after the `seq` `after`. Returns True if there were any.

        Up to `true_until` the store has seen them, so they count only for what it has lost.
        """
        sessions: dict[str, Message] = {}
        activities: dict[str, Message] = {}
        runs: dict[str, Message] = {}
        for event in self._logged_after(after):
            kind = event.get("type")  # any other, as from a newer release, moves no chain
            if kind in ("activity", "ended"):
                activities[str(event.get("session"))] = event
            if kind in ("mode", "ended"):
                sessions[str(event.get("session"))] = event
            elif kind in RUN_TYPES:
                runs[str(event.get("run"))] = event
            elif kind == "quota" and event["seq"] > true_until:
                with self._applying(event):
                    self._engine.quotas.continue_from(event)
        for name, event in sessions.items():
            if event["seq"] > true_until or name not in self._sessions:
                with self._applying(event):
                    self._continue_session(name, event)
        for name, event in runs.items():
            if event["seq"] > true_until or name not in self._runs:
                with self._applying(event):
                    self._continue_run(name, event)
        for name in activities.keys() & self._sessions.keys():
            with suppress(*_MALFORMED):
                self._sessions[name].life.continue_activity_from(activities[name])
        return bool(sessions or activities or runs)

    def _logged_after(self, seq: int) -> Iterator[Message]:
        try:
            yield from jsonl.readable(_EVENT, (line for _, line in self._log.after(seq)))
        except OSError as error:
            message = f"{self._log.path} cannot be read: {error.strerror}"
            self._health.report_loss("log_unreadable", message)

    @contextmanager
    def _applying(self, event: Message) -> Iterator[None]:
        try:
            yield
        except _MALFORMED:
            message = f"{self._log.path}: event {event['seq']} is damaged"
            self._health.report_loss("log_unreadable", message)

    def _continue_session(self, name: str, event: Message) -> None:
        now = self._now
        if (tracked := self._sessions.get(name)) is None:
            # One that has only just ended is kept, or its fresh transcript would revive it.
            is_fresh = (
                event["reason"] != "idle" and now.wall - (to_seconds(event["time"]) or 0) < _DAY
            )
            if event["type"] == "ended" and not is_fresh:
                return
            tracked = self._sessions[name] = Tracked(session_from(event), Life.begin(now))
            self._find_stream(tracked)
        tracked.continue_from(event, now)

    def _continue_run(self, id: str, event: Message) -> None:
        if event["type"] == "run_ended":
            self._runs.pop(id, None)
            self._store.delete(OPEN_RUNS, id)
            self._store.delete(MEMBERS, id)
            self._store.put(ENDED_RUNS, EndedRun.of(event))
            self._engine.roster.end_run(id, to_seconds(event["time"]) or self._now.wall)
        elif opened := self._runs.get(id):
            opened.run.continue_from(event)
        else:
            self._engine.lost_runs.add_from_log(event, self._now)

    # The engine.

    def _hand_over(self) -> None:
        engine, now = self._engine, self._now
        for opened in self._runs.values():
            engine.runs.add(opened, now)
            if opened.has_vanished(now):  # its sessions may have been resumed by hand since
                engine.roster.end_run(opened.run.id, opened.alive_at + _HEARTBEAT_GAP)
        engine.note_new_prices()
        for tracked in self._sessions.values():
            tracked.life.advance(Input.FELL_BEHIND, tracked.session, now)
            engine.sessions.restore(tracked, now)
        for stream in self._streams.values():
            engine.streams.read_soon(engine.streams.add(stream))
            if stream in self._to_read_afresh:
                engine.sessions.read_afresh(stream, now)
