"""What Claude Code's rows say of the turn, and of its tool calls."""

from typing import NamedTuple

from msgspec import Raw

from hydrad.agents.shared.tools import call_digest
from hydrad.sessions.observations import Turn, TurnState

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


def digest_of(name: str, arguments: Raw) -> int:
    return call_digest(name, arguments, _LABELS if name in _LABELLED_TOOLS else ())
