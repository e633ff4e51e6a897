"""Bringing a subscriber up to this moment, with no gap or repeat before its live events."""

from itertools import islice

import anyio.lowlevel
import orjson

from hydrad.daemon.daemon import Daemon
from hydrad.daemon.slices import encode_status
from hydrad.protocol import encode, requests
from hydrad.protocol.events import Filter
from hydrad.protocol.requests import Refused
from hydrad.server.connection import Connection
from hydrad.store.eventlog import EventLog

REPLAY_BATCH = 200


async def serve(daemon: Daemon, connection: Connection, request: requests.Subscribe) -> None:
    types, since, epoch = request.get("types"), request.get("since"), request.get("epoch")
    kinds = None if types is None else frozenset(types)
    wanted = Filter(request.get("session"), request.get("run"), request.get("cwd"), kinds)
    log, status = daemon.engine.log, daemon.status(wanted)
    if since is None and epoch not in (None, log.epoch):
        since = 0
    if since is not None and not log.reaches(since, epoch):
        status["gap"], status["oldest"] = True, log.oldest()
    elif since is not None and since < log.seq:
        await connection.send(*await encode_status(status))
        await _replay(log, connection, wanted, since)
        return await daemon.hub.serve(connection, wanted)
    return await daemon.hub.serve(connection, wanted, encode_status(status))


async def _replay(log: EventLog, connection: Connection, wanted: Filter, seq: int) -> None:
    """Send the log from after `seq`. Returns at its very end, with no `await` since."""
    while seq < log.seq:
        # Looked up anew for each batch, so that a slow reader pins no rotated file.
        batch = list(islice(log.after(seq), REPLAY_BATCH))
        whole = [line for n, (stamp, line) in enumerate(batch, seq + 1) if stamp.seq == n]
        if not whole:
            gap = Refused("gap", f"the log no longer holds seq {seq + 1}")
            await connection.send(encode(gap.reply()))
            raise ConnectionAbortedError("it fell behind the log")
        seq += len(whole)
        await connection.send(b"".join(x for x in whole if wanted.wants(orjson.loads(x))))
        await anyio.lowlevel.checkpoint()
