"""One client's socket, with a bound on everything that is read from it."""

import socket
from contextlib import suppress

import anyio
import anyio.lowlevel

from hydrad.protocol import MAX_REQUEST
from hydrad.protocol.requests import Refused

_READ = 1 << 16
_LONGEST_DISCARD = 64 << 20
SEND_TIMEOUT = 30.0


class Connection:
    def __init__(self, sock: socket.socket, pid: int) -> None:
        """`pid` is the client's; 0 if it is outside our pid namespace."""
        sock.setblocking(False)
        self.socket, self.pid = sock, pid
        self._buffer = bytearray()
        self._discarding = self._has_asked = False

    async def read_line(self) -> bytes | None:
        """None once the client has closed its sending side."""
        if self._discarding:
            await self._discard_line()
        searched = 0
        while (end := self._buffer.find(b"\n", searched)) < 0 and len(self._buffer) <= MAX_REQUEST:
            searched = len(self._buffer)
            if not await self._fill():
                return self._take(len(self._buffer)) or None
        if not 0 <= end <= MAX_REQUEST:
            self._discarding = True
            raise Refused("too_large", "a request may be 1 MiB at most")
        if self._has_asked and not searched:
            await anyio.lowlevel.checkpoint()  # a client that pipelines must not hold the loop
        self._has_asked = True
        return self._take(end + 1)

    async def read_exactly(self, size: int) -> bytes:
        while len(self._buffer) < size:
            if not await self._fill():
                raise ConnectionResetError("the payload was cut short")
        return self._take(size)

    async def send(self, *pieces: bytes) -> None:
        """Raises TimeoutError if the client stops reading."""
        for piece in pieces:
            rest = memoryview(piece)
            while rest := rest[self.offer(rest) :]:
                with anyio.fail_after(SEND_TIMEOUT):
                    await anyio.wait_writable(self.socket)

    def offer(self, data: bytes | memoryview) -> int:
        """Send what fits now, and return how much that was."""
        try:
            return self.socket.send(data)
        except BlockingIOError:
            return 0

    def offer_if_open(self, data: bytes) -> None:
        with suppress(OSError):
            self.offer(data)

    async def _fill(self) -> bool:
        while True:
            try:
                data = self.socket.recv(_READ)
            except BlockingIOError:
                await anyio.wait_readable(self.socket)
                continue
            self._buffer += data
            if len(data) == _READ:
                await anyio.lowlevel.checkpoint()
            return bool(data)

    def _take(self, size: int) -> bytes:
        taken = bytes(memoryview(self._buffer)[:size])
        del self._buffer[:size]
        return taken

    async def _discard_line(self) -> None:
        discarded = 0
        while (end := self._buffer.find(b"\n")) < 0:
            discarded += len(self._buffer)
            self._buffer.clear()
            if discarded > _LONGEST_DISCARD or not await self._fill():
                raise ConnectionResetError("an endless line")
        del self._buffer[: end + 1]
        self._discarding = False
