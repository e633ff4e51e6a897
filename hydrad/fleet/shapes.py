"""Any program can write to our subjects, so what is read there is checked against the protocol.

Hosts may run other releases, so only what viewers rely on is required. Unknown fields, names and
event types pass through.
"""

from types import UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    TypedDict,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

import msgspec

from hydrad.protocol import Message
from hydrad.protocol.events import SHAPES
from hydrad.protocol.records import (
    RUN_DEFAULTS,
    BudgetRecord,
    Counters,
    ModeName,
    QuotaRecord,
    RunRecord,
    SessionRecord,
    mode_risk,
)

# Viewers can do without these, and records from earlier releases lack some.
_OPTIONAL = {"mode_risk", "spend", "seq", "epoch", "status", "oldest", "hooked", "running_tools"}
_ACTIVITY = dict.fromkeys(("activity", "activity_since", "error", "resets_at"))
_OPTIONAL |= {*_ACTIVITY, "compacts_at", "run_name", "outcome", "why", "stall", "repeats"}
_OPTIONAL |= {"pid", "pane", "project"}
_MADE_BY_VIEWERS = "status", "disconnected", "observation", "host_lost", "host_back"
_PERCENTAGE = Annotated[int, msgspec.Meta(ge=0, le=100)]
_BOUNDED = {  # by name and type: a run has no level until one of its sessions has
    ("pct", int): _PERCENTAGE,
    ("pct", int | None): _PERCENTAGE | None,
    ("history", list[int]): list[_PERCENTAGE],
}


class _Envelope(TypedDict):
    type: str
    time: str
    host: str


def _lenient(shape: Any) -> Any:
    """The same type, taking any name where it lists some. Only the modes are fixed."""
    if is_typeddict(shape):
        required = shape.__required_keys__ - _OPTIONAL
        if "running_tools" in required:
            required -= RUN_DEFAULTS.keys()
        elif shape is Counters:
            required = {"elapsed"}
        fields: list[Any] = [
            (
                name,
                _BOUNDED.get((name, hint)) or _lenient(hint),
                *(() if name in required else [None]),
            )
            for name, hint in get_type_hints(shape).items()
        ]
        return msgspec.defstruct(shape.__name__, fields, kw_only=True)
    if get_origin(shape) in (Union, UnionType):
        return Union[tuple(map(_lenient, get_args(shape)))]  # noqa: UP007
    return str if get_origin(shape) is Literal and shape != ModeName else shape


_SESSION, _RUN, _BUDGET = map(_lenient, (SessionRecord, RunRecord, BudgetRecord))
_EVENTS = {kind: _lenient(shape) for kind, shape in SHAPES.items()}


def record(data: bytes) -> Message | None:
    """None for a deleted key, and for what is no session or run."""
    try:
        message = msgspec.json.decode(data, type=Message)
        msgspec.convert(message, _SESSION if "session" in message else _RUN)
    except ValueError:
        return None
    if "session" not in message:
        return RUN_DEFAULTS | message
    return _ACTIVITY | message | {"mode_risk": mode_risk(message)}


def budget(data: bytes) -> Message | None:
    """None for a deleted key, and for what is no budget."""
    try:
        message = msgspec.json.decode(data, type=Message)
        msgspec.convert(message, _BUDGET)
    except ValueError:
        return None
    return message


def quota(records: list[Message]) -> list[Message]:
    try:
        msgspec.convert(records, list[QuotaRecord])
    except ValueError:
        return []
    return records


def event(data: bytes) -> Message | None:
    try:
        message = msgspec.json.decode(data, type=Message)
        kind = msgspec.convert(message, _Envelope)["type"]
        msgspec.convert(message, _EVENTS.get(kind, _Envelope))
    except ValueError:
        return None
    return None if kind in _MADE_BY_VIEWERS else message
