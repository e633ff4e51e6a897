"""The view for callers without an event loop. A thread runs one, and answers the server's pings."""

import asyncio
import atexit
import time
from collections.abc import Awaitable, Callable, Generator
from contextlib import ExitStack, aclosing
from typing import TypeVar

import anyio
from anyio.from_thread import start_blocking_portal
from anyio.streams.memory import MemoryObjectSendStream

from hydrad.fleet.view import FleetView
from hydrad.protocol import Message

T = TypeVar("T")


def call(function: Callable[..., Awaitable[T]], *arguments: object) -> T:
    with start_blocking_portal() as portal:
        return portal.call(function, *arguments)


def status(view: FleetView, timeout: float | None) -> Message:
    return call(view.status, timeout)


def ended_runs(view: FleetView, after: str) -> list[Message]:
    return anyio.run(view.ended_runs, after)


def follow(view: FleetView, wait: bool, timeout: float | None) -> Generator[Message, None, None]:
    deadline = None if timeout is None else time.monotonic() + timeout
    send, receive = anyio.create_memory_object_stream[Message]()

    async def take(patience: float | None) -> Message | None:
        try:
            return await asyncio.wait_for(receive.receive(), patience)
        except (TimeoutError, anyio.EndOfStream):
            return None

    with receive, ExitStack() as stack:
        # A generator left open is finalised when the thread no longer runs, and would hang.
        atexit.register(stack.close)
        stack.callback(atexit.unregister, stack.close)
        portal = stack.enter_context(start_blocking_portal())
        task = portal.start_task_soon(_pump, view, wait, send)
        stack.callback(task.cancel)
        # The first status gets time to arrive, also where the timeout is 0.
        patience = max(timeout, 1) if wait and timeout is not None else None
        while message := portal.call(take, patience):
            yield message
            if deadline is not None and (patience := deadline - time.monotonic()) <= 0:
                return
        if not send.statistics().open_send_streams:
            task.result()


async def _pump(view: FleetView, wait: bool, send: MemoryObjectSendStream[Message]) -> None:
    async with send, aclosing(view.follow(wait)) as messages:
        async for message in messages:
            await send.send(message)
