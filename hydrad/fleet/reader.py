"""Reading streams and buckets in order, at the reader's own pace."""

import asyncio
import time
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from nats.aio.msg import Msg
from nats.js import JetStreamContext
from nats.js.api import AckPolicy, ConsumerConfig, ConsumerInfo, DeliverPolicy

from hydrad.fleet import layout
from hydrad.fleet.link import FAILURES, TIMEOUT, Link

Consumer = JetStreamContext.PushSubscription

TICK = 1.0
MAX_PENDING = 32 << 20  # past this the link fails, and the reader resumes from its cursor


@asynccontextmanager
async def consume(link: Link, stream: str, subject: str, after: int = 0) -> AsyncIterator[Consumer]:
    async def create() -> ConsumerInfo:
        """An ordered consumer. The server removes those of attempts that we do not listen to."""
        config = ConsumerConfig(
            filter_subject=subject,
            deliver_subject=link.nc.new_inbox(),
            deliver_policy=DeliverPolicy.BY_START_SEQUENCE,
            opt_start_seq=after + 1,
            ack_policy=AckPolicy.NONE,
            max_deliver=1,
            flow_control=True,
            idle_heartbeat=TIMEOUT,
            num_replicas=1,
            mem_storage=True,
        )
        return await link.js.add_consumer(stream, config)

    made = await link.ask(create)
    # No callback: with one, nats-py answers flow control at once, however far behind we are.
    consumer = await link.js.subscribe_bind(
        stream, made.config, made.name, ordered_consumer=True, pending_bytes_limit=MAX_PENDING
    )
    try:
        yield consumer
    finally:  # closing the connection would leave the consumer's tasks running
        with anyio.move_on_after(1, shield=True), suppress(*FAILURES):
            await consumer.unsubscribe()


async def held(consumer: Consumer) -> AsyncIterator[Msg]:
    """Up to the store's moving end, because a key that is rewritten meanwhile moves there."""
    read = 0
    while True:
        info = await consumer.consumer_info()
        while info.delivered and read < info.delivered.consumer_seq:
            yield await consumer.next_msg(TIMEOUT)
            read += 1
        if not info.num_pending:
            return


def stored_at(message: Msg) -> float:
    return message.metadata.timestamp.timestamp()


class Records:
    """The bucket: all that it holds, and then its changes. `KeyValue.watch` hides the clock."""

    def __init__(self, consumer: Consumer) -> None:
        self.consumer = consumer
        self._offset = 0.0

    @classmethod
    @asynccontextmanager
    async def open(cls, link: Link, keys: str = ">") -> AsyncIterator["Records"]:
        async with consume(link, *layout.in_bucket(layout.RECORDS, keys)) as consumer:
            records = cls(consumer)
            records.set_clock((await consumer.consumer_info()).created.timestamp())
            yield records

    def set_clock(self, server_time: float) -> None:
        self._offset = server_time - time.monotonic()

    def now(self) -> float:
        """The server's time as of the entry last read, so that a slow reader loses no host."""
        return time.monotonic() + self._offset


@asynccontextmanager
async def merged(
    link: Link, records: Records, after: int
) -> AsyncIterator[asyncio.Queue[Msg | float | None]]:
    """Entries, events and each second the server's time, in one queue. None: check the link."""
    queue: asyncio.Queue[Msg | float | None] = asyncio.Queue(256)

    async def pass_entries() -> None:
        async for entry in records.consumer.messages:
            await queue.put(entry)
            records.set_clock(stored_at(entry))

    async def pass_events(events: Consumer) -> None:
        async for event in events.messages:
            await queue.put(event)

    async def tick(events: Consumer) -> None:
        while True:
            await asyncio.sleep(TICK)
            for consumer in records.consumer, events:
                await consumer.consumer_info()  # raises if it went with its stream
            await queue.put(records.now())

    async def guard(work: Coroutine[Any, Any, None]) -> None:
        try:
            await work
        except FAILURES as error:
            await link.fail(error)
            await queue.put(None)

    async with consume(link, layout.EVENTS, layout.ALL_HOSTS, after) as events:
        # Not a task group: one cannot stay open across the `yield` of our caller, a generator.
        work = pass_entries(), pass_events(events), tick(events), link.until_broken()
        tasks = [asyncio.create_task(guard(each)) for each in work]
        try:
            await asyncio.sleep(0)  # a task cancelled before its start never awaits its work
            yield queue
        finally:
            for task in tasks:
                task.cancel()
