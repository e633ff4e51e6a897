"""One client's conversation with the daemon: each request goes from here to what answers it."""

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, cast

import anyio
from msgspec import Meta
from msgspec.json import Decoder

from hydrad.agents.services import is_from_service
from hydrad.config.limits import read_amounts
from hydrad.daemon.api import budgets, records, subscriptions
from hydrad.daemon.api.runs import RunRequests
from hydrad.daemon.api.spend import SpendRequests
from hydrad.daemon.api.supervisors import Supervisor
from hydrad.daemon.daemon import Daemon
from hydrad.daemon.hooks.gate import sender_of
from hydrad.daemon.slices import encode_status
from hydrad.hook import ANSWER, QUESTION
from hydrad.protocol import MAX_REQUEST, Message, encode, requests
from hydrad.protocol.bounds import Name
from hydrad.protocol.events import Filter
from hydrad.protocol.requests import Refused
from hydrad.server.connection import Connection
from hydrad.system import clock, jsonl

PAYLOAD_TIMEOUT = 10.0

_VARIABLES = Decoder(Annotated[dict[Name, Name], Meta(max_length=64)])


class Conversations:
    def __init__(self, daemon: Daemon, leave: Callable[[], None]) -> None:
        """`leave` stops the daemon."""
        self._daemon, self._leave = daemon, leave
        self._runs, self._spend = RunRequests(daemon), SpendRequests(daemon)
        self._large_payloads = anyio.Semaphore(2)  # bounds the memory that they take

    async def attend(self, connection: Connection) -> None:
        """Read a connection's requests and answer each, until the client hangs up."""
        daemon, supervisor = self._daemon, Supervisor(self._daemon, connection)
        while True:
            try:
                if (line := await connection.read_line()) is None:
                    return None
                if line.isspace():
                    continue
                request = requests.parse(line, read_amounts)
                # These three keep the connection for as long as it lasts.
                if request["op"] == "subscribe":
                    await daemon.reader.catch_up(request.get("session"))
                    return await subscriptions.serve(daemon, connection, request)
                if request["op"] == "run.supervise":
                    return await supervisor.supervise(request)
                if request["op"] == "run.questions":
                    return await daemon.gate.questions.serve(connection, request["run"])
                if request["op"] == "run.hand_back":
                    supervisor.take_notes(request)
                    continue
                if request["op"] == "hook":
                    reply = [ANSWER + await self._hook(connection, request) + b"\n"]
                elif request["op"] == "status":
                    await daemon.reader.catch_up(request.get("session"))
                    reply = await encode_status(daemon.status(Filter(request.get("session"))))
                elif request["op"].startswith("spend"):
                    reply = [await self._spend.answer(cast(requests.OfSpend, request), connection)]
                elif request["op"] == "run.finish":
                    reply = [encode(self._leaving_after(await supervisor.finish(request)))]
                else:
                    reply = [encode(await self.answer(request, connection.pid))]
            except Refused as refused:
                reply = [encode(refused.reply())]
            await daemon.saver.written()  # what a reply shows stays true if we are killed
            await connection.send(*reply)

    async def answer(self, request: requests.Request, pid: int) -> object:
        """Answer a request that needs nothing of its connection but the sender's pid."""
        daemon = self._daemon
        if request["op"] == "record":
            return records.record(daemon.engine, request, pid, clock.now())
        if request["op"] == "feed":
            await records.expect_feed(daemon.engine, daemon.reader.follower, request, clock.now())
            return {"type": "feed"}
        if request["op"] == "budget.extend":
            return await budgets.extend(daemon, request)
        if request["op"] == "session.stop":
            return await budgets.stop_session(daemon, request)
        if request["op"] == "yield":
            if not daemon.on_demand:
                raise Refused("conflict", "this daemon was not started on demand")
            self._leave()
            return {"type": "yield"}
        reply = await self._runs.answer(cast(requests.OfRuns, request), pid)
        return self._leaving_after(reply) if request["op"] == "run.end" else reply

    def _leaving_after(self, reply: Message) -> Message:
        """Stop a daemon that was started on demand once its last run has ended, and say so."""
        if not self._daemon.on_demand or self._daemon.is_needed:
            return reply
        self._leave()
        return reply | {"leaving": True}

    async def _hook(self, connection: Connection, request: requests.Hook) -> bytes:
        if request["size"] <= MAX_REQUEST:
            return await self._read_and_answer(connection, request)
        async with self._large_payloads:
            return await self._read_and_answer(connection, request)

    async def _read_and_answer(self, connection: Connection, request: requests.Hook) -> bytes:
        variables = None
        if (run := request.get("run")) and is_from_service(run, connection.pid):
            self._stop_run_in_service(run)
            request = {**request, "run": "", "supervised": False}
        with anyio.fail_after(PAYLOAD_TIMEOUT):
            payload = await connection.read_exactly(request["size"])
            dialect = sender_of(request).dialect
            if dialect and dialect.variables and "patience" in request:
                variables = await _ask_for(dialect.variables, connection)
        return await self._daemon.gate.answer(request, payload, variables, connection.pid)

    def _stop_run_in_service(self, run: str) -> None:
        """Stop a budgeted run whose id has reached a shared service, where no limit can hold."""
        engine = self._daemon.engine
        with suppress(Refused):  # two runs have that name
            if (opened := engine.runs.get(engine.runs.id_of(run))) and opened.run.needs_hooks:
                cause = "its work has reached a client's background service, which no run can hold"
                engine.audit.stop_for_fault(opened, "ungoverned", clock.now(), cause)


async def _ask_for(names: tuple[str, ...], connection: Connection) -> dict[str, str] | None:
    """Return a hook's variables, or None if it has given up. Its payload is still worth having."""
    try:
        await connection.send(QUESTION + " ".join(names).encode() + b"\n")
        return _VARIABLES.decode(await connection.read_line() or b"")
    except (ConnectionError, *jsonl.UNREADABLE):
        return None
