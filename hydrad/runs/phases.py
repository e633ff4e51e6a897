"""A run's life: one state machine. `TRANSITIONS` is all that moves it.

docs/contributing/architecture.md draws the table.
"""

from collections.abc import Mapping
from enum import StrEnum, auto
from typing import Any, Literal

from msgspec import Struct

from hydrad.budget.limits import BY_NAME
from hydrad.protocol.records import LimitName, PauseReason, Stopped
from hydrad.system.times import to_seconds, to_text

# Why a run stops. `hydrad.runs.endings` has a row for each.
Reason = LimitName | Literal["budget"] | Stopped


class Phase(StrEnum):
    """Where a run is in its life."""

    WORKING = auto()
    FULL = auto()  # its context is at `--stop-at`, and it is about to hand off
    WRITING_NOTE = auto()  # its agent writes the note for the next session
    PAUSED = auto()  # it waits for a reset, or for an outage to pass
    STOPPING = auto()  # it has a reason to end, and waits for its processes to do so
    ENDED = auto()


class Input(StrEnum):
    """Something that happens to a run, and may move it to another phase."""

    FILLED = auto()  # its context has reached `--stop-at`, with a hand-off left
    RELAUNCHED = auto()  # its supervisor has ended one command, and starts the next
    MUST_WAIT = auto()
    WOKE = auto()
    MUST_STOP = auto()
    FINISHED = auto()  # its processes are gone, or its owner has let go of it


# An input that a phase does not list leaves it as it is. So the first reason to stop stays.
TRANSITIONS: dict[Phase, dict[Input, Phase]] = {
    Phase.WORKING: {
        Input.FILLED: Phase.FULL,
        Input.MUST_WAIT: Phase.PAUSED,
        Input.MUST_STOP: Phase.STOPPING,
        Input.FINISHED: Phase.ENDED,
    },
    Phase.FULL: {
        Input.RELAUNCHED: Phase.WRITING_NOTE,
        Input.MUST_WAIT: Phase.PAUSED,
        Input.MUST_STOP: Phase.STOPPING,
        Input.FINISHED: Phase.ENDED,
    },
    Phase.WRITING_NOTE: {
        Input.RELAUNCHED: Phase.WORKING,
        Input.MUST_WAIT: Phase.PAUSED,
        Input.MUST_STOP: Phase.STOPPING,
        Input.FINISHED: Phase.ENDED,
    },
    # A hand-off that a pause has cut short begins again, as the context is still full.
    Phase.PAUSED: {
        Input.WOKE: Phase.WORKING,
        Input.MUST_STOP: Phase.STOPPING,
        Input.FINISHED: Phase.ENDED,
    },
    Phase.STOPPING: {
        Input.FINISHED: Phase.ENDED,
    },
    Phase.ENDED: {},
}


class Pause(Struct, frozen=True, gc=False):
    """What a paused run waits for, and until when."""

    reason: PauseReason
    until: float  # on the wall clock, which goes on while a laptop is suspended


class State(Struct, frozen=True, gc=False):
    """A run's phase, with the reason or the pause that goes with it."""

    phase: Phase = Phase.WORKING
    reason: Reason | None = None  # while it is set, the run's agents are refused
    left_note_unwritten: bool = False  # it stopped or ended in `WRITING_NOTE`
    pause: Pause | None = None  # set in `PAUSED`, when they are refused too

    def after(
        self, input: Input, reason: Reason | None = None, pause: Pause | None = None
    ) -> "State":
        """Return the state after an input. `MUST_STOP` has a reason, and `MUST_WAIT` a pause."""
        phase = TRANSITIONS[self.phase].get(input)
        if phase is None:
            return self
        if input in (Input.RELAUNCHED, Input.MUST_WAIT, Input.WOKE):
            return State(phase, pause=pause)
        if input is Input.FILLED:
            return State(phase, "stop_at")
        return State(phase, reason or self.reason, self.is_handing_off)

    @property
    def is_handing_off(self) -> bool:
        return self.phase is Phase.WRITING_NOTE or self.left_note_unwritten

    @property
    def is_at_a_limit(self) -> bool:
        """Whether the reason to stop is a limit or a budget, which a record shows as `exceeded`."""
        return self.reason in BY_NAME or self.reason == "budget"

    def record(self) -> dict[str, Any]:
        """Return the fields in which a run's record shows this state."""
        is_limit = self.is_at_a_limit
        return {
            "exceeded": self.reason if is_limit else None,
            "stopped": None if is_limit else self.reason,
            "handing_off": self.is_handing_off,
            "paused_until": to_text(self.pause.until) if self.pause else None,
            "paused_for": self.pause.reason if self.pause else None,
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "State":
        """Return the state of an open run. Records of release 0.1.0 know nothing of hand-offs."""
        reason, is_handing_off = record["exceeded"] or record["stopped"], record.get("handing_off")
        if until := to_seconds(record.get("paused_until") or ""):
            return cls(Phase.PAUSED, pause=Pause(record["paused_for"], until))
        if reason is None:
            return cls(Phase.WRITING_NOTE if is_handing_off else Phase.WORKING)
        has_hand_off_left = record.get("handoffs", 0) < record.get("max_handoffs", 0)
        if reason == "stop_at" and has_hand_off_left and not is_handing_off:
            return cls(Phase.FULL, reason)
        return cls(Phase.STOPPING, reason, bool(is_handing_off))


def events_between(announced: Phase | None, state: State) -> list[str]:
    """Return the types of the events that take a subscriber from one phase to a later state."""
    events = ["run_started"] if announced is None else []
    if announced is Phase.WRITING_NOTE and state.phase is Phase.WORKING:
        events.append("run_handed_off")
    if announced is not Phase.PAUSED and state.phase is Phase.PAUSED:
        events.append("run_paused")
    if announced is Phase.PAUSED and state.phase is Phase.WORKING:
        events.append("run_resumed")
    if announced is not Phase.STOPPING and state.phase is Phase.STOPPING:
        events.append("limit_exceeded" if state.is_at_a_limit else "run_stopped")
    return events
