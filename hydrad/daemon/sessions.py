"""The daemon's sessions: whatever happens to one goes through its state machine here."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec.json import decode

from hydrad.agents.interface import Agent
from hydrad.daemon.ledger import Ledger
from hydrad.daemon.models import Models
from hydrad.daemon.progress import Progress
from hydrad.daemon.quotas import Quotas
from hydrad.daemon.runs import Runs
from hydrad.daemon.stillness import Stillness
from hydrad.daemon.tracked import Stream, Tracked, restore_evidence, store_evidence
from hydrad.protocol import Message
from hydrad.protocol.events import Filter
from hydrad.protocol.hooks import HookEvent, Identity
from hydrad.protocol.records import NEEDS_A_PERSON, SessionRecord
from hydrad.sessions.activity import Activity
from hydrad.sessions.evidence import Evidence
from hydrad.sessions.lifecycle import FINAL, LOUD, Input, Life, Phase
from hydrad.sessions.observations import Observation, Turn
from hydrad.sessions.pipeline import Change, Pipeline
from hydrad.sessions.session import Session
from hydrad.store.database import Key
from hydrad.store.formats import StoredMemory
from hydrad.system import jsonl
from hydrad.system.files import as_text
from hydrad.system.times import Now, to_seconds

REMEMBERED_ENDS = 1000


class Sessions:
    def __init__(self, ledger: Ledger, pipeline: Pipeline, runs: Runs) -> None:
        self.tracked: dict[str, Tracked] = {}
        self.listed: dict[str, SessionRecord] = {}  # never changed in place, so safe to hand out
        self.models = Models(ledger)
        self.idle_timeout = 0.0
        self.quotas = Quotas(ledger)
        self.stillness = Stillness(self.tracked, self.family, self._announce_activity)
        self.on_activity: Callable[[Tracked, Now], None] = lambda tracked, now: None
        self.on_begun: list[Callable[[Tracked], None]] = []
        self.on_forgotten: list[Callable[[Tracked], None]] = []
        self._ledger, self._pipeline, self._runs = ledger, pipeline, runs
        self._progress = Progress(runs, ledger)
        self._ended: dict[str, None] = {}
        self._families: dict[str, dict[Tracked, None]] = {}  # by the id of the main session

    def begin(self, session: Session, now: Now) -> Tracked:
        """It starts with what its parent knows, or with what was learnt before it was forgotten."""
        if memory := self._memory_of(session):
            session.evidence = restore_evidence(memory.evidence)
            session.run = memory.run if memory.run and self._runs.is_open(memory.run) else None
        elif parent := self.tracked.get(session.parent or ""):
            session.run, known = parent.session.run, parent.session.evidence
            session.evidence.environment, session.evidence.flags = known.environment, known.flags
        self.put_in_run(session, session.run)
        self.restore(tracked := Tracked(session, Life.begin(now)))
        for listener in self.on_begun:
            listener(tracked)
        return tracked

    def put_in_run(self, session: Session, run: str | None) -> None:
        name = self._runs.name_of(run)
        if name or run != session.run:  # a run that has ended keeps its name
            session.run, session.run_name = run, name

    def in_stream(self, stream: Stream, who: Identity, now: Now) -> Tracked | None:
        """The session of this identity, fed by this stream. None if another agent has that id."""
        tracked = self.of_agent(stream.agent, who, now)
        if tracked and tracked.stream is not stream:
            if tracked.stream:
                del tracked.stream.sessions[who.session]
            tracked.stream, stream.sessions[who.session] = stream, tracked
            tracked.session.path = as_text(stream.path)
        return tracked

    def of_agent(self, agent: Agent, who: Identity, now: Now) -> Tracked | None:
        tracked = self.tracked.get(who.session) or self.begin(agent.new_session(who), now)
        return tracked if tracked.session.agent == agent.name else None

    def family(self, name: str) -> list[Tracked]:
        """A session and its subagents."""
        return list(self._families.get(name, ()))

    def evidence_of(self, name: str) -> Evidence | None:
        return tracked.session.evidence if (tracked := self.tracked.get(name)) else None

    def with_subagents(self, tracked: Tracked) -> list[Tracked]:
        """At any depth."""
        return [tracked, *self.stillness.descendants(tracked)]

    def records(self, wanted: Filter) -> list[SessionRecord]:
        if not (wanted.session or wanted.run or wanted.cwd):
            return list(self.listed.values())
        family = (x.session.id for x in self.family(wanted.session or ""))
        names = family if wanted.session else self.listed
        return [record for x in names if (record := self.listed.get(x)) and wanted.covers(record)]

    def has_ended(self, name: str) -> bool:
        tracked = self.tracked.get(name)
        return tracked.life.phase is Phase.ENDED if tracked else name in self._ended

    def observe(
        self, tracked: Tracked, observations: Sequence[Observation], written: Now, now: Now
    ) -> Change:
        """One record of its source, which was `written` then."""
        session, life = tracked.session, tracked.life
        change = self._pipeline.observe(session, observations, written)
        if change.called:
            self.models.note_session(session, now)
        for snapshot in change.models:
            self.models.note_snapshot(snapshot, written.wall, now)
        for quota in change.quotas:
            self.quotas.note(session.agent, quota, now)
        if change.closed:
            self.advance(tracked, Input.CLOSED, now)
        elif session.pct is not None:
            events = life.spoke(session, now, written.steady) if change.spoke else []
            events += life.changed(session, change, now)
            if events or life.phase in LOUD:
                self._publish(tracked, events)
        if life.phase in LOUD:  # also if this very record has made it so
            life.moved_at = now.steady
        return change

    def hear_hook(self, tracked: Tracked, event: HookEvent, sent_at: float, now: Now) -> None:
        if tracked.session.activity.hear_hook(event, sent_at):
            self.stillness.moved(tracked, now.steady, now)

    def hear_process(self, tracked: Tracked, turn: Turn | None, now: Now) -> None:
        if turn != (activity := tracked.session.activity).process:
            activity.hear_process(turn, now)
            self.stillness.moved(tracked, now.steady_of((turn and to_seconds(turn.time)) or 0), now)

    def reconsider(self, tracked: Tracked, now: Now) -> None:
        """Settings, the registry or its evidence have changed."""
        if tracked.life.phase is Phase.FORGOTTEN:  # a new session may have its id by now
            return
        self._pipeline.reconsider(session := tracked.session)
        self._publish(tracked, tracked.life.changed(session, Change(), now))

    def reconsider_family(self, tracked: Tracked, now: Now) -> None:
        """Its subagents share what it learns of a model's window."""
        for member in self.family(tracked.session.id):
            if member is tracked or member.life.phase is not Phase.ENDED:
                self.reconsider(member, now)

    def advance(self, tracked: Tracked, input: Input, now: Now) -> None:
        self._transition(tracked, lambda: tracked.life.advance(input, tracked.session, now))

    def spoke(self, tracked: Tracked, now: Now) -> None:
        self._transition(tracked, lambda: tracked.life.spoke(tracked.session, now, now.steady))

    def read_to_end(self, tracked: Tracked, now: Now) -> None:
        self.stillness.read_to_end(tracked, now)
        life, session = tracked.life, tracked.session
        if life.phase not in LOUD:
            self._keep_if_at_work(tracked, now)
            self._transition(tracked, lambda: life.read_to_end(session, now, self.idle_timeout))

    def tick(self, tracked: Tracked, now: Now) -> bool:
        """True if that moved it to another phase or activity."""
        life, before = tracked.life, tracked.life.phase
        has_changed = self.stillness.check(tracked, now)
        if life.phase is not Phase.LIVE or life.is_idle(now, self.idle_timeout):
            self._keep_if_at_work(tracked, now)
            self._transition(tracked, lambda: life.tick(tracked.session, now, self.idle_timeout))
        return has_changed or life.phase is not before

    def read_afresh(self, stream: Stream, now: Now) -> None:
        """Its figures start again. What hooks have taught stays: no file could tell it again."""
        for tracked in stream.sessions.values():
            self.advance(tracked, Input.FELL_BEHIND, now)
            old = tracked.session
            new = stream.agent.new_session(Identity(old.id, old.parent), as_text(stream.path))
            new.run, new.evidence, new.fed_levels = old.run, old.evidence.taught(), old.fed_levels
            new.activity = Activity(hooked=old.activity.hooked, process=old.activity.process)
            new.run_name, tracked.session = old.run_name, new
            self.save(tracked, can_wait=True)
        stream.rewind()

    def save(self, tracked: Tracked, can_wait: bool = False) -> None:
        if tracked.life.phase is Phase.FORGOTTEN:
            return
        if tracked.stream:
            tracked.stream.unsaved[tracked] = None
        self._ledger.changed(tracked.stream or tracked, can_wait)

    def restore(self, tracked: Tracked) -> None:
        self.tracked[tracked.session.id] = tracked
        for name in _families_of(tracked.session):
            self._families.setdefault(name, {})[tracked] = None
        if record := tracked.life.record(tracked.session):
            self.listed[tracked.session.id] = record

    def _announce_activity(self, tracked: Tracked, now: Now) -> None:
        session, life = tracked.session, tracked.life
        name, is_read = session.activity.name, not self.stillness.is_unread(tracked)
        # With no process in sight, a lone prompt is more likely abandoned than stalled.
        needs_person = name in NEEDS_A_PERSON and (name != "stalled" or tracked.client)
        if session.pct is None and needs_person and is_read and life.phase is Phase.DISCOVERING:
            session.show_without_level(session.activity.since or now.text)
            self._pipeline.reconsider(session)
            self._keep_if_at_work(tracked, now)
            self._transition(tracked, lambda: life.read_to_end(session, now, self.idle_timeout))
        elif life.phase in LOUD and name != life.announced_activity:
            self._publish(tracked, life.changed(session, Change(), now))
        self.on_activity(tracked, now)

    def _transition(self, tracked: Tracked, step: Callable[[], list[Message]]) -> None:
        before, events = tracked.life.phase, step()
        if tracked.life.phase is before:
            return
        self._publish(tracked, events)
        if tracked.life.phase is Phase.FORGOTTEN:
            self._forget(tracked)
        else:
            self.save(tracked, can_wait=not events and tracked.life.phase is not Phase.LEAVING)

    def _publish(self, tracked: Tracked, events: list[Message]) -> None:
        name, record = tracked.session.id, tracked.life.record(tracked.session)
        if record is None:
            self.listed.pop(name, None)
        elif record != self.listed.get(name):
            self.listed[name] = record
            self._ledger.observe(record)
            self.save(tracked, can_wait=True)
        if tracked.session.run:
            self._progress.note(tracked, record)
        if events:
            self._ledger.emit(events)
            self.save(tracked)

    def _keep_if_at_work(self, tracked: Tracked, now: Now) -> None:
        """A long tool call or response writes nothing, and is not idleness."""
        is_silent = now.steady - tracked.life.active_at > self.idle_timeout
        if is_silent and tracked.session.activity.is_under_way and tracked.life.phase not in FINAL:
            run, client = tracked.session.run, tracked.client
            if (run and self._runs.is_open(run)) or (client and client.process.is_alive()):
                tracked.life.showed_life(now.steady)

    def _forget(self, tracked: Tracked) -> None:
        session, evidence = tracked.session, tracked.session.evidence
        del self.tracked[session.id]
        for name in _families_of(session):
            del self._families[name][tracked]
            if not self._families[name]:
                del self._families[name]
        self._ledger.remove(tracked, tracked.key)
        stream = tracked.stream
        # A file of its own is read again when it wakes; a shared one goes on from its cursor.
        is_read_again = stream and stream.owner and len(stream.sessions) == 1
        is_taught = evidence.environment is not None or session.run
        if is_taught or (not is_read_again and (stream or session.window_source == "client")):
            memory = StoredMemory(session.agent, store_evidence(evidence), session.run)
            self._ledger.put(Key("learnt", session.id), memory)
        if session.mode is not None:
            self._ended.pop(session.id, None)
            self._ended[session.id] = None
            if len(self._ended) > REMEMBERED_ENDS:
                del self._ended[next(iter(self._ended))]
        for listener in self.on_forgotten:
            listener(tracked)

    def _memory_of(self, session: Session) -> StoredMemory | None:
        with suppress(*jsonl.UNREADABLE):
            memory = decode(self._ledger.get(Key("learnt", session.id)) or b"", type=StoredMemory)
            return memory if memory.agent == session.agent else None
        return None


def _families_of(session: Session) -> set[str]:
    return {session.id, session.parent or session.id}
