"""Long jobs on the event loop, cut up so that nothing else waits for them."""

import time
from collections import deque
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

import anyio.lowlevel
import orjson

from hydrad.protocol import encode
from hydrad.protocol.records import Status
from hydrad.system.clock import SLICE

RECORDS_PER_PIECE = 250

T = TypeVar("T")


async def in_slices(items: Iterable[T]) -> AsyncIterator[T]:
    """Yield the items as they are at the call, with a pause every few milliseconds."""
    pause_at, waiting = time.monotonic() + SLICE, deque(items)
    while waiting:
        if time.monotonic() > pause_at:
            await anyio.lowlevel.checkpoint()
            pause_at = time.monotonic() + SLICE
        yield waiting.popleft()  # so that what the job removes is freed slice by slice too


async def encode_status(status: Status) -> list[bytes]:
    """Return a status line in pieces, as 10,000 sessions take too long to encode at once."""
    records = status["sessions"]
    if len(records) <= RECORDS_PER_PIECE:
        return [encode(status)]
    start, field, end = encode({**status, "sessions": []}).partition(b'"sessions":[')
    pieces = [start + field]
    async for at in in_slices(range(0, len(records), RECORDS_PER_PIECE)):
        comma = b"," if at else b""
        pieces.append(comma + orjson.dumps(records[at : at + RECORDS_PER_PIECE])[1:-1])
    return [*pieces, end]
