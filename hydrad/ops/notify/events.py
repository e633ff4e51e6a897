"""Following the daemon's event log, through its restarts and ours."""

import time
from collections.abc import Iterator
from contextlib import closing

from hydrad.client import Client
from hydrad.errors import HydradError
from hydrad.protocol.display import Record

RECONNECT_AFTER = 2.0  # seconds. The client's own retries, ten a second, would cost too much


def follow(since: int | None, epoch: str | None) -> Iterator[Record]:
    """Yield every event after `since` once, for ever.

    Each connection yields `connected`, the events that were missed, a `status`, the events that
    come after it, and at last `disconnected`. An attempt that fails yields only `disconnected`.
    """
    while True:
        why = "the daemon has gone"
        try:
            for message in _one_connection(since, epoch):
                if "seq" in message:
                    since, epoch = message["seq"], message["epoch"]
                yield message
        except HydradError as error:
            why = str(error)
        yield {"type": "disconnected", "why": why}
        time.sleep(RECONNECT_AFTER)


def _one_connection(since: int | None, epoch: str | None) -> Iterator[Record]:
    """The daemon sends its status before the missed events, which are older. Swap them."""
    with closing(Client().subscribe(since=since, epoch=epoch)) as updates:
        status: Record | None = None
        for update in updates:
            message: Record = update
            if message["type"] == "disconnected":
                return
            if message["type"] == "status":
                status = message
                yield {"type": "connected"}
                is_caught_up = since in (None, status["seq"]) or "gap" in status
            else:
                yield message
                is_caught_up = status is not None and message["seq"] >= status["seq"]
            if status and is_caught_up:
                yield status
                status = None
