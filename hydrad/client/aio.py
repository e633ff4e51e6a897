"""The async client, for asyncio or trio."""

import math
import socket
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable
from contextlib import aclosing, asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any, Unpack, cast

from hydrad import hook
from hydrad.client import spend, wire
from hydrad.client.amounts import Amount, ChargeAmounts, LimitAmounts
from hydrad.client.blocking import Client
from hydrad.client.spend import SpendReport
from hydrad.protocol.events import Update
from hydrad.protocol.records import (
    BudgetRecord,
    RunRecord,
    SessionRecord,
    Status,
)
from hydrad.protocol.spend import SpendOptions

if TYPE_CHECKING:  # msgspec is slow to import, and only the daemon needs it
    from hydrad.protocol.requests import RecordOptions, Request

# anyio is imported where it is used: it would double the start-up of every blocking command.


class AsyncClient:
    """`Client`, with the same methods as coroutines. The fleet needs asyncio, as nats-py does."""

    def __init__(
        self,
        path: wire.SocketPath = None,
        *,
        timeout: Amount | None = 60.0,
        nats: str | None = None,
    ) -> None:
        self._given_path, self._paths = path, wire.socket_paths(path)
        self.path, self.timeout, self.nats = self._paths[0], wire.seconds(timeout), nats

    async def status(self, session: str | None = None) -> Status:
        if self.nats is not None:
            return cast(Status, await wire.fleet_view(self.nats, session).status(self.timeout))
        return cast(Status, await self._ask({"op": "status", "session": session}))

    async def spend(
        self, *, progress: Callable[[int, int], None] | None = None, **options: Unpack[SpendOptions]
    ) -> SpendReport:
        """As `Client.spend`."""
        if self.nats is not None:
            return await spend.of_fleet(self.nats, options)
        return SpendReport(await self._ask(spend.request(options), progress))

    async def record(
        self, session: str, model: str, used: int | str, **options: Unpack["RecordOptions"]
    ) -> SessionRecord:
        return cast(SessionRecord, await self._ask(wire.record(session, model, used, options)))

    @asynccontextmanager
    async def run(
        self,
        *,
        name: str | None = None,
        stop_at: str | None = None,
        advise: bool = False,
        **limits: Amount | None,
    ) -> AsyncIterator[wire.GovernedRun]:
        """As `Client.run`. It writes files and may start a daemon, so a thread does that."""
        import anyio.to_thread

        from hydrad.client.runs import governed

        client = Client(self._given_path, timeout=self.timeout)
        block = governed(client, self._paths, name, stop_at, advise, limits)
        run, error = await anyio.to_thread.run_sync(block.__enter__), None
        try:
            yield run
        except BaseException as raised:
            error = raised
            raise
        finally:
            with anyio.CancelScope(shield=True):
                kind = None if error is None else type(error)
                await anyio.to_thread.run_sync(block.__exit__, kind, error, None)

    async def run_start(
        self,
        *,
        name: str | None = None,
        stop_at: str | None = None,
        advise: bool = False,
        **limits: Unpack[LimitAmounts],
    ) -> RunRecord:
        """The run has only the limits that are named here."""
        return cast(RunRecord, await self._ask(wire.run_start(limits, stop_at, advise, name)))

    async def run_charge(self, run: str, **amounts: Unpack[ChargeAmounts]) -> RunRecord:
        return cast(RunRecord, await self.request("run.charge", run=run, **amounts))

    async def run_extend(self, run: str, **more: Unpack[LimitAmounts]) -> RunRecord:
        return cast(RunRecord, await self.request("run.extend", run=run, limits=more))

    async def run_stop(self, run: str) -> RunRecord:
        return cast(RunRecord, await self._ask({"op": "run.stop", "run": run}))

    async def run_end(self, run: str, *, status: int | None = None) -> RunRecord:
        return cast(RunRecord, await self._ask({"op": "run.end", "run": run, "status": status}))

    async def budget_extend(
        self, budget: str, *, session: str | None = None, **more: Unpack[LimitAmounts]
    ) -> BudgetRecord:
        """Add to a standing budget's limits, for this period or for one session."""
        fields = {"budget": budget, "session": session, "limits": more}
        return cast(BudgetRecord, await self.request("budget.extend", **fields))

    async def session_stop(self, session: str) -> bool:
        """End a session's turn at its next hook. Returns False if no turn is under way."""
        return bool((await self.request("session.stop", session=session))["stopping"])

    async def request(self, op: str, **fields: object) -> Any:
        return await self._ask(cast("Request", {"op": op, **fields}))

    async def _ask(
        self, request: "Request", progress: Callable[[int, int], None] | None = None
    ) -> Any:
        """Return the reply. Each line of progress before it starts the timeout again."""
        import anyio

        try:
            with anyio.fail_after(self.timeout) as scope:
                async with self._send(wire.line(request)) as read_line:
                    while (reply := wire.reply(await read_line())).get("type") == "progress":
                        scope.deadline = anyio.current_time() + (self.timeout or math.inf)
                        if progress:
                            progress(reply["done"], reply["total"])
                    return reply
        except OSError as error:
            raise wire.DaemonUnavailable(self.path, error) from None

    async def subscribe(
        self,
        *,
        session: str | None = None,
        run: str | None = None,
        cwd: str | None = None,
        types: Iterable[str] | None = None,
        since: int | None = None,
        epoch: str | None = None,
        wait: bool = False,
    ) -> AsyncGenerator[Update, None]:
        """As `Client.subscribe`. For a timeout, use a cancel scope."""
        import anyio

        if self.nats is not None:
            view = wire.fleet_view(self.nats, session, run, cwd, types, since, epoch)
            async with aclosing(view.follow(wait)) as messages:
                async for message in messages:
                    yield cast(Update, message)
            return
        subscription = wire.Subscription(session, run, cwd, types, since, epoch)
        while True:
            try:
                async with self._send(subscription.request()) as read_line:
                    while True:
                        yield subscription.receive(await read_line())
            except (OSError, wire.RequestError) as error:
                for notice in subscription.lost(self.path, error, wait):
                    yield notice
                await anyio.sleep(wire.RECONNECT_AFTER)

    @asynccontextmanager
    async def _send(self, request: bytes) -> AsyncIterator[Callable[[], Awaitable[bytes]]]:
        import anyio
        from anyio.abc import UNIXSocketStream
        from anyio.streams.buffered import BufferedByteReceiveStream

        with socket.socket(socket.AF_UNIX) as sock:
            sock.setblocking(False)
            while True:
                try:
                    hook.connect(sock, self._paths)
                    break
                except BlockingIOError:  # its queue is full
                    await anyio.sleep(wire.RECONNECT_AFTER)
            stream = await UNIXSocketStream.from_socket(sock.detach())
        async with stream:
            lines = BufferedByteReceiveStream(stream)

            async def read_line() -> bytes:
                with suppress(anyio.IncompleteRead, anyio.BrokenResourceError):
                    return await lines.receive_until(b"\n", wire.MAX_REPLY) + b"\n"
                return b""

            with suppress(anyio.BrokenResourceError):  # turned away: the reply says why
                await stream.send(request)
            yield read_line
