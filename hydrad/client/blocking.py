"""The blocking client."""

import socket
import time
from collections.abc import Callable, Generator, Iterable
from contextlib import AbstractContextManager, suppress
from typing import TYPE_CHECKING, Any, Unpack, cast

from hydrad import hook
from hydrad.client import spend, wire
from hydrad.client.amounts import Amount, ChargeAmounts, LimitAmounts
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


class Client:
    """Each request has a connection of its own, so a client outlives the daemon's restarts.

    With `nats`, a URL, `status`, `subscribe` and `spend` show the whole fleet. The other methods
    always go to this machine's daemon.
    """

    def __init__(
        self,
        path: wire.SocketPath = None,
        *,
        timeout: Amount | None = 60.0,
        nats: str | None = None,
    ) -> None:
        self._paths = wire.socket_paths(path)
        self.path, self.timeout, self.nats = self._paths[0], wire.seconds(timeout), nats

    def status(self, session: str | None = None) -> Status:
        if self.nats is not None:
            from hydrad.fleet import blocking

            return cast(Status, blocking.status(wire.fleet_view(self.nats, session), self.timeout))
        return cast(Status, self._ask({"op": "status", "session": session}))

    def spend(
        self, *, progress: Callable[[int, int], None] | None = None, **options: Unpack[SpendOptions]
    ) -> SpendReport:
        """Return the rows of `hydrad spend --json`, whose options this takes.

        While the daemon reads files, `progress` is given the bytes done and the bytes in all.
        """
        if self.nats is not None:
            from hydrad.fleet import blocking

            return blocking.call(spend.of_fleet, self.nats, options)
        try:
            with self._send(wire.line(spend.request(options)), self.timeout) as sock:
                lines = sock.makefile("rb")
                while (reply := wire.reply(lines.readline(wire.MAX_REPLY)))["type"] == "progress":
                    if progress:
                        progress(reply["done"], reply["total"])
        except OSError as error:
            raise wire.DaemonUnavailable(self.path, error) from None
        return SpendReport(reply)

    def record(
        self, session: str, model: str, used: int | str, **options: Unpack["RecordOptions"]
    ) -> SessionRecord:
        return cast(SessionRecord, self._ask(wire.record(session, model, used, options)))

    def run(
        self,
        *,
        name: str | None = None,
        stop_at: str | None = None,
        advise: bool = False,
        **limits: Amount | None,
    ) -> AbstractContextManager[wire.GovernedRun]:
        """A run for as long as the `with` block, whose `env` governs the agents that are given it.

        Limits are written as the flags of `hydrad run` are: `max_calls=200, timeout="30m"`.
        If no daemon is running, one is started.
        """
        from hydrad.client.runs import governed  # it imports every agent

        return governed(self, self._paths, name, stop_at, advise, limits)

    def run_start(
        self,
        *,
        name: str | None = None,
        stop_at: str | None = None,
        advise: bool = False,
        **limits: Unpack[LimitAmounts],
    ) -> RunRecord:
        """The run has only the limits that are named here."""
        return cast(RunRecord, self._ask(wire.run_start(limits, stop_at, advise, name)))

    def run_charge(self, run: str, **amounts: Unpack[ChargeAmounts]) -> RunRecord:
        return cast(RunRecord, self.request("run.charge", run=run, **amounts))

    def run_extend(self, run: str, **more: Unpack[LimitAmounts]) -> RunRecord:
        return cast(RunRecord, self.request("run.extend", run=run, limits=more))

    def run_stop(self, run: str) -> RunRecord:
        return cast(RunRecord, self._ask({"op": "run.stop", "run": run}))

    def run_end(self, run: str, *, status: int | None = None) -> RunRecord:
        return cast(RunRecord, self._ask({"op": "run.end", "run": run, "status": status}))

    def budget_extend(
        self, budget: str, *, session: str | None = None, **more: Unpack[LimitAmounts]
    ) -> BudgetRecord:
        """Add to a standing budget's limits, for this period or for one session."""
        fields = {"budget": budget, "session": session, "limits": more}
        return cast(BudgetRecord, self.request("budget.extend", **fields))

    def session_stop(self, session: str) -> bool:
        """End a session's turn at its next hook. Returns False if no turn is under way."""
        return bool((self.request("session.stop", session=session))["stopping"])

    def request(self, op: str, **fields: object) -> Any:
        """Any request of the protocol. It is sent once: a charge must not be repeated."""
        return self._ask(cast("Request", {"op": op, **fields}))

    def _ask(self, request: "Request") -> Any:
        try:
            with self._send(wire.line(request), self.timeout) as sock:
                return wire.reply(_one_line(sock))
        except OSError as error:
            raise wire.DaemonUnavailable(self.path, error) from None

    def subscribe(
        self,
        *,
        session: str | None = None,
        run: str | None = None,
        cwd: str | None = None,
        types: Iterable[str] | None = None,
        since: int | None = None,
        epoch: str | None = None,
        wait: bool = False,
        timeout: Amount | None = None,
    ) -> Generator[Update, None, None]:
        """A `status`, then events, each logged one once and in order.

        If the connection breaks it yields `{"type": "disconnected"}`, and a new `status` when it
        has resumed. With `wait`, the daemon need not be up yet. It ends after `timeout` seconds.
        """
        timeout = wire.seconds(timeout)
        if self.nats is not None:
            from hydrad.fleet import blocking

            view = wire.fleet_view(self.nats, session, run, cwd, types, since, epoch)
            yield from cast(Iterable[Update], blocking.follow(view, wait, timeout))
            return
        subscription = wire.Subscription(session, run, cwd, types, since, epoch)
        deadline = None if timeout is None else time.monotonic() + timeout

        def left() -> float | None:
            if deadline is None:
                return None
            return min(max(deadline - time.monotonic(), 0.001), wire.LONGEST_WAIT)

        while True:
            try:
                patience = left()
                if not subscription.ever_connected:
                    patience = max(patience or 60, wire.FIRST_STATUS)
                with self._send(subscription.request(), patience) as sock:
                    lines = sock.makefile("rb")
                    while True:
                        yield subscription.receive(lines.readline(wire.MAX_REPLY))
                        if deadline is not None and time.monotonic() >= deadline:
                            return
                        sock.settimeout(left())
            except (OSError, wire.RequestError) as error:
                late = deadline is not None and time.monotonic() >= deadline
                if late and (subscription.ever_connected or wait):
                    return
                yield from subscription.lost(self.path, error, wait)
                time.sleep(wire.RECONNECT_AFTER)

    def _send(self, request: bytes, timeout: float | None) -> socket.socket:
        sock = socket.socket(socket.AF_UNIX)
        try:
            sock.settimeout(timeout and min(timeout, wire.LONGEST_WAIT))
            hook.connect(sock, self._paths)
            with suppress(BrokenPipeError):  # turned away: the reply says why
                sock.sendall(request)
        except OSError:
            sock.close()
            raise
        return sock


def _one_line(sock: socket.socket) -> bytes:
    """Nearly every reply comes whole, and then needs no buffered file."""
    start = sock.recv(1 << 16)
    if not start or start.endswith(b"\n"):
        return start
    return start + sock.makefile("rb").readline(wire.MAX_REPLY)
