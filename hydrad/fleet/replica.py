"""A status from any one replica of the bucket, for when the cluster has no leader to ask.

An election takes 4 to 9 s, and as long again each time that the vote is split.
"""

from datetime import datetime

import orjson

from hydrad.fleet import layout
from hydrad.fleet.link import TIMEOUT, connect
from hydrad.fleet.picture import Picture
from hydrad.protocol import Message
from hydrad.protocol.events import Filter
from hydrad.system.times import to_text

_NO_MORE = "404"


async def last_known_status(urls: str, wanted: Filter) -> Message | None:
    """None if the replica holds nothing, or refuses."""
    stream, keys = layout.in_bucket(layout.RECORDS, ">")
    picture, seq, as_of = Picture(), 0, None
    async with connect(urls) as link:
        while True:
            question = orjson.dumps({"seq": seq + 1, "next_by_subj": keys})
            entry = await link.nc.request(f"$JS.API.DIRECT.GET.{stream}", question, TIMEOUT)
            headers = entry.headers or {}
            if "Nats-Sequence" not in headers:
                break
            seq, as_of = int(headers["Nats-Sequence"]), _seconds(headers["Nats-Time-Stamp"])
            picture.store(layout.key_in(headers["Nats-Subject"]), entry.data, as_of)
    if as_of is None or headers.get("Status") != _NO_MORE:
        return None
    list(picture.judge(as_of))
    status = picture.status(wanted)
    problem = f"the NATS cluster has no leader. This is the fleet as of {to_text(as_of)}"
    health = {"ok": False, "problems": [problem, *status["health"]["problems"]]}
    # No stream has this epoch, so a subscriber that resumes from here is told of a gap.
    return status | {"health": health, "epoch": "unknown", "seq": 0}


def _seconds(stamp: str) -> float:
    """Servers write either RFC 3339, or Go's `2027-01-02 03:04:05.678 +0000 UTC`."""
    return datetime.fromisoformat(stamp.replace(" +0000 UTC", "Z")).timestamp()
