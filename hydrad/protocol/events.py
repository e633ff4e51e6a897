"""The events, and the choice that a subscriber makes among them."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict, get_args

from hydrad.protocol import Message
from hydrad.protocol.records import (
    ActivityName,
    BudgetRecord,
    BudgetStateName,
    LimitName,
    ModeName,
    OutcomeName,
    QuotaRecord,
    RunRecord,
    SessionRecord,
    Status,
)

Reason = Literal["discovered", "level", "risk", "forecast", "compaction", "window"]
EndReason = Literal["exit", "idle", "died"]


class _Timed(TypedDict):
    time: str


class _Logged(_Timed):
    seq: int
    epoch: str
    late: NotRequired[bool]
    fleet_seq: NotRequired[int]
    fleet_epoch: NotRequired[str]


_From = TypedDict("_From", {"from": ModeName | None})


class ModeEvent(SessionRecord, _Logged, _From):
    type: Literal["mode"]
    to: ModeName
    reason: Reason


_FromActivity = TypedDict("_FromActivity", {"from": ActivityName | None})


class ActivityEvent(SessionRecord, _Logged, _FromActivity):
    type: Literal["activity"]
    to: ActivityName


class CompactedEvent(SessionRecord, _Logged):
    type: Literal["compacted"]
    before: int


class EndedEvent(SessionRecord, _Logged):
    type: Literal["ended"]
    reason: EndReason


class ObservationEvent(SessionRecord, _Timed):
    type: Literal["observation"]


class RunStartedEvent(RunRecord, _Logged):
    type: Literal["run_started"]


class LimitExceededEvent(RunRecord, _Logged):
    type: Literal["limit_exceeded"]
    limit: LimitName | Literal["budget"]
    maximum: float | None


class RunExtendedEvent(RunRecord, _Logged):
    type: Literal["run_extended"]


class RunHandedOffEvent(RunRecord, _Logged):
    type: Literal["run_handed_off"]


class RunPausedEvent(RunRecord, _Logged):
    type: Literal["run_paused"]


class RunResumedEvent(RunRecord, _Logged):
    type: Literal["run_resumed"]


class RunStoppedEvent(RunRecord, _Logged):
    type: Literal["run_stopped"]


class RunEndedEvent(RunRecord, _Logged):
    type: Literal["run_ended"]
    status: int | None
    outcome: OutcomeName
    why: str
    limit: NotRequired[LimitName]
    maximum: NotRequired[float]


_FromState = TypedDict("_FromState", {"from": BudgetStateName})


class BudgetEvent(_Logged, _FromState):
    """A `BudgetRecord`. One about a run's own limits has `run`, and `per` is "run"."""

    type: Literal["budget"]
    to: BudgetStateName
    name: str | None
    per: str
    session: str | None
    run: NotRequired[str]
    limits: dict[str, Any]
    counters: dict[str, float]
    exceeded: str | None
    nearing: str | None
    state: BudgetStateName
    resets_at: str | None
    quota_window: NotRequired[str | None]


class QuotaEvent(QuotaRecord, _Logged, _FromState):
    """At a reset, `to` is "ok", `used_pct` is 0, and the next reset is not known yet."""

    type: Literal["quota"]
    to: BudgetStateName


class HostLostEvent(_Timed):
    type: Literal["host_lost"]
    host: str
    reason: str


class HostBackEvent(_Timed):
    type: Literal["host_back"]
    host: str


class GapEvent(_Timed):
    type: Literal["gap"]
    host: str
    epoch: str
    oldest: int


class Disconnected(TypedDict):
    """From the client itself, when its connection breaks."""

    type: Literal["disconnected"]


LoggedEvent = (
    ModeEvent
    | ActivityEvent
    | CompactedEvent
    | EndedEvent
    | RunStartedEvent
    | LimitExceededEvent
    | RunExtendedEvent
    | RunHandedOffEvent
    | RunPausedEvent
    | RunResumedEvent
    | RunStoppedEvent
    | RunEndedEvent
    | BudgetEvent
    | QuotaEvent
)
HostEvent = HostLostEvent | HostBackEvent | GapEvent  # only in a fleet
Event = LoggedEvent | ObservationEvent | HostEvent
Update = Status | Event | Disconnected  # what a subscription yields


def _by_type(union: object) -> dict[str, Any]:
    return {get_args(shape.__annotations__["type"])[0]: shape for shape in get_args(union)}


SHAPES = _by_type(Event)
LOGGED_TYPES = frozenset(_by_type(LoggedEvent))
RUN_TYPES = frozenset(x for x in LOGGED_TYPES if "running_tools" in SHAPES[x].__annotations__)
SESSION_TYPES = frozenset(x for x in LOGGED_TYPES if "history" in SHAPES[x].__annotations__)
HOST_TYPES = frozenset(_by_type(HostEvent))
EVENT_TYPES = LOGGED_TYPES | {"observation"}


def record_in(event: Mapping[str, Any]) -> Message:
    """The session, run or budget that an event of a known type carries, with any newer fields."""
    record: type = SessionRecord if "session" in event else RunRecord
    if event["type"] == "budget":
        record = BudgetRecord
    own = SHAPES[event["type"]].__annotations__.keys() - record.__annotations__.keys()
    return {name: value for name, value in event.items() if name not in own}


class Filter(NamedTuple):
    """What a subscriber asked for."""

    session: str | None = None  # with its subagents
    run: str | None = None  # an id or a name
    cwd: str | None = None  # this folder and those below it
    types: frozenset[str] | None = None  # None is all but observations, also types yet to come

    @property
    def observes(self) -> bool:
        return self.takes("observation")

    def takes(self, kind: str) -> bool:
        return kind != "observation" if self.types is None else kind in self.types

    def covers(self, record: Mapping[str, Any]) -> bool:
        """Is this session, run or event about something that was asked for?"""
        if self.session and self.session not in (record.get("session"), record.get("parent")):
            return False
        names = map(record.get, ("run", "name", "run_name")) if "run" in record else ()
        if self.run and self.run not in names:  # a standing budget has a `name` too
            return False
        if self.cwd:
            folder = record.get("cwd")
            return folder is not None and f"{folder}/".startswith(f"{self.cwd.rstrip('/')}/")
        return True

    def wants(self, event: Mapping[str, Any]) -> bool:
        return self.takes(event.get("type", "")) and self.covers(event)
