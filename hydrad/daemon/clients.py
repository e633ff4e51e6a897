"""One client's conversation with the daemon."""

import time
from collections.abc import Callable
from typing import Annotated, cast

import anyio
import anyio.lowlevel
from msgspec import Meta
from msgspec.json import Decoder

from hydrad.budget.run import Tally
from hydrad.daemon import reports, subscriptions
from hydrad.daemon.enforcer import tally_of
from hydrad.daemon.governor import Governor
from hydrad.daemon.run_requests import RunRequests
from hydrad.daemon.slices import encode_status
from hydrad.hook import ANSWER, QUESTION
from hydrad.protocol import MAX_REQUEST, encode, requests
from hydrad.protocol.bounds import Name
from hydrad.protocol.events import Filter
from hydrad.protocol.requests import Refused
from hydrad.server.connection import Connection
from hydrad.system import clock, jsonl
from hydrad.system.clock import SLICE

STATUS_READING = 0.02  # seconds that a status of all sessions may spend on catching up
PAYLOAD_PATIENCE = 10.0

_VARIABLES = Decoder(Annotated[dict[Name, Name], Meta(max_length=64)])


class Clients:
    def __init__(self, governor: Governor, leave: Callable[[], None]) -> None:
        """`leave` stops the daemon."""
        self._governor, self._leave = governor, leave
        self._runs = RunRequests(governor)
        self._large_payloads = anyio.Semaphore(2)  # bounds the memory that they take

    async def attend(self, connection: Connection) -> None:
        governor = self._governor
        while True:
            try:
                if (line := await connection.read_line()) is None:
                    return None
                if line.isspace():
                    continue
                request = requests.parse(line)
                if request["op"] == "subscribe":
                    await self._catch_up(request.get("session"))
                    return await subscriptions.serve(governor, connection, request)
                if request["op"] == "run.supervise":
                    return await self._runs.supervise(connection, request)
                if request["op"] == "run.questions":
                    return await governor.questions.serve(connection, request["run"])
                if request["op"] == "hook":
                    reply = [ANSWER + await self._hook(connection, request) + b"\n"]
                elif request["op"] == "status":
                    await self._catch_up(request.get("session"))
                    reply = await encode_status(governor.status(Filter(request.get("session"))))
                else:
                    reply = [encode(await self._answer(request, connection))]
            except Refused as refused:
                reply = [encode(refused.reply())]
            await governor.ledger.written()  # what a reply shows stays true if we are killed
            await connection.send(*reply)

    async def _answer(self, request: requests.Request, connection: Connection) -> object:
        governor = self._governor
        if request["op"] == "record":
            known = governor.sessions.tracked.get(request["session"])
            earlier = known.session.run if known else None
            if run := reports.run_of(request, earlier, governor.runs, connection.pid):
                request["run"] = governor.runs.id_of(run)
                if request.get("spend"):  # a misspelt run would leave it outside any budget
                    governor.runs.get(run, clock.now())
            before = tally_of(known.session) if known else Tally()
            tracked = reports.record(request, governor.sessions, now := clock.now())
            governor.enforcer.check_reported(tracked, before, now)
            return tracked.session.record()
        if request["op"] == "feed":
            await reports.expect_feed(request, governor.sessions, governor.follower)
            return {"type": "feed"}
        if request["op"] == "run.finish":
            return self._leaving_after(await self._runs.finish(request, connection.pid))
        if request["op"] != "yield":
            reply = await self._runs.answer(cast(requests.OfRuns, request), connection.pid)
            return self._leaving_after(reply) if request["op"] == "run.end" else reply
        if not governor.on_demand:
            raise Refused("conflict", "this daemon was not started on demand")
        self._leave()
        return {"type": "yield"}

    def _leaving_after(self, reply: dict[str, object]) -> dict[str, object]:
        """A daemon that was started on demand goes with its last run, and says so."""
        if not self._governor.on_demand or self._governor.runs.open:
            return reply
        self._leave()
        return reply | {"leaving": True}

    async def _hook(self, connection: Connection, request: requests.Hook) -> bytes:
        if request["size"] <= MAX_REQUEST:
            return await self._read_and_answer(connection, request)
        async with self._large_payloads:
            return await self._read_and_answer(connection, request)

    async def _read_and_answer(self, connection: Connection, request: requests.Hook) -> bytes:
        hooks, variables = self._governor.hooks, None
        with anyio.fail_after(PAYLOAD_PATIENCE):
            payload = await connection.read_exactly(request["size"])
            dialect = hooks.sender(request).dialect
            if dialect and dialect.variables and "patience" in request:
                variables = await _ask_for(dialect.variables, connection)
        return await hooks.answer(request, payload, variables, connection.pid)

    async def _catch_up(self, session: str | None) -> None:
        """A named session is read to its last byte; the others as far as is quick."""
        governor, follower = self._governor, self._governor.follower
        await governor.discovery.swept.wait()
        await governor.discovery.find_single_files()
        await governor.liveness.scan()
        if session is None:
            await self._read_what_is_quick()
            return
        if tracked := governor.sessions.tracked.get(session):
            await follower.catch_up(tracked)
        if tracked is None or (tracked.stream and tracked.stream.read_to_end is None):
            await governor.discovery.sweep()  # it is new, or has moved
        else:
            await governor.discovery.find_subagents(tracked)
        await follower.catch_up_shared()
        if session not in governor.sessions.tracked:  # it may write into its parent's file
            await self._read_what_is_quick()
        for member in list(governor.sessions.family(session)):
            await follower.catch_up(member)

    async def _read_what_is_quick(self) -> None:
        follower = self._governor.follower
        await follower.poll()
        deadline = time.monotonic() + STATUS_READING
        while follower.behind and time.monotonic() < deadline:
            follower.read_for(SLICE)
            await self._governor.ledger.keep_up()
            await anyio.lowlevel.checkpoint()


async def _ask_for(names: tuple[str, ...], connection: Connection) -> dict[str, str] | None:
    """None if the hook has given up meanwhile. What its payload shows is still worth having."""
    try:
        await connection.send(QUESTION + " ".join(names).encode() + b"\n")
        return _VARIABLES.decode(await connection.read_line() or b"")
    except (ConnectionError, *jsonl.UNREADABLE):
        return None
