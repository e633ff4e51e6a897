"""The daemon's sessions: whatever happens to one goes through its state machine here."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from hydrad.agents import EXTERNAL
from hydrad.agents.interface.agent import Agent
from hydrad.agents.interface.reading import Database
from hydrad.daemon.saving.changes import Changes
from hydrad.daemon.sessions.directory import Directory
from hydrad.daemon.sessions.forgotten import ForgottenSessions
from hydrad.daemon.sessions.stalls import StallDetector
from hydrad.daemon.sessions.stream import Stream
from hydrad.daemon.sessions.streams import Streams
from hydrad.daemon.sessions.tracked import Tracked
from hydrad.history.charge_book import ChargeBook
from hydrad.protocol import Message
from hydrad.protocol.events import Filter
from hydrad.protocol.hooks import HookEvent, Identity
from hydrad.protocol.records import NEEDS_A_PERSON, SessionRecord
from hydrad.sessions.lifecycle import FINAL, Input, Life, Phase
from hydrad.sessions.observations import Turn
from hydrad.sessions.pipeline import Change, Pipeline
from hydrad.sessions.session import Session
from hydrad.sources.lines import time_of_last_call
from hydrad.spend.totals import Totals
from hydrad.store.store import Store
from hydrad.store.tables.sessions import SESSIONS
from hydrad.system.times import Now, to_seconds


@dataclass(slots=True)
class News:
    """What has happened to sessions since the engine last looked. Each dict is an ordered set."""

    records: list[tuple[Tracked, SessionRecord | None]] = field(default_factory=list)
    read: dict[Tracked, None] = field(default_factory=dict)  # to the end of their files
    moved: dict[Tracked, None] = field(default_factory=dict)  # or their activity has changed
    left: dict[Tracked, None] = field(default_factory=dict)  # their clients are done with them


class Sessions:
    def __init__(
        self,
        directory: Directory,
        streams: Streams,
        pipeline: Pipeline,
        book: ChargeBook,
        store: Store,
        changes: Changes,
        is_run_open: Callable[[str], bool],
        are_observed: Callable[[], bool],
    ) -> None:
        """`are_observed` tells whether any subscriber wants `observation` events."""
        self.listed: dict[str, SessionRecord] = {}  # never changed in place, so safe to hand out
        self.forgotten = ForgottenSessions(store)
        self.stalls = StallDetector(directory, streams)
        self.idle_timeout = 0.0
        self._directory, self._streams, self._pipeline = directory, streams, pipeline
        self._book, self._store, self._changes = book, store, changes
        self._is_run_open, self._are_observed = is_run_open, are_observed
        self._news = News()

    def configure(self, idle_timeout: float, stall_after: float) -> None:
        self.idle_timeout = idle_timeout
        self.stalls.configure(stall_after)

    def take_news(self) -> News | None:
        news = self._news
        if not (news.records or news.read or news.moved or news.left):
            return None
        self._news = News()
        return news

    # Finding and beginning sessions.

    def begin(self, session: Session, now: Now) -> Tracked:
        """Start to follow a session, with what was known of it before, or what its parent knows."""
        parent = self._directory.get(session.parent)
        if evidence := self.forgotten.evidence_of(session):
            session.use_evidence(evidence)
        elif parent:
            session.evidence.saw_environment(parent.session.evidence.environment)
            session.evidence.saw_flags(parent.session.evidence.flags)
        if parent:
            session.show_run(parent.session.run, parent.session.run_name)
            session.runs_in(parent.session.pid, parent.session.pane)
        self.restore(tracked := Tracked(session, Life.begin(now)), now)
        return tracked

    def restore(self, tracked: Tracked, now: Now) -> None:
        self._directory.add(tracked)
        self.sum_charges(tracked, now)
        if record := tracked.life.record(tracked.session):
            self.listed[tracked.session.id] = record

    def sum_charges(self, tracked: Tracked, now: Now) -> None:
        """Set a session's spend to the sum of its stored charges.

        A session that comes by `record` has no file to read again. If its last record shows more
        than its charges, as after a lost store, the difference is recorded as a charge.
        """
        session, shown = tracked.session, tracked.session.spend
        totals = self._book.totals_of(session)
        if totals or shown:
            session.use_totals(totals := totals or Totals())
        if shown and totals and session.agent == EXTERNAL:
            at = to_seconds(session.updated_at) or now.wall
            for charge in totals.missing_from(shown, session.id, at):
                self._book.record(session, charge)

    def of_agent(self, agent: Agent, who: Identity, now: Now) -> Tracked | None:
        """Return a session, and begin it if it is new. None if another agent has that id."""
        tracked = self._directory.get(who.session) or self.begin(agent.new_session(who), now)
        return tracked if tracked.session.agent == agent.name else None

    def in_stream(self, stream: Stream, who: Identity, now: Now) -> Tracked | None:
        """Return a session as `of_agent` does, and have this stream feed it."""
        tracked = self.of_agent(stream.agent, who, now)
        if tracked and tracked.stream is not stream:
            stream.add(tracked)
        return tracked

    def in_file(self, agent: Agent, who: Identity, path: str | None, now: Now) -> Tracked | None:
        """Return a session as `of_agent` does, read from `path` unless it has a newer file."""
        tracked = self.of_agent(agent, who, now)
        if tracked is None or path is None or (tracked.stream and tracked.stream.path == path):
            return tracked
        own = tracked.stream if tracked.stream and tracked.stream.owner == who else None
        if shared := self._streams.by_path.get(path):
            if own is None and shared.agent is agent:
                shared.add(tracked)
        elif own is None:
            owner = None if isinstance(agent.layout, Database) else who
            self._streams.add(Stream(agent, path, owner)).add(tracked)
        elif _replaces(own, path):
            self._streams.move(own, path)
        return tracked

    def records(self, wanted: Filter) -> list[SessionRecord]:
        if not (wanted.session or wanted.run or wanted.cwd):
            return list(self.listed.values())
        family = (x.session.id for x in self._directory.family(wanted.session or ""))
        names = family if wanted.session else self.listed
        return [record for x in names if (record := self.listed.get(x)) and wanted.covers(record)]

    def has_ended(self, session: str) -> bool:
        tracked = self._directory.get(session)
        return tracked.life.phase is Phase.ENDED if tracked else self.forgotten.has_ended(session)

    def last_record(self, session: str) -> SessionRecord | None:
        """Return the final record of a session that has ended, if it ever had a level."""
        if (tracked := self._directory.get(session)) is None:
            return self.forgotten.last_record(session)
        has_record = tracked.life.phase is Phase.ENDED and tracked.session.mode is not None
        return tracked.session.record() if has_record else None

    # What can happen to one.

    def announce(self, tracked: Tracked, change: Change, written: Now, now: Now) -> None:
        """Make the events for what one row has done to a session. The row was `written` then."""
        session, life = tracked.session, tracked.life
        if change.closed:
            self.advance(tracked, Input.CLOSED, now)
        elif session.pct is not None:
            events = life.spoke(session, now, written.steady) if change.spoke else []
            events += life.changed(session, change, now)
            if events or life.is_announcing:
                self._publish(tracked, events, now)
        if life.is_announcing:  # also if this very row has made it so
            life.moved(now.steady)
        elif change.called and tracked.stream:
            tracked.stream.note_history_call()

    def hear_hook(self, tracked: Tracked, event: HookEvent, sent_at: float, now: Now) -> None:
        """Apply what a hook says of a session's activity."""
        tracked.session.crosscheck.hear(event.kind, sent_at)
        if tracked.stream:
            tracked.stream.doubt_format()
        if tracked.session.activity.hear_hook(event, sent_at):
            self._moved(tracked, now.steady, now)

    def hear_process(self, tracked: Tracked, turn: Turn | None, now: Now) -> None:
        """Apply what the client's process file says of a session's turn."""
        if turn != (activity := tracked.session.activity).process:
            activity.hear_process(turn, now)
            self._moved(tracked, now.steady_of((turn and to_seconds(turn.time)) or 0), now)

    def locate(self, tracked: Tracked, pid: int | None, pane: str | None, now: Now) -> None:
        """Show where a session runs. Its subagents run in the same place."""
        if tracked.life.phase is Phase.FORGOTTEN:  # a new session may have its id by now
            return
        for member in self._directory.with_descendants(tracked):
            if (member.session.pid, member.session.pane) != (pid, pane):
                member.session.runs_in(pid, pane)
                self.refresh(member, now)

    def reconsider(self, tracked: Tracked, now: Now) -> None:
        """Work out a session's record again, after its evidence or the settings have changed."""
        if tracked.life.phase is Phase.FORGOTTEN:  # a new session may have its id by now
            return
        self._pipeline.reconsider(session := tracked.session)
        self._publish(tracked, tracked.life.changed(session, Change(), now), now)

    def reconsider_family(self, tracked: Tracked, now: Now) -> None:
        """Reconsider a session, and its subagents, which share what it learns of a window."""
        for member in self._directory.family(tracked.session.id):
            if member is tracked or member.life.phase is not Phase.ENDED:
                self.reconsider(member, now)

    def refresh(self, tracked: Tracked, now: Now) -> None:
        """Show a change that makes no event, such as one of its spend."""
        self._publish(tracked, [], now)

    def advance(self, tracked: Tracked, input: Input, now: Now) -> None:
        """Give a session's state machine an input, and publish what follows."""
        before = tracked.life.phase
        self._after_input(tracked, before, tracked.life.advance(input, tracked.session, now), now)

    def spoke(self, tracked: Tracked, now: Now) -> None:
        """Note a sign of life from a session's client, which revives a session that had ended."""
        before = tracked.life.phase
        self._after_input(
            tracked, before, tracked.life.spoke(tracked.session, now, now.steady), now
        )

    def read_to_end(self, tracked: Tracked, now: Now) -> None:
        """Note that a session's file has nothing more, or that it has no file."""
        if (moved_at := self.stalls.last_moved_at(tracked, now)) is not None:
            self._moved(tracked, moved_at, now)
        if not tracked.life.is_announcing:
            self._catch_up(tracked, now)
        if tracked.stream:
            self._news.read[tracked] = None

    def tick(self, tracked: Tracked, now: Now) -> bool:
        """Let time pass for a session. Returns True if that changed its phase or its activity."""
        life, before, activity = tracked.life, tracked.life.phase, tracked.session.activity.name
        if self.stalls.check(tracked, now):
            self._announce_activity(tracked, now)
        if life.phase is not Phase.LIVE or life.is_idle(now, self.idle_timeout):
            self._keep_if_at_work(tracked, now)
            phase = life.phase
            self._after_input(
                tracked, phase, life.tick(tracked.session, now, self.idle_timeout), now
            )
        return life.phase is not before or tracked.session.activity.name != activity

    def read_afresh(self, stream: Stream, now: Now) -> None:
        """Have a file read again from its start. Its charges are known, and count only once."""
        for tracked in stream.sessions.values():
            self.advance(tracked, Input.FELL_BEHIND, now)
            tracked.start_over(stream.agent)
            self.save(tracked, can_wait=True)
        stream.rewind()
        self._streams.read_soon(stream)

    def save(self, tracked: Tracked, can_wait: bool = False) -> None:
        """Have a session stored: with the next commit, or with `can_wait`, some seconds later."""
        if tracked.life.phase is Phase.FORGOTTEN:
            return
        if tracked.stream:
            tracked.stream.note_unsaved(tracked)
        if not can_wait:
            self._changes.save(tracked.stream or tracked)
        elif tracked.stream:
            self._changes.save_as_cache(tracked.stream)
        else:
            self._changes.save_later(tracked)

    def _moved(self, tracked: Tracked, at: float, now: Now) -> None:
        for affected in self.stalls.moved(tracked, at, now):
            self._announce_activity(affected, now)

    def _catch_up(self, tracked: Tracked, now: Now) -> None:
        self._keep_if_at_work(tracked, now)
        before = tracked.life.phase
        events = tracked.life.read_to_end(tracked.session, now, self.idle_timeout)
        self._after_input(tracked, before, events, now)

    def _announce_activity(self, tracked: Tracked, now: Now) -> None:
        session, life = tracked.session, tracked.life
        name, is_read = session.activity.name, not self._streams.is_behind(tracked.stream)
        # With no process in sight, a lone prompt is more likely abandoned than stalled.
        needs_person = name in NEEDS_A_PERSON and (name != "stalled" or tracked.client)
        is_unlisted = life.phase in (Phase.DISCOVERING, Phase.LEAVING_UNREAD)
        if session.pct is None and needs_person and is_read and is_unlisted:
            session.show_without_level(session.activity.since or now.text)
            self._pipeline.reconsider(session)
            self._catch_up(tracked, now)
        elif life.is_announcing and name != life.announced_activity:
            self._publish(tracked, life.changed(session, Change(), now), now)
        if session.run:
            self._news.moved[tracked] = None

    def _after_input(
        self, tracked: Tracked, before: Phase, events: list[Message], now: Now
    ) -> None:
        """Do what follows if an input has moved a session to another phase."""
        phase = tracked.life.phase
        if phase is before:
            return
        self._publish(tracked, events, now)
        if phase in FINAL and before is not Phase.MISSING and tracked.session.run:
            self._news.left[tracked] = None  # a missing file may only be being written again
            self._changes.wake_engine()
        if phase is Phase.FORGOTTEN:
            self._forget(tracked, now)
        else:
            self.save(tracked, can_wait=not events and phase is not Phase.LEAVING)

    def _publish(self, tracked: Tracked, events: list[Message], now: Now) -> None:
        """Update a session's listed record, and emit its events."""
        name, record = tracked.session.id, tracked.life.record(tracked.session)
        if record is None:
            self.listed.pop(name, None)
        elif record != self.listed.get(name):
            self.listed[name] = record
            if self._are_observed():
                self._changes.emit([{"type": "observation", "time": now.text, **record}])
            self.save(tracked, can_wait=True)
        if tracked.session.run:
            self._news.records.append((tracked, record))
        if events:
            self._changes.emit(events)
            self.save(tracked)

    def _keep_if_at_work(self, tracked: Tracked, now: Now) -> None:
        """Keep a session from going idle during a long tool call, which writes nothing."""
        is_silent = now.steady - tracked.life.active_at > self.idle_timeout
        if is_silent and tracked.session.activity.is_under_way and tracked.life.phase not in FINAL:
            run, client = tracked.session.run, tracked.client
            if (run and self._is_run_open(run)) or (client and client.process.is_alive()):
                tracked.life.showed_life(now.steady)

    def _forget(self, tracked: Tracked, now: Now) -> None:
        self.forgotten.keep(tracked, now)
        self._directory.remove(tracked)
        self._changes.drop(tracked)
        self._store.delete(SESSIONS, tracked.session.id)
        if (stream := tracked.stream) is None:
            return
        stream.remove(tracked)
        stream.focus(now.wall - self.idle_timeout)
        if stream.owner and not stream.sessions:
            self._streams.release(stream)
            self._changes.drop(stream)
            stream.delete(self._store)


def _replaces(stream: Stream, new: str) -> bool:
    """Tell whether a second file of a session should be read in place of the stream's.

    A moved file should. Of two that both exist, the one with the later call wins over a backup.
    """
    if not os.path.exists(new) or not os.path.exists(stream.path):
        return os.path.exists(new)
    with suppress(OSError):
        theirs, ours = os.stat(new), os.stat(stream.path)
        is_older = stream.existed and theirs.st_mtime < ours.st_mtime
        if not (is_older or os.path.samestat(theirs, ours)):
            layout, reader = stream.agent.layout, stream.agent.reader
            new_time, old_time = (
                time_of_last_call(path, layout, reader(True)) for path in (new, stream.path)
            )
            return new_time > old_time
    return False
