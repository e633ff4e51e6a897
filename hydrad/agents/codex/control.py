"""The control socket of Codex's shared server. The WebSocket library makes this slow to import."""

import itertools
import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from msgspec import DecodeError, Struct
from msgspec.json import decode, encode
from websockets.asyncio.client import ClientConnection, unix_connect
from websockets.exceptions import WebSocketException

from hydrad import hook
from hydrad.config import paths
from hydrad.system.processes import Process, environment_of, peer_of

_SOCKET = "app-server-control/app-server-control.sock"


class _Message(Struct):
    id: Any = None
    method: str | None = None  # the server's own requests and notifications have one
    result: dict[str, Any] | None = None


class Control:
    def __init__(self, connection: ClientConnection) -> None:
        self._connection, self._ids = connection, itertools.count(1)

    async def greet(self) -> None:
        await self._ask("initialize", clientInfo={"name": "hydrad", "version": "1"})
        await self._connection.send(encode({"method": "initialized"}), text=True)

    async def interrupt(self, thread: str, turn: str = "") -> None:
        """End a thread's turn, by default its latest. One that is over already is left alone."""
        if turn := turn or await self._turn_under_way(thread):
            await self._ask("turn/interrupt", threadId=thread, turnId=turn)

    async def has_active_goal(self, thread: str) -> bool:
        match await self._ask("thread/goal/get", threadId=thread):
            case {"goal": {"status": "active"}}:
                return True
        return False

    async def _turn_under_way(self, thread: str) -> str:
        match await self._ask("thread/turns/list", threadId=thread, limit=1, itemsView="notLoaded"):
            case {"data": [{"status": "inProgress", "id": str(turn)}]}:
                return turn
        return ""

    async def _ask(self, method: str, **params: object) -> dict[str, Any] | None:
        """Return the result of a request, or None if the server refuses it."""
        request = {"id": next(self._ids), "method": method, "params": params}
        await self._connection.send(encode(request), text=True)
        while True:
            message = decode(await self._connection.recv(), type=_Message)
            if message.id == request["id"] and message.method is None:
                return message.result


@asynccontextmanager
async def control_of(server: Process) -> AsyncIterator[Control]:
    """Connect to this very server. Raises OSError if it does not listen, or talks nonsense."""
    with socket.socket(socket.AF_UNIX) as sock:
        sock.setblocking(False)
        hook.connect(sock, [_socket_of(server)])
        if peer_of(sock).pid != server.pid:
            raise ConnectionError("another process listens on Codex's control socket")
        try:
            async with unix_connect(sock=sock, compression=None, close_timeout=1) as connection:
                control = Control(connection)
                await control.greet()
                yield control
        except (WebSocketException, DecodeError) as error:
            raise ConnectionError(f"Codex's control socket: {error}") from None


def _socket_of(server: Process) -> str:
    """Return a path to a server's socket. That is a link into /tmp, which may not be our /tmp."""
    link = paths.folder_in(environment_of(server.pid), "CODEX_HOME", ".codex") / _SOCKET
    target = os.path.realpath(link)
    return target if os.path.exists(target) else f"/proc/{server.pid}/root{target}"
