"""Fan-out. An event is encoded once and sent directly; only a subscriber that lags has a queue."""

import select
from collections import deque
from collections.abc import Awaitable

import anyio

from hydrad.protocol import Message
from hydrad.protocol.events import Filter
from hydrad.server.connection import Connection

MAX_LAG = 2 << 20


class _Subscriber:
    __slots__ = ("connection", "lag", "lagging", "queue", "scope")

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.queue: deque[memoryview] = deque()  # views, so laggards share one copy
        self.lag = 0
        self.lagging = anyio.Event()
        self.scope = anyio.CancelScope()


class Hub:
    def __init__(self) -> None:
        self._is_observed = False  # whether anyone asked for observations
        self.dropped = 0  # for falling behind
        self._groups: dict[Filter, dict[int, _Subscriber]] = {}
        self._by_fd: dict[int, _Subscriber] = {}
        self._hangups = select.epoll()

    def __len__(self) -> int:
        return len(self._by_fd)

    def want_observations(self) -> bool:
        return self._is_observed

    def publish(self, events: list[tuple[Message, bytes]]) -> None:
        for wanted, group in self._groups.items() if events else ():
            if data := b"".join([line for event, line in events if wanted.wants(event)]):
                for subscriber in group.values():
                    self._push(subscriber, data)

    async def serve(
        self, connection: Connection, wanted: Filter, first: Awaitable[list[bytes]] | None = None
    ) -> None:
        """Send `first`, then every event published from this very call on."""
        subscriber, fd = _Subscriber(connection), connection.socket.fileno()
        self._hangups.register(fd, 0)
        self._groups.setdefault(wanted, {})[fd] = self._by_fd[fd] = subscriber
        self._is_observed |= wanted.observes
        try:
            with subscriber.scope:
                if first:
                    await _put_first(subscriber, first)
                await _drain(subscriber)
        finally:
            if self._by_fd.pop(fd, None):
                self._hangups.unregister(fd)
            del self._groups[wanted][fd]
            if not self._groups[wanted]:
                del self._groups[wanted]
                self._is_observed = any(other.observes for other in self._groups)

    async def drop_hangups(self) -> None:
        """End of input is no hang-up, as `socat` shows; only the kernel knows of a full close."""
        while True:
            await anyio.wait_readable(self._hangups.fileno())
            for fd, _ in self._hangups.poll(0):
                self._hangups.unregister(fd)
                self._by_fd.pop(fd).scope.cancel()

    def close(self) -> None:
        self._hangups.close()

    def _push(self, subscriber: _Subscriber, data: bytes) -> None:
        sent = 0
        if not subscriber.queue:
            try:
                if (sent := subscriber.connection.offer(data)) == len(data):
                    return
            except OSError:
                subscriber.scope.cancel()
                return
            subscriber.lag = 0
        elif subscriber.lag > MAX_LAG:
            if not subscriber.scope.cancel_called:
                self.dropped += 1
            subscriber.scope.cancel()
            return
        subscriber.queue.append(memoryview(data)[sent:])
        subscriber.lag += len(data) - sent
        subscriber.lagging.set()


async def _put_first(subscriber: _Subscriber, first: Awaitable[list[bytes]]) -> None:
    """A long status line is not lag, and is not counted as any."""
    subscriber.queue.append(memoryview(b""))  # so that events queue up meanwhile
    pieces = await first
    subscriber.queue.extendleft(map(memoryview, reversed(pieces)))
    subscriber.lagging.set()


async def _drain(subscriber: _Subscriber) -> None:
    queue, connection = subscriber.queue, subscriber.connection
    while True:
        await subscriber.lagging.wait()
        while queue:
            sent = connection.offer(queue[0]) if queue[0] else 0
            subscriber.lag -= sent
            if sent == len(queue[0]):
                queue.popleft()
            else:
                queue[0] = queue[0][sent:]
                await anyio.wait_writable(connection.socket)
        subscriber.lagging = anyio.Event()
