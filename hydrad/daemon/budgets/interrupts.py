"""Interrupting the held turns of the clients that no hook can stop."""

import asyncio
import logging

import anyio

from hydrad.agents import AGENTS
from hydrad.agents.interface.interrupting import HeldTurn
from hydrad.daemon.budgets.budgets import Budgets
from hydrad.daemon.sessions.directory import Directory
from hydrad.daemon.sessions.tracked import Tracked
from hydrad.protocol.hooks import HookEvent, Identity
from hydrad.system.processes import Process

log = logging.getLogger("hydrad")

TIMEOUT = 10.0  # seconds; a hook may be waiting, and the next hook or charge tries again


class Interrupts:
    def __init__(self, budgets: Budgets, directory: Directory) -> None:
        self._budgets, self._directory = budgets, directory
        self._asked: dict[Tracked, str] = {}  # each with the reason
        self._has_work = asyncio.Event()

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
                    tasks.start_soon(self.now, *self._asked.popitem())

    async def now(self, tracked: Tracked, why: str, hook: HookEvent | None = None) -> None:
        """Interrupt a session's turn, if its agent needs that and its client is known for sure."""
        session, main = tracked.session, self._budgets.main_of(tracked)
        interrupter, client = AGENTS[session.agent].interrupter, main.client or tracked.client
        if not (interrupter and client and client.is_agent):
            return
        who, is_alone = Identity(session.id, session.parent), self._is_alone(main, client.process)
        turn = HeldTurn(who, session.path, client.process, is_alone, why, hook)
        try:
            with anyio.fail_after(TIMEOUT):
                await interrupter.interrupt(turn)
        except OSError as error:  # a TimeoutError is one
            log.warning("cannot interrupt session %s: %s", session.id, str(error) or "timed out")

    def _is_alone(self, main: Tracked, process: Process) -> bool:
        return all(
            self._budgets.main_of(other) is main
            for other in self._directory
            if other.client and other.client.process == process
            if other.session.activity.is_under_way
        )
