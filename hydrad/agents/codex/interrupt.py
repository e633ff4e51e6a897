"""Ending a turn of Codex, which no answer to a hook can do.

| Process | What ends its turn |
|---|---|
| `codex exec` | SIGINT |
| The shared server | `turn/interrupt` on its control socket |
| Any other, such as `codex --no-daemon` | Only Esc. Until then its next model call waits |
"""

from hydrad.agents.codex.arguments import WITH_A_TASK, subcommand_in
from hydrad.agents.codex.rollout import RolloutReader
from hydrad.agents.codex.service import SharedServer
from hydrad.agents.interface.interrupting import HeldTurn, Interrupter
from hydrad.agents.shared.headless_clients import HeadlessClients
from hydrad.protocol.hooks import HookEvent, HookKind
from hydrad.system.processes import arguments_of


class TurnInterrupter(Interrupter):
    def __init__(self) -> None:
        self._headless = HeadlessClients()

    def keeps_waiting(self, hook: HookEvent) -> bool:
        return hook.is_mid_turn

    async def interrupt(self, turn: HeldTurn) -> None:
        argv = arguments_of(turn.client.pid)
        if SharedServer().is_process(argv):
            await _interrupt_in_server(turn)
        elif subcommand_in(argv[1:]) in WITH_A_TASK and turn.is_alone:
            if _would_go_on(turn) or (turn.hook and turn.hook.starts_turn):
                self._headless.tell(turn.client, turn.why)  # it prints no hook's message
            if _would_go_on(turn):
                self._headless.interrupt(turn.client)


def _would_go_on(turn: HeldTurn) -> bool:
    """Tell whether a model call is to follow. A last answer or a compaction is left to finish."""
    if turn.hook is None:
        reader = turn.reader
        return isinstance(reader, RolloutReader) and bool(reader.open_turn and reader.open_calls)
    around_tools = HookKind.TOOL_REQUESTED, HookKind.TOOL_RETURNED
    return turn.hook.is_mid_turn or turn.hook.kind in around_tools


async def _interrupt_in_server(turn: HeldTurn) -> None:
    is_ending = turn.hook is not None and turn.hook.kind is HookKind.TURN_ENDED
    if not (is_ending or _would_go_on(turn)):
        return
    from hydrad.agents.codex.control import control_of

    async with control_of(turn.client) as control:
        # A goal starts the next turn by itself, whatever the hook answers.
        if is_ending and not await control.has_active_goal(turn.who.session):
            return
        if turn.who.parent:  # or it would wait for its subagent, and show the person nothing
            await control.interrupt(turn.who.parent)
        await control.interrupt(turn.who.session, turn.hook.turn if turn.hook else "")
