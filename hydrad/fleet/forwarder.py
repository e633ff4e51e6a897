"""The forwarder's life: connect, claim the host's name, forward, and start over on any failure."""

import time
from collections.abc import Callable
from contextlib import suppress

import anyio
from nats.aio.msg import Msg
from nats.errors import NoRespondersError
from nats.js.errors import KeyWrongLastSequenceError

from hydrad.errors import HydradError
from hydrad.fleet import layout, stores
from hydrad.fleet.daemon import Daemon
from hydrad.fleet.link import FAILURES, Interrupted, Link, connect, pause
from hydrad.fleet.mirror import Mirror
from hydrad.fleet.publisher import Publisher, Refusal
from hydrad.fleet.retry import ELECTION_TIMEOUT
from hydrad.fleet.spend import SpendSender

SYNC_EVERY = 1.0  # bounds the writes for a record that changes without an event
HOLDER_TIMEOUT = 2.0
LONGEST_BACKOFF = 10.0


class NameTaken(HydradError):
    """Another forwarder runs under this host's name."""


class Forwarder:
    def __init__(self, urls: str, host: str, daemon: Daemon, say: Callable[[str], None]) -> None:
        self._urls, self._host, self._daemon, self._say = urls, host, daemon, say
        self._reached_server = False
        self._last_said = ""
        self._has_single_replicas = anyio.Event()
        self._refusal = Refusal()
        self._has_its_name = anyio.Event()

    async def run(self) -> None:
        """Until it is cancelled, or raises."""
        failure = None
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._replicate_stores)
            tasks.start_soon(self._send_spend)
            failure = await self._forward_until_hopeless()
            tasks.cancel_scope.cancel()
        if failure:  # out here, where no exception group wraps it
            raise failure

    async def _send_spend(self) -> None:
        await self._has_its_name.wait()
        await SpendSender(self._urls, self._host, self._daemon, self._say).run()

    async def _replicate_stores(self) -> None:
        while True:
            await self._has_single_replicas.wait()
            await stores.replicate(self._urls, self._say)
            self._has_single_replicas = anyio.Event()  # lost stores may be made with one again

    async def _forward_until_hopeless(self) -> HydradError:
        """A server that never worked is a mistake to report; one that stops working, an outage."""
        refusal, backoff = self._refusal, 0.0
        patient_until = time.monotonic() + ELECTION_TIMEOUT
        while True:
            try:
                async with connect(self._urls) as link:
                    await self._forward(link)
            except HydradError as error:
                may_pass = isinstance(error, Interrupted) and time.monotonic() < patient_until
                if isinstance(error, NameTaken) or not (self._reached_server or may_pass):
                    return error
                self._tell(f"{error}; trying again")
                if refusal.in_flight:
                    backoff = min(2 * backoff + 1, LONGEST_BACKOFF) if refusal.reason else 0
                    refusal.record_failure(error)
                    await anyio.sleep(backoff)
            await pause()

    async def _forward(self, link: Link) -> None:
        await stores.create_missing(link, self._say)
        await self._claim_name(link)
        mirror = Mirror(link, self._host, self._daemon)
        publisher = Publisher(link, self._host, self._daemon, mirror, self._refusal)
        await mirror.open()
        await publisher.open()
        try:
            await mirror.sync(self._refusal.reason)
            self._reached_server = True
            self._has_its_name.set()
            if await stores.with_one_replica(link):
                self._has_single_replicas.set()
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(link.until_broken)
                tasks.start_soon(publisher.run)
                while True:
                    state = f"forwarding to {link.server.url} as {self._host}"
                    if not self._refusal.reason:
                        self._tell(f"{state}, but {mirror.down}" if mirror.down else state)
                    await anyio.sleep(SYNC_EVERY)
                    await mirror.sync(self._refusal.reason)
                    await publisher.save()
        except anyio.get_cancelled_exc_class():
            with anyio.move_on_after(1, shield=True), suppress(*FAILURES):
                await mirror.vouch("its forwarder was stopped")
                await publisher.save()
            raise

    async def _claim_name(self, link: Link) -> None:
        """Ask whoever holds the name. So a killed forwarder's successor waits for no lease."""
        name = layout.token(self._host)
        subject = f"hydrad.holder.{name}"
        claim = await link.last_message(*layout.in_bucket(layout.CURSORS, name))
        with suppress(NoRespondersError, TimeoutError):
            await link.nc.request(subject, timeout=HOLDER_TIMEOUT)
            raise NameTaken(f"another forwarder runs as {self._host}. Choose a name with --host")

        async def answer(question: Msg) -> None:
            await question.respond(b"")

        await link.nc.subscribe(subject, cb=answer)
        try:  # of two that asked at the same moment, one fails here and asks again
            await (await link.bucket(layout.CURSORS)).update(name, b"claimed", claim.seq)
        except KeyWrongLastSequenceError:
            self._reached_server = True
            raise

    def _tell(self, news: str) -> None:
        if news != self._last_said:
            self._last_said = news
            self._say(news)
