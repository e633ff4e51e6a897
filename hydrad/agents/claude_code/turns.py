"""What Claude Code's rows say of the turn, and of the account's quota."""

from typing import NamedTuple

from msgspec import Raw, Struct

from hydrad.agents.tools import call_digest
from hydrad.protocol.bounds import EpochSeconds, Name
from hydrad.sessions.observations import Observation, Quota, Turn, TurnState
from hydrad.system.times import to_text

ASKING_TOOLS = "AskUserQuestion", "ExitPlanMode"
INTERRUPTED = "[Request interrupted by user"
# The user's rows that the client answers by itself, such as `/cost`.
LOCAL = "<command-name>", "<local-command-", "<bash-"
SENT_BACK = "Stop hook feedback"  # the same turn goes on

_LABELLED_TOOLS = frozenset({"Bash", "PowerShell", "Agent", "Task", "Monitor"})
_LABELS = ("description",)


class Stage(NamedTuple):
    """A `Turn` without its time."""

    state: TurnState
    may_be_over: bool = False

    def at(self, time: str, prompted: bool = False) -> Turn:
        return Turn(time, self.state, None, prompted, self.may_be_over)


WORKING, WAITING, READY = Stage("working"), Stage("waiting"), Stage("ready")
MAYBE_OVER = Stage("working", may_be_over=True)
# By the `stop_reason` of a response that uses no tool.
TURN_AFTER = {None: MAYBE_OVER, "end_turn": READY, "stop_sequence": READY, "refusal": READY}


class QuotaLimits(Struct, gc=False, rename="camel"):
    resets_at: EpochSeconds | None = None
    rate_limit_type: Name | None = None


def digest_of(name: str, arguments: Raw) -> int:
    return call_digest(name, arguments, _LABELS if name in _LABELLED_TOOLS else ())


def failure(time: str, api_error: object, limits: QuotaLimits | None) -> list[Observation]:
    """Another 429 has the same `error` as a usage limit, but neither of these fields."""
    if api_error != "usage_limit_reached" and not (limits and limits.resets_at):
        return [Turn(time, "failed")]
    resets_at = to_text(limits.resets_at) if limits and limits.resets_at else None
    turn = Turn(time, "limited", resets_at)
    if limits and limits.rate_limit_type:
        return [turn, Quota(time, limits.rate_limit_type, 100.0, resets_at)]
    return [turn]
