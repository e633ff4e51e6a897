"""Ending a turn from outside, as Esc or Ctrl-C would, in a client that no hook can stop."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from hydrad.agents.interface.reading import Reader
from hydrad.protocol.hooks import HookEvent, Identity
from hydrad.system.processes import Process


class HeldTurn(NamedTuple):
    """A turn that a standing budget or a person wants ended."""

    who: Identity
    reader: Reader | None  # of its transcript, as far as that is written
    client: Process  # the agent's own program, which has called this session's hooks
    is_alone: bool  # no other main session is at work in that process
    why: str  # for the person: the cause, and how to go on
    hook: HookEvent | None  # the hook that waits meanwhile; None if a charge has shown the work


class Interrupter(ABC):
    @abstractmethod
    async def interrupt(self, turn: HeldTurn) -> None:
        """End a turn, unless the answer to its hook will. Raises OSError if that fails.

        This is called at every hook whose verdict holds, before that is answered, and for every
        response that is charged to a held session. So the turn may have ended already.
        An interactive client must stay open, and every other session must go on.
        """

    def keeps_waiting(self, hook: HookEvent) -> bool:
        """Tell whether a held hook must not return, as its client would then call the model.

        It waits until the client ends it, or until its session is no longer held.
        """
        return False

    def answer(self, turn: HeldTurn, hook: HookEvent) -> dict[str, object] | None:
        """Return what a held hook prints, where the dialect's answer is wrong for this process."""
        return None
