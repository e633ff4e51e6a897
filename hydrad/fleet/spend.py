"""The hosts' spend on the server: one value for each host and day, which a later one replaces.

So sending a day twice changes nothing, and a new price or a late file corrects the day that it
belongs to. Values are compressed JSON. A day that is too large for one is split into parts.
"""

import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

import anyio
import msgspec
from msgspec.structs import replace

from hydrad.errors import HydradError
from hydrad.fleet import layout, stores
from hydrad.fleet.daemon import Daemon
from hydrad.fleet.link import Interrupted, Link, connect, pause
from hydrad.fleet.reader import consume, held
from hydrad.fleet.retry import ELECTION_TIMEOUT
from hydrad.protocol.days import MOST_PARTS, Day, Total
from hydrad.spend.periods import Span
from hydrad.system.pacing import Pace

LOOK_EVERY = 3.0  # seconds, at the least
SHARE_OF_TIME = 0.002  # that the daemon spends on those looks
DAYS_A_REQUEST = 10
LARGEST_PART = 64 << 20  # bytes, uncompressed
MONTHS_READ_APART = 3  # for a longer span, one pass over the whole bucket is quicker

_STORE = stores.SPEND
_DAY = msgspec.json.Decoder(Day)


class SpendSender:
    """Keeps one host's days up to date on the server.

    It has a connection of its own, because a request that is not permitted ends a link. So a fleet
    whose permissions are from before this bucket loses nothing else.
    """

    def __init__(self, urls: str, host: str, daemon: Daemon, say: Callable[[str], None]) -> None:
        self._urls, self._host, self._daemon, self._say = urls, host, daemon, say
        self._problem, self._delay = "", 0.0

    async def run(self) -> None:
        while True:
            link = None
            try:
                async with connect(self._urls) as link, anyio.create_task_group() as tasks:
                    tasks.start_soon(link.until_broken)
                    while not await link.stream_info(layout.EVENTS):
                        await pause()  # on a small server, the other stores get their room first
                    await stores.create_missing(link, self._say, [_STORE])
                    if await stores.with_one_replica(link, [_STORE]):
                        tasks.start_soon(stores.replicate, self._urls, self._say, [_STORE])
                    await self._keep_up(link)
            except HydradError as error:
                is_outage = link is None or isinstance(error, Interrupted)  # told of elsewhere
                if not is_outage:
                    self._note(str(error))
                    self._delay = min(2 * self._delay + 1, stores.LONGEST_RETRY)
            await anyio.sleep(self._delay)
            await pause()

    async def _keep_up(self, link: Link) -> None:
        pace, sent = Pace(LOOK_EVERY, SHARE_OF_TIME), dict[str, int]()
        while True:
            info = await link.stream_info(_STORE.stream)
            if info is None or info.state.messages < len(sent):
                raise Interrupted("the bucket was deleted or purged")
            if (stamps := await self._stamps(pace)) is not None:
                changed = sorted(stamps.items() - sent.items(), reverse=True)
                for start in range(0, len(changed), DAYS_A_REQUEST):
                    await self._send(link, some := dict(changed[start : start + DAYS_A_REQUEST]))
                    sent |= some
                self._note("")
                self._delay = 0.0
            await anyio.sleep(pace.pause)

    async def _stamps(self, pace: Pace) -> dict[str, int] | None:
        """Return the stamp of each day that has spend, or None while the daemon is away."""
        with pace.working(), suppress(ConnectionError):
            stamps: dict[str, int] = (await self._daemon.request("spend.stamps"))["stamps"]
            return stamps
        return None

    async def _send(self, link: Link, stamps: dict[str, int]) -> None:
        """Send each of these days, unless the server has it with that stamp."""
        outdated: dict[str, Day | None] = {}
        for day, stamp in stamps.items():
            there = await self._part_of(link, day, 0)
            if there is None or there.stamp != stamp:
                outdated[day] = there
        if not outdated:
            return
        reply = await self._daemon.request("spend.days", days=list(outdated))
        for day, own in zip(outdated, msgspec.convert(reply["days"], list[Day]), strict=True):
            await self._replace(
                link, replace(own, host=self._host, stamp=stamps[day]), outdated[day]
            )

    async def _replace(self, link: Link, own: Day, first_part: Day | None) -> None:
        """Put a day in the place of the one on the server. The part with its stamp goes last."""
        day, count = own.day.isoformat(), first_part.parts if first_part else 1
        there = [first_part, *[await self._part_of(link, day, n) for n in range(1, count)]]
        whole = _with_forgotten(own, [total for part in there if part for total in part.totals])
        parts = _packed(replace(whole, parts=count), link.nc.max_payload)
        for number in reversed(range(len(parts))):
            await link.js.publish(self._place_of(day, number)[1], parts[number])

    async def _part_of(self, link: Link, day: str, number: int) -> Day | None:
        return _unpacked((await link.last_message(*self._place_of(day, number))).data)

    def _place_of(self, day: str, part: int) -> tuple[str, str]:
        return layout.in_bucket(layout.SPEND, layout.spend_key(self._host, day, part))

    def _note(self, problem: str) -> None:
        if problem and problem != self._problem:
            self._say(f"this host's spend is not sent: {problem}")
        elif self._problem and not problem:
            self._say("this host's spend is sent again")
        self._problem = problem


async def days_within(urls: str, span: Span) -> list[Day]:
    """Return at least the days that a span touches, of all hosts, in the order they were sent."""
    patient_until = time.monotonic() + ELECTION_TIMEOUT
    while True:
        try:
            async with connect(urls) as link:
                return await _read(link, span)
        except Interrupted:
            if time.monotonic() > patient_until:
                raise
        await pause()


async def _read(link: Link, span: Span) -> list[Day]:
    found: list[Day] = []
    if await link.stream_info(_STORE.stream):  # looking must not change the server
        for keys in _keys_within(span):
            async with consume(link, *layout.in_bucket(layout.SPEND, keys)) as consumer:
                found += [day async for entry in held(consumer) if (day := _unpacked(entry.data))]
    link.check()  # a message may have been dropped
    return found


def _keys_within(span: Span) -> list[str]:
    """Return patterns that match the keys of the months in a span, up to tomorrow's."""
    start, end = (datetime.fromtimestamp(min(x, time.time() + layout.DAY), UTC) for x in span)
    months = range(12 * start.year + start.month - 1, 12 * end.year + end.month)
    if len(months) > MONTHS_READ_APART:
        return [">"]
    return [f"*.{month // 12}-{month % 12 + 1:02}.*" for month in months]


def _with_forgotten(own: Day, there: list[Total]) -> Day:
    """Keep what the server has of sessions that the host no longer knows, as after a reinstall."""
    sessions, firsts = {(x.agent, x.session) for x in own.totals}, {x.first for x in own.totals}
    kept = [
        total
        for total in there
        if (total.agent, total.session) not in sessions and total.first not in firsts
    ]
    return replace(own, totals=kept + own.totals)


def _packed(day: Day, room: int) -> list[bytes]:
    """Return a day in at least as many parts as it says, each of which fits in a message.

    The number of parts only ever doubles. So no part is left over on the server, and a total moves
    only to a later part, which is sent earlier: a viewer never finds it missing.
    """
    while day.parts <= MOST_PARTS:
        shares: list[list[Total]] = [[] for _ in range(day.parts)]
        for total in day.totals:
            shares[total.first % day.parts].append(total)
        texts = [msgspec.json.encode(replace(day, totals=share)) for share in shares]
        parts = [zlib.compress(text) for text in texts]
        if max(map(len, parts)) <= room and max(map(len, texts)) <= LARGEST_PART:
            return parts
        day = replace(day, parts=2 * day.parts)
    raise HydradError(f"{day.day} is too large; raise the server's max_payload")


def _unpacked(data: bytes | None) -> Day | None:
    """Return None for a deleted key, and for a value that is no day."""
    try:
        return _DAY.decode(zlib.decompressobj().decompress(data or b"", LARGEST_PART))
    except (zlib.error, ValueError):
        return None
