"""Ending a turn of Copilot CLI, which goes on calling the model after a tool is denied.

SIGINT ends the headless client. It would close an interactive one too, where only the answer to
a request for permission ends a turn. Tools that merely read make no such request, so for them
the client is made to ask the person, which costs nothing while it waits.
"""

from hydrad.agents.copilot.arguments import SERVERS, SYNTAX
from hydrad.agents.interface.interrupting import HeldTurn, Interrupter
from hydrad.agents.shared.headless_clients import HeadlessClients
from hydrad.protocol.hooks import HookEvent, HookKind
from hydrad.system.processes import Process, arguments_of, reads_terminal

_BEFORE_A_MODEL_CALL = HookKind.TOOL_REQUESTED, HookKind.TOOL_RETURNED


class TurnInterrupter(Interrupter):
    def __init__(self) -> None:
        self._headless = HeadlessClients()

    async def interrupt(self, turn: HeldTurn) -> None:
        """Act only at hooks: every tool has one, and a charge may be that of a last answer."""
        if turn.hook and turn.hook.kind in _BEFORE_A_MODEL_CALL and _can_be_signalled(turn):
            self._headless.tell(turn.client, turn.why)
            self._headless.interrupt(turn.client)

    def answer(self, turn: HeldTurn, hook: HookEvent) -> dict[str, object] | None:
        if hook.kind is not HookKind.TOOL_REQUESTED or _is_headless(turn.client):
            return None
        if hook.needs_permission:
            return {}  # a denial here would skip the request, whose answer ends the turn
        return {"permissionDecision": "ask", "permissionDecisionReason": turn.why}


def _can_be_signalled(turn: HeldTurn) -> bool:
    return turn.is_alone and _is_headless(turn.client)


def _is_headless(client: Process) -> bool:
    """Tell whether a client has one task, from an option or from its input, and then exits."""
    given = SYNTAX.parse(arguments_of(client.pid)[1:])
    if any(map(given.has, (*SERVERS, "--interactive"))):
        return False
    return given.has("--prompt") or reads_terminal(client.pid) is False
