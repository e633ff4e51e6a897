"""Interrupting a turn as Esc or Ctrl-C would, for the clients that no hook can stop."""

import asyncio
import logging

import anyio

from hydrad.agents import AGENTS
from hydrad.agents.interface.interrupting import HeldTurn, Interrupter
from hydrad.daemon.sessions.directory import Directory
from hydrad.daemon.sessions.tracked import Tracked
from hydrad.hook import ASK_AGAIN
from hydrad.protocol import encode
from hydrad.protocol.hooks import HookEvent, Identity
from hydrad.system.processes import Process

log = logging.getLogger("hydrad")

TIMEOUT = 10.0  # seconds; a hook may be waiting, and the next hook or charge tries again


class Interrupts:
    def __init__(self, directory: Directory) -> None:
        self._directory = directory
        self._asked: dict[Tracked, str] = {}  # each with the reason
        self._has_work = asyncio.Event()
        self._last_failure = ""

    def soon(self, tracked: Tracked, why: str) -> None:
        """Have a session's turn interrupted, for a caller that cannot wait."""
        agent = AGENTS.get(tracked.session.agent)  # None for a session that comes by `record`
        if agent and agent.interrupter:
            self._asked[tracked] = why
            self._has_work.set()

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            while await self._has_work.wait():
                self._has_work.clear()
                while self._asked:
                    tracked, why = self._asked.popitem()
                    interrupter = AGENTS[tracked.session.agent].interrupter
                    if interrupter and (turn := self._turn_of(tracked, why, None)):
                        tasks.start_soon(self._interrupt, interrupter, turn)

    async def at_hook(self, tracked: Tracked, why: str, hook: HookEvent) -> bytes | None:
        """Interrupt the turn of a session whose hook is being refused.

        Returns the reply for the hook, or None if it is to get the dialect's usual one.
        """
        if (interrupter := AGENTS[tracked.session.agent].interrupter) is None:
            return None
        if turn := self._turn_of(tracked, why, hook):
            await self._interrupt(interrupter, turn)
            if (answer := interrupter.answer(turn, hook)) is not None:
                return encode(answer).rstrip() if answer else b""
        return ASK_AGAIN if interrupter.keeps_waiting(hook) else None

    async def _interrupt(self, interrupter: Interrupter, turn: HeldTurn) -> None:
        try:
            with anyio.fail_after(TIMEOUT):
                await interrupter.interrupt(turn)
        except OSError as error:  # a TimeoutError is one
            failure = f"cannot interrupt session {turn.who.session}: {str(error) or 'timed out'}"
            if failure != self._last_failure:  # a hook that waits tries again every second
                log.warning("%s", failure)
            self._last_failure = failure

    def _turn_of(self, tracked: Tracked, why: str, hook: HookEvent | None) -> HeldTurn | None:
        """Describe a session's turn. Returns None unless its client is known for certain."""
        session, main = tracked.session, self._directory.main_of(tracked)
        client = main.client or tracked.client
        if not (client and client.is_agent and client.process.is_alive()):
            return None
        who, is_alone = Identity(session.id, session.parent), self._is_alone(main, client.process)
        reader = tracked.stream.reader if tracked.stream else None
        return HeldTurn(who, reader, client.process, is_alone, why, hook)

    def _is_alone(self, main: Tracked, process: Process) -> bool:
        """Tell whether no other main session is at work in this process."""
        return all(
            self._directory.main_of(other) is main
            for other in self._directory
            if other.client and other.client.process == process
            if other.session.activity.is_under_way
        )
