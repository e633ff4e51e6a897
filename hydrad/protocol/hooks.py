"""What any agent's hook can tell the daemon, and what the daemon can answer.

Each agent's dialect translates its client's own payloads to and from these.
"""

from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import force_setattr

from hydrad.protocol.records import ErrorName


class Identity(Struct, frozen=True, gc=False):
    session: str
    parent: str | None = None

    def __post_init__(self) -> None:
        if self.parent == self.session:  # some clients name the root of the tree, also in the root
            force_setattr(self, "parent", None)


class HookKind(Enum):
    STARTED = auto()  # a session or a subagent begins, or is resumed
    SUBMITTED = auto()  # a new prompt, from a client whose PROMPTED comes too late to keep it out
    PROMPTED = auto()  # a model call is about to be made, and could still be prevented
    TOOL_REQUESTED = auto()
    PERMISSION_REQUESTED = auto()  # the user is asked; the answer to this hook is always empty
    PERMISSION_ANSWERED = auto()
    TOOL_RETURNED = auto()  # from a client that cannot tell where a step ends
    STEP_ENDED = auto()  # every tool of one response has returned
    TURN_ENDED = auto()
    TURN_FAILED = auto()  # an API error has ended it
    EXITED = auto()  # a session or a subagent says goodbye
    STATUS_LINE = auto()
    OTHER = auto()


class Sighting(Struct, frozen=True):
    """What a payload shows of the session's model and context."""

    model: str | None = None
    chosen: bool = False  # the user has just switched to that model
    version: str | None = None
    model_window: int | None = None  # an upper bound on the size that it works against
    used: int = 0
    pct: int | None = None  # the client's own percentage of `used`
    total_usd: float | None = None  # the client's own running total
    total_seconds: float = 0.0  # for which that has been running
    resumed: bool = False  # a new process has taken the session up
    asked: str | None = None  # in place of `model`: the id as in `Setup.asked`, of its next call
    window: int | None = None  # the size that it works against, where it tells us outright
    compacts_at: int | None = None  # within that; None if it never does


class QuotaSighting(NamedTuple):
    window: str
    used_pct: float
    resets_at: float | None


class HookEvent(Struct, frozen=True):
    kind: HookKind
    who: Identity
    path: str | None = None  # the file that holds the session
    cwd: str | None = None
    depth: int = 0  # 0 for a main session
    sighting: Sighting = Sighting()
    call_ids: tuple[str, ...] = ()  # one for each tool call; empty text where it has none
    digest: str = ""  # of those calls: ids alone are not unique on every backend
    command: str = ""  # a digest of the shell command that is requested, or asked about
    spawns: bool = False  # the requested tool starts a subagent
    output_bytes: int = 0
    malformed: int = 0  # at TOOL_RETURNED, the calls that the client refused before any hook
    asks: bool = False  # the requested tool puts a question to the user
    answered: bool = False  # the turn has ended with a response, not an error or an interrupt
    leaves_work: bool = False  # the turn has ended, but its background work has not
    quota: tuple[QuotaSighting, ...] = ()
    started_by: str | None = None  # the session above it, where `depth` is only a lower bound
    logged_at: str = ""  # a client that writes late is up to date once it has a row of this time
    error: ErrorName | None = None  # that has ended the turn, or a limit that the client waits out
    resets_at: str | None = None  # when a usage limit ends
    # At PROMPTED: no new prompt, but more of the work under way, such as a subagent's result.
    is_mid_turn: bool = False
    wraps_up: bool = False  # the request compacts the context, or hands in a subagent's result
    turn: str = ""  # its id, from a client that can start a turn with no prompt
    needs_permission: bool = False  # another hook will be asked whether the requested tool may run
    ignores_answer: bool = False  # the client only informs us, so it would show no notice

    @property
    def starts_turn(self) -> bool:
        return self.kind in (HookKind.SUBMITTED, HookKind.PROMPTED) and not self.is_mid_turn


class Action(Enum):
    ALLOW = auto()  # which never grants a permission: the client goes on as it would have
    ADVISE = auto()
    DENY = auto()  # this tool must not run, and the agent is to stop where it can be stopped
    STOP = auto()  # the turn is to end, and all that it has brought stays in the context
    REJECT = auto()  # this prompt starts no turn, and stays out of the context


class Verdict(NamedTuple):
    action: Action
    text: str = ""
    lingers: bool = False  # the hook says so, and then keeps its client waiting to be ended
    notice: str = ""  # for the person, and never for the model
    # Why a standing budget or a person wants the turn to end, at a hook of any kind. The client
    # is to stay open and its session to go on later, so it must be stopped gently.
    holds: str = ""


ALLOW = Verdict(Action.ALLOW)

_BETWEEN_STEPS = HookKind.PROMPTED, HookKind.STEP_ENDED


def refusal(kind: HookKind, why: str) -> Verdict:
    """Holds an agent back where that is safe. One that is ending or compacting is never held."""
    if kind is HookKind.TOOL_REQUESTED:
        return Verdict(Action.DENY, f"hydrad: {why}")
    return Verdict(Action.STOP, f"hydrad: {why}") if kind in _BETWEEN_STEPS else ALLOW


def hold(event: HookEvent, why: str) -> Verdict:
    """Return the verdict that ends a turn gently: nothing is lost, and the session can go on.

    A turn that is ending is stopped too, since another hook could keep it going.
    """
    if event.wraps_up:
        return ALLOW
    if event.starts_turn:
        action = Action.REJECT
    elif event.kind is HookKind.TURN_ENDED:
        action = Action.STOP
    else:
        action = refusal(event.kind, why).action
    text = f"hydrad: {why}"
    return Verdict(action, "" if action is Action.ALLOW else text, holds=text)
