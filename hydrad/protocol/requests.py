"""The requests, and the errors that a wrong one gets."""

import re
from collections.abc import Callable, Mapping
from datetime import date
from typing import Annotated, Any, Literal, NotRequired, Required, TypedDict, cast, get_args

from msgspec import Meta, ValidationError, convert
from msgspec.json import Decoder

from hydrad.hook import MAX_PAYLOAD
from hydrad.protocol import Message
from hydrad.protocol.bounds import LARGEST, Count, Id, Name, PathText
from hydrad.protocol.events import EVENT_TYPES
from hydrad.protocol.points import stop_point
from hydrad.protocol.records import CallSpend, Charges, RunLimits, RunRecord
from hydrad.protocol.spend import SpendOptions
from hydrad.system import jsonl

Seconds = Annotated[float, Meta(ge=0, le=LARGEST)]
Level = Annotated[int, Meta(ge=0, le=10**6)]


class StatusRequest(TypedDict):
    op: Literal["status"]
    session: NotRequired[Id | None]


class Subscribe(TypedDict, total=False):
    op: Required[Literal["subscribe"]]
    session: Id | None
    run: Id | None
    cwd: PathText | None
    types: list[Id] | None
    since: Annotated[int, Meta(ge=0)] | None
    epoch: Id | None


class RecordOptions(TypedDict, total=False):
    source: Literal["real", "estimate"]
    window: Annotated[int, Meta(ge=1, le=10**12)] | None
    cwd: PathText | None
    run: Id | None
    spend: CallSpend | None


class Record(RecordOptions):
    op: Literal["record"]
    session: Id
    model: Id
    used: Count
    within: NotRequired[Id | None]  # the run that the sender is in, which `run` outranks


class RunOptions(TypedDict, total=False):
    limits: RunLimits | None
    stop_at: Id | None
    advise: bool
    name: Annotated[str, Meta(min_length=1, max_length=100)] | None
    cwd: PathText | None
    parent: Id | None
    level: Level  # at which an agent would stand in the parent, as the environment has it


class RunStart(RunOptions):
    op: Literal["run.start"]


class RunCharge(Charges):
    op: Literal["run.charge"]
    run: Id


class RunEnd(TypedDict):
    op: Literal["run.end"]
    run: Id
    status: NotRequired[Annotated[int, Meta(ge=0, le=255)] | None]  # once its processes are gone


class RunStop(TypedDict):
    op: Literal["run.stop"]
    run: Id


class RunExtend(TypedDict):
    op: Literal["run.extend"]
    run: Id
    limits: RunLimits  # what to add to each


class RunList(TypedDict):
    op: Literal["run.list"]


class BudgetExtend(TypedDict):
    op: Literal["budget.extend"]
    budget: Id
    limits: RunLimits  # what to add to each
    session: NotRequired[Id | None]


class SessionStop(TypedDict):
    op: Literal["session.stop"]
    session: Id


class Spend(SpendOptions):
    op: Literal["spend"]
    progress: NotRequired[bool]  # send `progress` lines while files are read


# The rest are private: only hydrad's own programs send them.


class SpendStamps(TypedDict):
    """A forwarder asks which days have spend, and for a number that changes when a day's does."""

    op: Literal["spend.stamps"]


class SpendDays(TypedDict):
    """A forwarder asks for the totals of some days."""

    op: Literal["spend.days"]
    days: Annotated[list[date], Meta(max_length=100)]


class RunFacts(RunOptions):
    """What a supervisor says of its run in every request."""

    run: Id
    elapsed: Seconds
    program: NotRequired[Name]
    wraps: NotRequired[bool]  # its command is not itself an agent
    max_handoffs: NotRequired[Level]
    leg: NotRequired[Count]  # how many commands of hand-offs it has started
    agent: NotRequired[Name | None]  # whose client its command has the name of
    resume: NotRequired[bool]
    max_wait: NotRequired[Seconds | None]
    can_pause: NotRequired[bool]  # it can end its agent, and go on with the session later
    is_resting: NotRequired[bool]  # it has done the first of those, and waits to be woken
    folder: NotRequired[PathText | None]  # its temporary one, for the daemon to remove if it dies
    last_record: RunRecord | None  # None until the run has begun


class LastSession(TypedDict):
    """The session in which a run's work goes on."""

    id: str
    exists: bool


class HandBack(TypedDict):
    """Some of a supervisor's notes, for a daemon that has refused its request with `run_lost`.

    There is no reply. It sends them all, and then the request again on the same connection.
    """

    op: Literal["run.hand_back"]
    notes: list[Any]


class Supervise(RunFacts):
    """Start this run, or go on with it. Each reply is its record, and the `notes` that changed.

    The first reply also has the `last_session` of a run that may go on in one.

    A new one that names no parent, but is in a run's process tree, is not started. The one reply
    is `inside`, with that `run` and its `flags`, and the supervisor asks again as its child.
    Nor is one that would resume a run which is done. The one reply is `done`, with its `ending`.
    """

    op: Literal["run.supervise"]


class Finish(RunFacts):
    """A supervisor's last word on its run. It can be sent again."""

    op: Literal["run.finish"]
    timed_out: bool
    succeeded: NotRequired[bool]  # its command has exited with 0
    would_go_on: NotRequired[bool]  # its agent has exited, and another attempt could follow
    status: int | None  # None to get the latest record, and leave the run open
    why: NotRequired[PathText]
    interrupted: NotRequired[bool]  # by a signal to the supervisor


class Questions(TypedDict):
    """A supervisor offers to ask its agents' clients for their windows."""

    op: Literal["run.questions"]
    run: Id


class WindowQuestion(TypedDict):
    """Sent on that connection. The reply is one line: a size, or null."""

    agent: str
    pid: int
    model: str | None


class Hook(TypedDict, total=False):
    """The header before `size` bytes of a client's own payload."""

    op: Required[Literal["hook"]]
    size: Required[Annotated[int, Meta(ge=0, le=MAX_PAYLOAD)]]
    agent: Name
    statusline: bool
    run: Name
    supervised: bool
    level: Level  # how many agents of the run stand above this one, as the environment has it
    via: Name  # the registration that the client called
    invocation: Name  # the same each time that one hook process tries
    time: float
    patience: Seconds  # the hook waits this long for its answer, and can be asked for variables


class Feed(TypedDict):
    op: Literal["feed"]
    agent: Id
    pct: Annotated[int, Meta(ge=1, le=100)]


class Yield(TypedDict):
    """`hydrad serve` asks a daemon that was started on demand to make way."""

    op: Literal["yield"]


OfRuns = RunStart | RunCharge | RunExtend | RunStop | RunEnd | RunList
OfSpend = Spend | SpendStamps | SpendDays
Public = StatusRequest | Subscribe | Record | Spend | OfRuns | BudgetExtend | SessionStop
Request = Public | OfSpend | HandBack | Supervise | Questions | Finish | Hook | Feed | Yield


class Refused(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code

    def reply(self) -> Message:
        return {"type": "error", "code": self.code, "message": str(self)}


def _by_op(union: object) -> dict[str, Any]:
    def op(annotation: object) -> str:
        return annotation if isinstance(annotation, str) else op(get_args(annotation)[0])

    return {op(shape.__annotations__["op"]): shape for shape in get_args(union)}


_SHAPES = _by_op(Request)
_PUBLIC = _by_op(Public)
_OBJECT = Decoder(Message)
_NO_NUMBER = rb'"(\w{1,50})"\s*:\s*-?(?:NaN|Infinity|[\d.]{1,50}[eE]\+?\d{3})'  # as Python sends


def parse(line: bytes, as_numbers: Callable[[Message], Message] = dict) -> Request:
    """Raises Refused. `as_numbers` reads the amounts that are written with a unit."""
    try:
        given = jsonl.decode(_OBJECT, line)
    except jsonl.UNREADABLE as error:
        if amount := re.search(_NO_NUMBER, line):
            raise Refused("bad_request", _not_an_amount(amount[1].decode())) from None
        if isinstance(error, ValidationError):
            raise Refused("bad_request", str(error)[:500]) from None
        raise Refused("bad_json", f"send one JSON object a line: {error}") from None
    if (shape := _SHAPES.get(str(given.get("op")))) is None:
        raise Refused("unknown_op", f"`op` must be one of {', '.join(_PUBLIC)}")
    try:
        given = as_numbers(given)
        request = convert(given, shape)
        _check(request, given)
    except ValueError as error:
        raise Refused("bad_request", str(error)[:500]) from None
    return cast(Request, request)


def _check(request: Message, given: Message) -> None:
    """What the types cannot say."""
    if request["op"] in _PUBLIC:  # a supervisor that outlives an upgrade may send other fields
        _check_fields(request, given)
    amounts = {name: request[name] for name in request.keys() & Charges.__annotations__}
    for table in "limits", "spend":
        _check_fields(request.get(table) or {}, given.get(table) or {})
        amounts |= request.get(table) or {}
    for name, amount in amounts.items():
        if not isinstance(amount, str) and not 0 <= (amount or 0) <= LARGEST:
            raise ValueError(_not_an_amount(name))
    if request.get("stop_at"):
        request["stop_at"] = stop_point(request["stop_at"])
    if unknown := set(request.get("types") or ()) - EVENT_TYPES:
        known = ", ".join(sorted(EVENT_TYPES))
        raise ValueError(f"no event has the type {min(unknown)!r}; use any of {known}")


def _not_an_amount(field: str) -> str:
    return f"`{field}` must be a number from 0 to {LARGEST}"


def _check_fields(known: Mapping[str, object], given: Mapping[str, object]) -> None:
    """A misspelt field is refused: ignored, it would be a limit or filter that is not there."""
    if len(given) > len(known):
        raise ValueError(f"Object contains unknown field `{min(given.keys() - known.keys())}`")
