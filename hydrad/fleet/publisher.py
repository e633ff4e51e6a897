"""One host's log, copied to the stream: each event once, and in order.

The cursor is the id of the host's last message there, and each message is stored only if that
one is still the last. So nothing rests on the server's duplicate window, or on an acknowledgement.
"""

import time
from contextlib import aclosing
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

import orjson
from nats.js.api import Header

from hydrad.fleet import layout
from hydrad.fleet.daemon import Daemon
from hydrad.fleet.link import Link
from hydrad.fleet.mirror import Mirror
from hydrad.protocol import Message
from hydrad.system.times import to_seconds, to_text


class Place(NamedTuple):
    epoch: str
    seq: int


NOWHERE = Place("none", 0)  # no log has this epoch, so the daemon answers with where its own starts


@dataclass
class Refusal:
    """An event that the stream did not take. This outlives the connection that it failed on."""

    in_flight: bool = False
    reason: str | None = None

    def record_failure(self, error: Exception) -> None:
        """Record that the event in flight was not stored."""
        self.in_flight, self.reason = False, f"its events are not stored: {error}"

    def clear(self) -> None:
        self.in_flight, self.reason = False, None


class Publisher:
    def __init__(
        self, link: Link, host: str, daemon: Daemon, mirror: Mirror, refusal: Refusal
    ) -> None:
        self._refusal = refusal
        self._link, self._host, self._daemon, self._mirror = link, host, daemon, mirror
        self._subject = layout.events_subject(host)
        self._sent = self._saved = NOWHERE

    async def open(self) -> None:
        self._cursors = await self._link.bucket(layout.CURSORS)
        last = await self._link.last_message(layout.EVENTS, self._subject)
        self._head = last.seq
        match (last.headers or {}).get(Header.MSG_ID.value, "").split(":"):
            case [_, epoch, seq, *_] if seq.isdecimal():
                self._sent = Place(epoch, int(seq))

    async def run(self) -> NoReturn:
        start = self._sent
        while True:
            start = await self._after_gap(await self._copy(start), start)

    async def save(self) -> None:
        """A copy of the cursor, for when the host's last message has expired."""
        if (sent := self._sent) != self._saved:
            await self._cursors.put(self._cursor_key(sent.epoch), b"%d" % sent.seq)
            self._saved = sent

    async def _copy(self, start: Place) -> Message:
        """Publish what follows `start`, until the daemon's status tells of a gap."""
        messages = self._daemon.subscribe(since=start.seq, epoch=start.epoch, wait=True)
        gap_untold, backlog_ends = start != self._sent, 0
        async with aclosing(messages):
            message: Message
            while not (message := await anext(messages)).get("gap"):
                if message["type"] == "status":
                    backlog_ends = message["seq"]
                    if gap_untold:
                        await self._tell_gap(start)
                        gap_untold = False
                    if backlog_ends == self._sent.seq:  # only the acknowledgement was lost
                        self._refusal.clear()
                elif "seq" in message:
                    await self._mirror.note(message)
                    late = {"late": True} if _is_late(message, backlog_ends) else {}
                    await self._publish(message | late, Place(message["epoch"], message["seq"]))
        return message

    async def _after_gap(self, status: Message, tried: Place) -> Place:
        """The next place to try: the earliest that the log may serve, and that repeats nothing."""
        epoch = status["epoch"]
        if known := [place.seq for place in (tried, self._sent) if place.epoch == epoch]:
            seq = max(known) + 1  # step by step, in case the log has a hole
        else:
            where = layout.in_bucket(layout.CURSORS, self._cursor_key(epoch))
            seq = int((await self._link.last_message(*where)).data or 0)
            if self._sent == NOWHERE:
                self._sent = Place(epoch, seq)
        return Place(epoch, min(max(seq, status["oldest"] - 1), status["seq"]))

    async def _tell_gap(self, start: Place) -> None:
        await self.save()  # in case this host returns to the old epoch
        gap = {"type": "gap", "time": to_text(time.time()), "epoch": start.epoch}
        await self._publish(gap | {"oldest": start.seq + 1}, start, f":gap{self._head}")

    async def _publish(self, event: Message, place: Place, suffix: str = "") -> None:
        headers = {
            Header.MSG_ID.value: f"{layout.token(self._host)}:{place.epoch}:{place.seq}{suffix}",
            Header.EXPECTED_LAST_SUBJECT_SEQUENCE.value: str(self._head),
        }
        data = orjson.dumps({**event, "host": self._host})
        self._refusal.in_flight = True
        ack = await self._link.js.publish(self._subject, data, headers=headers)
        self._refusal.clear()
        self._sent, self._head = place, self._head if ack.duplicate else ack.seq

    def _cursor_key(self, epoch: str) -> str:
        return f"{layout.token(self._host)}.{layout.token(epoch)}"


def _is_late(event: Message, backlog_ends: int) -> bool:
    """Is it history rather than news? Its time is by this host's clock, as ours is."""
    age = time.time() - (to_seconds(event["time"]) or 0)
    return event["seq"] <= backlog_ends or age > layout.BEAT
