"""The requests that read the history: `spend`, and the two by which a forwarder gets its totals."""

import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import anyio
import msgspec

from hydrad.daemon.daemon import Daemon
from hydrad.errors import BadQuery, HydradError
from hydrad.history.filling import Uncounted
from hydrad.history.reports import days, stored
from hydrad.history.reports.query import read_query
from hydrad.protocol import encode, requests
from hydrad.protocol.requests import Refused
from hydrad.server.connection import Connection
from hydrad.system import clock

PROGRESS_EVERY = 0.1  # seconds

T = TypeVar("T")


class SpendRequests:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._threads = anyio.CapacityLimiter(2)  # so that reports never take those that sync

    async def answer(self, request: requests.OfSpend, connection: Connection) -> bytes:
        try:
            if request["op"] == "spend":
                return await self._report(request, connection)
            if request["op"] == "spend.stamps":
                await self._fill(connection)
                return encode({"type": "stamps", "stamps": await self._read(days.stamps)})
            found = await self._read(lambda db: days.totals_on(db, request["days"]))
            return msgspec.json.encode({"type": "days", "days": found}) + b"\n"
        except BadQuery as error:
            raise Refused("bad_request", str(error)) from None
        except HydradError as error:
            raise Refused("not_stored", str(error)) from None

    async def _report(self, request: requests.Spend, connection: Connection) -> bytes:
        if problem := await self._daemon.settings_problem():  # the zone or a price may be in it
            raise Refused("bad_settings", problem)
        query = read_query(request, self._daemon.settings.timezone, time.time(), in_fleet=False)
        uncounted = await self._fill(connection if request.get("progress") else None)

        def report(db: sqlite3.Connection) -> bytes:
            reply = stored.report(db, query, time.time())
            return encode({**reply, "uncounted": [file._asdict() for file in uncounted]})

        return await self._read(report)

    async def _fill(self, told: Connection | None) -> list[Uncounted]:
        """Bring the store up to date with the disk, and tell a connection how far that has got."""
        latest, uncounted = [0, 0], list[Uncounted]()

        def note(done: int, total: int) -> None:
            latest[:] = done, total

        async def tell(connection: Connection) -> None:
            with suppress(OSError):  # it has left; the work is still of use to the next
                while True:
                    await anyio.sleep(PROGRESS_EVERY)
                    line = encode({"type": "progress", "done": latest[0], "total": latest[1]})
                    with anyio.CancelScope(shield=True):  # half a line would spoil the reply
                        await connection.send(line)

        async with anyio.create_task_group() as tasks:
            if told:
                tasks.start_soon(tell, told)
            uncounted = await self._daemon.filler.fill(note)
            tasks.cancel_scope.cancel()
        return uncounted

    async def _read(self, read: Callable[[sqlite3.Connection], T]) -> T:
        """Read the store in a thread, once it has every charge. Damage is mended first."""
        try:
            return await self._read_when_written(read)
        except stored.DamagedHistory as damage:
            self._daemon.engine.store.mend(str(damage.__context__))
            await self._daemon.mend_store(clock.now())
            await self._fill(None)
            return await self._read_when_written(read)

    async def _read_when_written(self, read: Callable[[sqlite3.Connection], T]) -> T:
        daemon, engine = self._daemon, self._daemon.engine
        await daemon.saver.written()
        if not engine.store.path.exists():  # it was deleted; any write makes it again, whole
            await daemon.saver.refill([])
        if engine.committer.is_failing:
            raise HydradError(f"{engine.store.path} lacks the latest spend; see `hydrad doctor`")

        def in_thread() -> T:
            with stored.reading(engine.store.path.parent) as db:
                return read(db)

        return await anyio.to_thread.run_sync(in_thread, limiter=self._threads)
