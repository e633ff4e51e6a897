"""What a reader can learn from one record, whatever the agent: numbers and ids, never text."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from hydrad.context.tracker import Snapshot, Source
from hydrad.protocol.hooks import Identity
from hydrad.protocol.records import ErrorName
from hydrad.spend.rates import Product, Usage

# Kinds of text that differ in tokens a byte. A listing is what a command or a search prints.
Text = Literal["prose", "code", "listing"]
TurnState = Literal["working", "ready", "waiting", "failed", "limited"]


class _Observation(Struct, frozen=True, gc=False, tag=True, array_like=True):
    """Tagged, so that it can pass from one process to another."""


class Setup(_Observation, frozen=True):
    """The model, client or folder that the session works with. Sent when one changes."""

    model: str | None
    exact: bool = True  # False where the id may have lost its `[1m]`
    version: str | None = None
    window: int | None = None  # if the agent states the size it works against
    cwd: str | None = None
    asked: str | None = None  # the id that the client asked for, if `model` is who answered
    stands_in: bool = False  # for this turn only, in place of the user's model


class Call(_Observation, frozen=True):
    """A new model call, and the context it had."""

    time: str
    used: int


class Output(_Observation, frozen=True):
    """A block of the latest response, which `used` does not yet include."""

    time: str
    tokens: int  # of the whole response so far; old clients write a placeholder
    size: int  # bytes of this block
    tool: str | None = None  # the id of the tool call, if the block is one
    ends_turn: bool = False


class Input(_Observation, frozen=True):
    """Something that the next call will carry: a tool result, a prompt or an attachment."""

    time: str
    size: int
    images: int = 0
    prompt: bool = False
    early: bool = False  # it answers a call that is not logged yet, and so is no part of that call
    text: Text = "code"


class Level(_Observation, frozen=True):
    """The context as reported, with no call behind it."""

    time: str
    used: int
    source: Source = "real"


class Compaction(_Observation, frozen=True):
    time: str
    kept: int | None = None  # a lower bound on the tokens left
    unrecorded: bool = False  # the call that made it has no row, so its cost is estimated


class Spent(_Observation, frozen=True):
    """A response that this session pays for.

    `key` identifies the response among all of its agent's. It is the same in every copy of the
    file, and differs between responses even where a gateway repeats its ids. If a later row has
    more of the same response, send the whole of it again under the same key.
    """

    time: str
    key: str
    product: Product
    usage: Usage
    stated_usd: float | None = None  # what the client says that it cost


class Responding(_Observation, frozen=True):
    """A response has begun, from a client that records its usage in a later row."""

    time: str


class Unmetered(_Observation, frozen=True):
    """A response whose usage is missing, in whole or in part."""

    time: str


class Stated(_Observation, frozen=True):
    """The client's own running total, which takes in its subagents and its side calls."""

    usd: float
    began: str  # when that total was 0
    seconds: float  # for which it has been running
    exact: bool = True  # False where `began` is only worked out from `seconds`
    models: tuple[
        str, ...
    ] = ()  # that are in it, where it says; "" for one that it could not price


class Copied(_Observation, frozen=True):
    """A response that a fork took over, and does not pay for."""

    time: str
    owner: str = ""  # the session that did, where the row says


class Steps(_Observation, frozen=True):
    """Work that a run's budget counts, as the transcript shows it."""

    steps: int = 0  # responses that used tools
    calls: int = 0
    output_bytes: int = 0


class Levels(_Observation, frozen=True):
    """The word of an agent that keeps its own percentages."""

    pct: int | None  # None if it no longer knows
    history: list[int]
    models: list[Snapshot]


class Turn(_Observation, frozen=True):
    """Where the turn stands. Sent at each prompt, and when that changes."""

    time: str
    state: TurnState
    resets_at: str | None = None  # when a `limited` session can go on
    prompted: bool = False  # a new prompt, which ends any loop
    may_be_over: bool = False  # if it falls still after an answer, it is `ready`, not `stalled`
    retries: bool = False  # a `limited` client stays busy, and goes on by itself after the reset
    # Why it `failed`, if that is known. While `working`: the error that the client may yet retry.
    error: ErrorName | None = None


class Tool(_Observation, frozen=True):
    """A tool has returned, so the turn is `working`. `agents/shared/tools.py` makes the digests."""

    time: str
    call: int
    result: int
    is_empty: bool = False  # the row says that there was no output, and does not just lack it


class Denied(_Observation, frozen=True):
    """The client has refused a tool for want of permission. A hook's refusal is not that."""

    time: str


class Quota(_Observation, frozen=True):
    """How much of one of the account's usage limits is gone."""

    time: str
    window: str  # `five_hour`, `seven_day`, or the client's own name for another
    used_pct: float
    resets_at: str | None = None


class About(_Observation, frozen=True):
    """Comes first in a record that is not about the session that owns the file."""

    who: Identity


Observation = (
    Setup
    | Call
    | Output
    | Input
    | Level
    | Compaction
    | Spent
    | Responding
    | Unmetered
    | Stated
    | Copied
    | Steps
    | Levels
    | Turn
    | Tool
    | Denied
    | Quota
    | About
)


def moves_no_figure(row: Sequence[Observation]) -> bool:
    """Tell whether a row only shows that there was a response."""
    is_single = len(row) == 1 or (len(row) == 2 and type(row[0]) is About)
    return is_single and type(row[-1]) in (Responding, Unmetered, Copied)
