"""One connection to NATS, and its failures in words.

It never mends itself. Its user starts afresh from what the server holds, so that the first
connection and every later one take the same path.
"""

import asyncio
import random
import ssl
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any, NoReturn, TypeVar

import anyio
from nats import errors
from nats.aio.client import Client
from nats.js.api import RawStreamMsg, StreamInfo
from nats.js.errors import APIError, NoStreamResponseError, NotFoundError, ServiceUnavailableError
from nats.js.kv import KeyValue

from hydrad.errors import ConfigError, FleetUnavailable, HydradError
from hydrad.fleet import access, retry

TIMEOUT = 5
FAILURES = OSError, errors.Error

_NOT_ENABLED = None, 10039, 10076  # no answer; not for this account; not on this server
_WRONG_LAST_SEQUENCE = 10071

_Answer = TypeVar("_Answer")


class Interrupted(FleetUnavailable):
    """A link that was open has failed as links do when a cluster loses a server."""


class Link:
    def __init__(self, server: access.Server) -> None:
        self.server = server
        self.nc = Client()
        self.js = self.nc.jetstream(timeout=TIMEOUT)
        self.failure: Exception | None = None
        self._failed = asyncio.Event()

    async def open(self) -> None:
        await self.nc.connect(
            self.server.url,
            name="hydrad",
            allow_reconnect=False,
            max_reconnect_attempts=1,  # 0 means for ever
            reconnect_time_wait=0,
            connect_timeout=TIMEOUT // 2,
            ping_interval=TIMEOUT,
            error_cb=self.fail,
            closed_cb=self._closed,
            **self.server.options,
        )

    async def close(self) -> None:
        with anyio.move_on_after(1, shield=True), suppress(*FAILURES):
            await self.nc.close()

    async def fail(self, error: Exception) -> None:
        self.failure = self.failure or error
        self._failed.set()

    def check(self) -> None:
        if self.failure:
            raise self.failure

    async def ask(self, request: Callable[[], Coroutine[Any, Any, _Answer]]) -> _Answer:
        """For a request that is safe to repeat. It outlasts the election of a new leader."""
        return await retry.until_answered(request, self.check)

    async def bucket(self, name: str) -> KeyValue:
        return await self.ask(lambda: self.js.key_value(name))

    async def stream_info(self, stream: str) -> StreamInfo | None:
        try:
            return await self.ask(lambda: self.js.stream_info(stream))
        except NotFoundError:
            return None

    async def last_message(self, stream: str, subject: str) -> RawStreamMsg:
        """Where there is none, an empty one with the `seq` that a conditional write expects."""
        try:
            return await self.ask(lambda: self.js.get_last_msg(stream, subject))
        except NotFoundError:
            return RawStreamMsg(seq=0)

    async def until_broken(self) -> NoReturn:
        await self._failed.wait()
        raise self.failure or errors.ConnectionClosedError

    def explain(self, error: Exception) -> HydradError:
        error, where = self.failure or error, f"the NATS server at {self.server.url}"
        text = str(error).removeprefix("nats: ").strip("'")
        if "authorization violation" in text.lower() or "authentication" in text.lower():
            variables = "NATS_USER and NATS_PASSWORD, NATS_TOKEN, NATS_CREDS or NATS_NKEY"
            return ConfigError(f"{where} refused the credentials. Check the URL, or {variables}")
        if "permissions violation" in text:
            return ConfigError(f"{where} does not allow this user enough: {text}")
        match error:
            case ssl.SSLCertVerificationError():
                return ConfigError(f"{where} is not trusted: {error.verify_message}. Check NATS_CA")
            case ssl.SSLError():
                return ConfigError(f"{where} refused TLS: {error.reason}. Check NATS_CERT")
            case errors.SecureConnWantedError():
                return ConfigError(f"{where} offers no TLS, which the URL or NATS_CA asks for")
            case ServiceUnavailableError() if error.err_code in _NOT_ENABLED:
                return ConfigError(f"{where} has no JetStream for this account. Start it with -js")
            case APIError(err_code=code) if code == _WRONG_LAST_SEQUENCE:
                text = "this host's last message there has expired or been replaced"
            case APIError():
                text = error.description or text
            case NoStreamResponseError():
                text = "the stream does not answer"
            case TimeoutError():
                text = "no answer in time"
            case ConnectionRefusedError():
                text = "nothing listens there"
            case errors.UnexpectedEOF() | errors.ConnectionClosedError() | ConnectionError():
                # TLS 1.3 turns a client away only after the handshake has seemed to succeed.
                secure = self.server.url.startswith("tls") or "tls" in self.server.options
                turned_away = secure and not self.nc.stats["in_msgs"]
                text = "it hung up" + ". Check NATS_CERT and NATS_KEY" * turned_away
        return FleetUnavailable(f"cannot use {where}: {text or type(error).__name__}")

    async def _closed(self) -> None:
        await self.fail(self.nc.last_error or errors.ConnectionClosedError())


@asynccontextmanager
async def connect(urls: str) -> AsyncIterator[Link]:
    """A link to any one of the servers. Whatever fails on it comes out as a `HydradError`."""
    link = await _first_to_answer(access.servers(urls))
    try:
        yield link
    except Exception as caught:
        error = caught
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, HydradError):
            raise error from None
        if isinstance(error, FAILURES):
            problem = link.explain(error)
            if isinstance(problem, FleetUnavailable) and retry.is_passing(link.failure or error):
                raise Interrupted(str(problem)) from None
            raise problem from None
        raise
    finally:
        await link.close()


async def pause() -> None:
    """Before the next attempt. Random, so that a fleet does not return all at once."""
    await asyncio.sleep(random.uniform(0.2, 1))


async def _first_to_answer(servers: list[access.Server]) -> Link:
    for server in random.sample(servers, len(servers)):
        link, opened = Link(server), False
        try:
            await link.open()
            opened, link.failure = True, None
            return link
        except FAILURES as error:
            problem = link.explain(error)
        finally:
            if not opened:
                await link.close()
    raise problem
