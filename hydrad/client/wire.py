"""What both clients say and hear. No I/O."""

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, cast

import orjson

from hydrad import hook
from hydrad.client.amounts import Amount
from hydrad.config.units import parse_seconds
from hydrad.errors import HydradError
from hydrad.protocol import encode
from hydrad.protocol.events import EVENT_TYPES, HOST_TYPES, Filter, Update
from hydrad.protocol.records import RunLimits, RunRecord

if TYPE_CHECKING:
    from hydrad.fleet.view import FleetView
    from hydrad.protocol import requests

MAX_REPLY = 256 << 20
RECONNECT_AFTER = 0.1
FIRST_STATUS = 5.0  # the least time that a subscription's status gets, even with a timeout of 0
LONGEST_WAIT = 2_000_000.0  # poll() counts milliseconds in 31 bits

SocketPath = str | os.PathLike[str] | None


class DaemonUnavailable(HydradError, ConnectionError):
    """No daemon listens, or it did not answer. A request that was sent may have been applied."""

    def __init__(self, path: str, cause: BaseException) -> None:
        self.is_hung = isinstance(cause, TimeoutError)
        if isinstance(cause, FileNotFoundError | ConnectionRefusedError):
            self.problem = f"no daemon is listening on {path}"
            fix = ". Start one with `hydrad serve`, or as a service with `hydrad install`"
        else:
            self.problem = f"the daemon on {path} did not answer: {str(cause) or 'timed out'}"
            fix = ""
        super().__init__(self.problem + fix)


class RequestError(HydradError):
    """The daemon refused a request."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class GovernedRun:
    """What `Client.run` gives to its block."""

    def __init__(self, record: RunRecord) -> None:
        self.id = record["run"]
        self.env: dict[str, str] = {}  # to lay over `os.environ`, for each agent of the run
        self.record = record  # as the run began; after the block, with the fields of `run_ended`

    def began(self, env: dict[str, str]) -> None:
        self.env = env

    def ended(self, record: RunRecord) -> None:
        self.record = record


def socket_paths(given: SocketPath) -> list[str]:
    return hook.socket_paths() if given is None else [os.fspath(given)]


def seconds(duration: Amount | None) -> float | None:
    return parse_seconds(duration) if isinstance(duration, str) else duration


def record(
    session: str, model: str, used: int | str, options: "requests.RecordOptions"
) -> "requests.Record":
    call = {"op": "record", "session": session, "model": model, "used": used}
    return cast("requests.Record", {**call, "within": _own_run(), **options})


def run_start(
    limits: Mapping[str, object], stop_at: str | None, advise: bool, name: str | None
) -> "requests.RunStart":
    return {
        "op": "run.start",
        "limits": cast(RunLimits, limits),  # the daemon reads their units
        "stop_at": stop_at,
        "advise": advise,
        "name": name,
        **lineage(),
    }


def lineage() -> "requests.RunOptions":
    """Where a run is started. One that starts inside another is its child."""
    try:
        cwd = os.fsencode(os.getcwd()).decode(errors="replace")
    except OSError:  # it has been deleted
        cwd = None
    return {
        "cwd": cwd,
        "parent": _own_run(),
        "level": hook.level(unset=-1) + 1,
    }


def _own_run() -> str | None:
    return os.environ.get("HYDRAD_RUN") or None


def line(request: "requests.Request") -> bytes:
    given = {name: value for name, value in request.items() if value is not None}
    try:
        return encode(given)
    except orjson.JSONEncodeError as error:  # an argument can be any bytes, and JSON only UTF-8
        raise RequestError("bad_request", f"cannot send {given!a}: {error}") from None


def reply(line: bytes) -> Any:
    if not line.endswith(b"\n"):
        raise ConnectionResetError("it hung up")
    message = orjson.loads(line)
    if message.get("type") == "error":
        if message["code"] == "gap":  # the next subscription is told of it
            raise ConnectionResetError(message["message"])
        raise RequestError(message["code"], message["message"])
    return message


def fleet_view(
    url: str,
    session: str | None,
    run: str | None = None,
    cwd: str | None = None,
    types: Iterable[str] | None = None,
    since: int | None = None,
    epoch: str | None = None,
) -> "FleetView":
    from hydrad.fleet.view import FleetView  # an extra, and slow to import

    kinds = None if types is None else frozenset(types)
    if unknown := (kinds or EVENT_TYPES) - EVENT_TYPES - HOST_TYPES:
        raise RequestError("bad_request", f"no event has the type {min(unknown)!r}")
    return FleetView(url, Filter(session, run, cwd, kinds), since, epoch)


class Subscription:
    """A subscriber's place in the log, which carries over from one connection to the next."""

    def __init__(
        self,
        session: str | None,
        run: str | None,
        cwd: str | None,
        types: Iterable[str] | None,
        since: int | None,
        epoch: str | None,
    ) -> None:
        kinds = None if types is None else list(types)
        self._request: requests.Subscribe = {
            "op": "subscribe",
            "session": session,
            "run": run,
            "cwd": cwd,
            "types": kinds,
        }
        self._since, self._epoch = since, epoch
        self._connected = self.ever_connected = False

    def request(self) -> bytes:
        return line({**self._request, "since": self._since, "epoch": self._epoch})

    def receive(self, line: bytes) -> Update:
        message = reply(line)
        self._connected = self.ever_connected = True
        resuming = message["type"] == "status" and self._since is not None and "gap" not in message
        if "seq" in message:
            self._since, self._epoch = self._since if resuming else message["seq"], message["epoch"]
        return cast(Update, message)

    def lost(self, path: str, cause: Exception, wait: bool) -> list[Update]:
        """What to tell the caller of a broken connection. Raises if it cannot be mended."""
        is_patient = self.ever_connected or wait
        if isinstance(cause, RequestError) and not (cause.code == "busy" and is_patient):
            raise cause
        if not is_patient:
            raise DaemonUnavailable(path, cause) from None
        was_connected, self._connected = self._connected, False
        return [{"type": "disconnected"}] if was_connected else []
