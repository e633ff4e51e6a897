"""The whole fleet as a status and events, in the shapes of the local socket."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing, suppress

import anyio
from nats.aio.msg import Msg
from nats.js.api import StreamInfo

from hydrad.errors import FleetUnavailable, HydradError
from hydrad.fleet import layout, shapes
from hydrad.fleet.link import Interrupted, Link, connect, pause
from hydrad.fleet.picture import Picture
from hydrad.fleet.reader import Records, consume, held, merged, stored_at
from hydrad.fleet.replica import last_known_status
from hydrad.fleet.retry import ELECTION_TIMEOUT
from hydrad.protocol import Message
from hydrad.protocol.events import HOST_TYPES, Filter
from hydrad.protocol.records import RUN_DEFAULTS

LEADER_TIMEOUT = 5.0  # after this, a status settles for what a replica last knew
NEW_LEADER_LAG = 1.0  # one that was just elected may not yet count events that we have seen


class FleetView:
    """One subscriber's place in the stream, which carries over from one connection to the next."""

    def __init__(
        self, urls: str, wanted: Filter, since: int | None = None, epoch: str | None = None
    ) -> None:
        self._urls, self._wanted = urls, wanted
        self._since, self._epoch = since, epoch or None
        self._picture = Picture()
        self._ever_connected = False

    async def status(self, timeout: float | None) -> Message:
        ways = [asyncio.create_task(way()) for way in (self._current_status, self._stale_status)]
        try:
            done, _ = await asyncio.wait(ways, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for way in ways:
                way.cancel()
            with anyio.CancelScope(shield=True):  # so that both close their links
                await asyncio.gather(*ways, return_exceptions=True)
        if not done:
            raise FleetUnavailable("the fleet's status did not arrive in time")
        return next(way for way in ways if way in done).result()

    async def follow(self, wait: bool) -> AsyncGenerator[Message, None]:
        patient_until = time.monotonic() + ELECTION_TIMEOUT
        while True:
            connected = False
            try:
                async with connect(self._urls) as link, aclosing(self._read(link)) as messages:
                    async for message in messages:
                        connected = self._ever_connected = True
                        yield message
            except HydradError as error:
                may_pass = isinstance(error, Interrupted) and time.monotonic() < patient_until
                is_awaited = wait and isinstance(error, FleetUnavailable)
                if not (self._ever_connected or may_pass or is_awaited):
                    raise
            if connected:
                yield {"type": "disconnected"}
            await pause()

    async def ended_runs(self, after: str) -> list[Message]:
        """The `run_ended` events since that time, as far back as the stream reaches."""
        patient_until = time.monotonic() + ELECTION_TIMEOUT
        while True:
            try:
                async with connect(self._urls) as link:
                    return [event async for event in _run_ends(link) if event["time"] >= after]
            except Interrupted:
                if time.monotonic() > patient_until:
                    raise
            await pause()

    async def _current_status(self) -> Message:
        async with aclosing(self.follow(wait=False)) as messages:
            return await anext(messages)

    async def _stale_status(self) -> Message:
        """It never fails: the other way has the better account of what is wrong."""
        while True:
            await asyncio.sleep(LEADER_TIMEOUT)
            with suppress(HydradError):
                if status := await last_known_status(self._urls, self._wanted):
                    return status

    async def _read(self, link: Link) -> AsyncGenerator[Message, None]:
        # The first forwarder makes the stream: looking must not change the server.
        if not (stream := await link.stream_info(layout.EVENTS)):
            self._since = self._since or 0
            yield Picture().status(self._wanted) | {"epoch": "", "seq": 0}
            while not (stream := await link.stream_info(layout.EVENTS)):
                await pause()

        if (self._since or 0) > stream.state.last_seq and stream.cluster and stream.cluster.name:
            await asyncio.sleep(NEW_LEADER_LAG)
            stream = await link.stream_info(layout.EVENTS) or stream

        # Stream position first, then records: forwarders write a record before its event.
        gap = self._resume(stream)
        async with Records.open(link) as records:
            changes = await self._load(records)
            async with merged(link, records, self._since or 0) as queue:
                for message in self._status(stream.state.last_seq, gap), *changes:
                    yield message
                while True:
                    item = await queue.get()
                    link.check()  # before the item: one ahead of it may have been dropped
                    for message in filter(self._wants, self._digest(item)):
                        yield message

    async def _load(self, records: Records) -> list[Message]:
        """Read the picture afresh. Returns the hosts that were lost or found while we were away."""
        self._picture = picture = Picture(self._picture.told_lost)
        async for entry in held(records.consumer):
            picture.store(layout.key_in(entry.subject), entry.data, stored_at(entry))
        changes = [event for event in picture.judge(records.now()) if event["type"] in HOST_TYPES]
        return list(filter(self._wants, changes)) if self._ever_connected else []

    def _resume(self, stream: StreamInfo) -> bool:
        """Find the place to go on from. True if events were missed."""
        state, since = stream.state, self._since
        epoch = f"{stream.created:%Y%m%dT%H%M%S.%f}"
        held = since is None or state.first_seq - 1 <= since <= state.last_seq
        gap = not held or self._epoch not in (None, epoch)
        self._since, self._epoch = state.last_seq if gap or since is None else since, epoch
        return gap

    def _digest(self, item: Msg | float | None) -> Iterator[Message]:
        hosts = self._picture.host_count
        if isinstance(item, float):
            yield from self._picture.judge(item)
        elif item and item.metadata.stream != layout.EVENTS:
            yield from self._picture.update(layout.key_in(item.subject), item.data, stored_at(item))
        elif item and (seq := item.metadata.sequence.stream) > (since := self._since or 0):
            self._since = seq
            if seq > since + 1:  # they expired, or were purged, before we came to them
                yield self._status(seq - 1, gap=True)
            if event := shapes.event(item.data):
                yield event | {"fleet_seq": seq, "fleet_epoch": self._epoch}
                if event["type"] == "gap":  # sessions may have ended in it
                    yield self._status(seq, gap=False)
                elif event["type"] == "ended":
                    yield from self._picture.ended(event, stored_at(item))
        if self._picture.host_count < hosts:  # deleted or expired, and its sessions with it
            yield self._status(self._since or 0, gap=False)

    def _status(self, seq: int, gap: bool) -> Message:
        status = self._picture.status(self._wanted) | {"epoch": self._epoch, "seq": seq}
        return status | {"gap": True} if gap else status

    def _wants(self, message: Message) -> bool:
        if message["type"] in HOST_TYPES:  # about every session of the host, so about ours too
            return self._wanted.takes(message["type"])
        return message["type"] == "status" or self._wanted.wants(message)


async def _run_ends(link: Link) -> AsyncIterator[Message]:
    if not await link.stream_info(layout.EVENTS):
        return
    async with consume(link, layout.EVENTS, layout.ALL_HOSTS) as events:
        async for stored in held(events):
            event = b'"run_ended"' in stored.data and shapes.event(stored.data)
            if event and event["type"] == "run_ended":
                yield RUN_DEFAULTS | event
    link.check()  # a message may have been dropped
