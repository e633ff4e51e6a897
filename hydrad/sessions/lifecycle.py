"""A session's life: one state machine, with inputs and the time in, and events out.

`TRANSITIONS` is all that moves it. The events follow from the phases: an announcing phase tells of
each change, a silent one keeps showing the last record, and a final one closes the chain. So every
chain is unbroken, and history never makes news. docs/contributing/architecture.md draws the table.
"""

import math
from collections.abc import Mapping
from enum import StrEnum, auto
from typing import Any, cast

from msgspec import Struct

from hydrad.context import Mode
from hydrad.protocol import Message
from hydrad.protocol.events import record_in
from hydrad.protocol.records import ActivityName, SessionRecord, mode_risk
from hydrad.sessions.pipeline import Change
from hydrad.sessions.session import Session
from hydrad.system.times import Now, to_seconds

EXIT_GRACE = 1.0  # a client writes its last lines after its goodbye, and a file may only be moving
RESTAMPING = 0.05  # a fork may give the history that it copies the time of the copying


class Phase(StrEnum):
    DISCOVERING = auto()  # not listed yet: what its source holds is history
    LIVE = auto()
    CATCHING_UP = auto()  # listed, but its source has gained history that is still being read
    MISSING = auto()  # listed, but its source is gone or empty
    LEAVING = auto()  # it has said goodbye
    LEAVING_UNREAD = auto()  # the same, with history still to be read
    ENDED = auto()
    FORGOTTEN = auto()


class Input(StrEnum):
    CALLED = auto()  # a model call that is no history
    CAUGHT_UP = auto()  # its source is read to the end, and shows a recent level
    FELL_BEHIND = auto()  # the daemon was down or suspended, or the source was replaced
    SOURCE_LOST = auto()
    SPOKE = auto()  # a hook, a `record`, or a level that the agent stated
    SAID_GOODBYE = auto()
    CLOSED = auto()  # it is over, and will write nothing more
    DIED = auto()  # its process is gone. After a goodbye, that is no news
    GRACE_OVER = auto()
    WENT_IDLE = auto()


# An input that a phase does not list leaves it as it is.
TRANSITIONS: dict[Phase, dict[Input, Phase]] = {
    Phase.DISCOVERING: {
        Input.CALLED: Phase.LIVE,
        Input.CAUGHT_UP: Phase.LIVE,
        Input.FELL_BEHIND: Phase.DISCOVERING,
        Input.SAID_GOODBYE: Phase.LEAVING_UNREAD,
        Input.CLOSED: Phase.ENDED,
        Input.DIED: Phase.ENDED,
        Input.WENT_IDLE: Phase.FORGOTTEN,
    },
    Phase.LIVE: {
        Input.FELL_BEHIND: Phase.CATCHING_UP,
        Input.SOURCE_LOST: Phase.MISSING,
        Input.SAID_GOODBYE: Phase.LEAVING,
        Input.CLOSED: Phase.ENDED,
        Input.DIED: Phase.ENDED,
        Input.WENT_IDLE: Phase.FORGOTTEN,
    },
    Phase.CATCHING_UP: {
        Input.CAUGHT_UP: Phase.LIVE,
        Input.SOURCE_LOST: Phase.MISSING,
        Input.SAID_GOODBYE: Phase.LEAVING_UNREAD,
        Input.CLOSED: Phase.ENDED,
        Input.DIED: Phase.ENDED,
        Input.WENT_IDLE: Phase.FORGOTTEN,
    },
    Phase.MISSING: {
        Input.CAUGHT_UP: Phase.LIVE,
        Input.SAID_GOODBYE: Phase.LEAVING_UNREAD,
        Input.CLOSED: Phase.ENDED,
        Input.DIED: Phase.ENDED,
        Input.GRACE_OVER: Phase.ENDED,
    },
    Phase.LEAVING: {
        Input.FELL_BEHIND: Phase.LEAVING_UNREAD,
        Input.SPOKE: Phase.LIVE,
        Input.CLOSED: Phase.ENDED,
        Input.GRACE_OVER: Phase.ENDED,
    },
    Phase.LEAVING_UNREAD: {
        Input.CAUGHT_UP: Phase.LEAVING,
        Input.SPOKE: Phase.CATCHING_UP,
        Input.CLOSED: Phase.ENDED,
        Input.GRACE_OVER: Phase.ENDED,
    },
    Phase.ENDED: {
        Input.CALLED: Phase.DISCOVERING,
        Input.SPOKE: Phase.DISCOVERING,
        Input.WENT_IDLE: Phase.FORGOTTEN,
    },
    Phase.FORGOTTEN: {},
}
ANNOUNCING = frozenset({Phase.LIVE, Phase.LEAVING})
FINAL = frozenset({Phase.ENDED, Phase.FORGOTTEN})
_END_REASONS = {Input.WENT_IDLE: "idle", Input.DIED: "died"}


class Life(Struct, gc=False):
    """Each method turns a fact into inputs, and returns the events that follow."""

    phase: Phase
    entered_at: float  # on the steady clock, like `active_at`
    active_at: float  # the agent's latest sign of life
    history_until: float  # a call that is dated after this is no history
    announced: Mode | None = None  # where its chain stands; None while it has no open chain
    shown: SessionRecord | None = None  # its last record, while it is silent
    compacted_unheard: bool = False
    announced_activity: ActivityName | None = None  # where that chain stands
    moved_at: float = -math.inf  # its latest progress, or a subagent's; on the steady clock

    @classmethod
    def begin(cls, now: Now, phase: Phase = Phase.DISCOVERING) -> "Life":
        return cls(phase, now.steady, now.steady_of(0), now.wall + RESTAMPING)

    @property
    def is_announcing(self) -> bool:
        return self.phase in ANNOUNCING

    def record(self, session: Session) -> SessionRecord | None:
        """What a status shows of it."""
        if self.announced is None:
            return None
        return session.record() if self.phase in ANNOUNCING else self.shown

    def is_idle(self, now: Now, idle_timeout: float) -> bool:
        # One that is not listed is kept for as long, so that its source is not read over and over.
        since = (
            self.active_at if self.announced is not None else max(self.active_at, self.entered_at)
        )
        return now.steady - since > idle_timeout

    def changed(self, session: Session, change: Change, now: Now) -> list[Message]:
        """Its figures may have moved."""
        if self.phase not in ANNOUNCING:
            self.compacted_unheard |= change.compacted_from is not None
            called_at = (to_seconds(session.updated_at) or 0) if change.called else 0
            is_news = self.history_until < called_at <= now.wall + RESTAMPING
            return self.advance(Input.CALLED, session, now) if is_news else []
        if change.compacted_from is None:
            is_told = (
                session.mode is self.announced and session.activity.name == self.announced_activity
            )
            return [] if is_told else self._announce(session, now)
        compacted = _event("compacted", session.record(), now, before=change.compacted_from)
        return [compacted, *self._announce(session, now)]

    def showed_life(self, at: float) -> None:
        self.active_at = max(self.active_at, at)

    def moved(self, at: float) -> None:
        """Note progress of the session or of one of its subagents, on the steady clock."""
        self.moved_at = max(self.moved_at, at)

    def skip_activity(self, name: ActivityName | None) -> None:
        """Treat an activity as announced, so that it makes no event."""
        self.announced_activity = name

    def spoke(self, session: Session, now: Now, at: float) -> list[Message]:
        self.showed_life(at)
        return self.advance(Input.SPOKE, session, now)

    def read_to_end(self, session: Session, now: Now, idle_timeout: float) -> list[Message]:
        if self.phase in ANNOUNCING:
            return []
        if session.mode is None:  # no call yet, or the source was emptied
            return [] if self.announced is None else self.advance(Input.SOURCE_LOST, session, now)
        # Its rows date it, never its file: a copy or a `touch` is no sign of life.
        self.showed_life(now.steady_of(to_seconds(session.updated_at) or 0))
        if now.steady - self.active_at <= idle_timeout:
            return self.advance(Input.CAUGHT_UP, session, now)
        return self.tick(session, now, idle_timeout)

    def tick(self, session: Session, now: Now, idle_timeout: float) -> list[Message]:
        """Time has passed, and its source has nothing new."""
        if Input.GRACE_OVER in TRANSITIONS[self.phase]:
            is_over = now.steady - self.entered_at >= EXIT_GRACE
            return self.advance(Input.GRACE_OVER, session, now) if is_over else []
        is_idle = self.is_idle(now, idle_timeout)
        return self.advance(Input.WENT_IDLE, session, now) if is_idle else []

    def advance(self, input: Input, session: Session, now: Now) -> list[Message]:
        if (phase := TRANSITIONS[self.phase].get(input)) is None:
            return []
        record, was_announcing = self.record(session), self.phase in ANNOUNCING
        self.phase, self.entered_at = phase, now.steady
        self.shown = None if phase in ANNOUNCING | FINAL else record
        if phase is Phase.DISCOVERING:
            self.history_until = now.wall + RESTAMPING
        elif phase in FINAL:
            self.announced = self.announced_activity = None
            last_row = now.wall if input is Input.DIED else to_seconds(session.updated_at)
            self.history_until = last_row or self.history_until
            reason = _END_REASONS.get(input, "exit")
            return [_event("ended", record, now, reason=reason)] if record else []
        elif phase in ANNOUNCING:
            if record and not was_announcing:
                self._explain_net_change(session, record)
            self.compacted_unheard = False
            return self._announce(session, now)
        return []

    def continue_from(self, event: Mapping[str, Any], now: Now) -> None:
        """Take up the chain at a logged `mode` or `ended` event that the store had not seen."""
        self.showed_life(now.steady_of(to_seconds(event["time"]) or 0))
        if event["type"] == "mode":
            self.phase, self.announced = Phase.CATCHING_UP, Mode.parse(event["to"])
            self.shown = cast(SessionRecord, record_in(event) | {"mode_risk": mode_risk(event)})
        else:
            self.phase, self.announced, self.shown = Phase.ENDED, None, None
            self.history_until = to_seconds(event["updated_at"]) or now.wall

    def continue_activity_from(self, event: Mapping[str, Any]) -> None:
        """The same for the other chain, at its last `activity` or `ended` event."""
        is_open = self.announced is not None and event["type"] == "activity"
        self.announced_activity = event["to"] if is_open else None
        if is_open and self.shown and self.shown.get("activity") != event["to"]:
            names = "activity", "activity_since", "error", "resets_at"
            told = {name: event.get(name) for name in names}  # older logs have no `error`
            self.shown = cast(SessionRecord, self.shown | told)

    def lose_chain(self) -> None:
        """The log no longer holds its chain, so the next event must start one."""
        self.announced_activity = None
        if self.announced is not None:
            self.phase, self.announced, self.shown = Phase.DISCOVERING, None, None

    def _announce(self, session: Session, now: Now) -> list[Message]:
        return self._announce_mode(session, now) + self._announce_activity(session, now)

    def _announce_activity(self, session: Session, now: Now) -> list[Message]:
        old, new = self.announced_activity, session.activity.name
        if new is None or new == old or self.announced is None:
            return []
        self.announced_activity = new
        return [_event("activity", session.record(), now, **{"from": old, "to": new})]

    def _announce_mode(self, session: Session, now: Now) -> list[Message]:
        """The next link of its chain: from the mode last announced to the current one."""
        old, self.announced = self.announced, session.mode
        if old is session.mode:
            return []
        link = {
            "from": None if old is None else str(old),
            "to": str(session.mode),
            "reason": "discovered" if old is None else session.reason,
        }
        return [_event("mode", session.record(), now, **link)]

    def _explain_net_change(self, session: Session, before: SessionRecord) -> None:
        if self.compacted_unheard and (session.mode or 0) < (self.announced or 0):
            session.explain_mode("compaction")
        elif session.record()["window"] != before["window"]:
            session.explain_mode("window")
        elif session.mode is session.band and before["mode"] == before["band"]:
            session.explain_mode("level")


def _event(kind: str, record: SessionRecord, now: Now, **fields: object) -> Message:
    return {"type": kind, "time": now.text, **fields, **record}
