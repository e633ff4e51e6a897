"""One host's sessions, runs, budgets and sign of life, kept in the bucket."""

import time

import anyio
import msgspec
import orjson
from msgspec.structs import replace

from hydrad.errors import HydradError
from hydrad.fleet import layout
from hydrad.fleet.daemon import Daemon
from hydrad.fleet.link import Link
from hydrad.fleet.reader import Records, held
from hydrad.protocol import Message
from hydrad.protocol.events import RUN_TYPES, SESSION_TYPES, record_in

RENEW = layout.RECORDS_LAST / 4  # an unchanged record is written again before it expires


class Mirror:
    def __init__(self, link: Link, host: str, daemon: Daemon) -> None:
        self._link, self._host, self._daemon = link, host, daemon
        self._held: dict[str, Message] = {}
        self._as_of = "", 0  # the daemon's epoch and seq that the bucket reflects
        self._beat = layout.Beat(host, "its forwarder is starting", {}, [])
        self._beat_due = self._renewal_due = 0.0
        self._lock = anyio.Lock()

    @property
    def down(self) -> str | None:
        return self._beat.down

    async def open(self) -> None:
        """Learn what an earlier forwarder left, to remove what has ended since."""
        link, key = self._link, layout.host_key(self._host)
        self._bucket = await link.bucket(layout.RECORDS)
        last = await link.last_message(*layout.in_bucket(layout.RECORDS, key))
        self._revision = last.seq
        async with Records.open(link, f"*.{layout.token(self._host)}.*") as records:
            entries = held(records.consumer)
            self._held = {layout.key_in(entry.subject): {} async for entry in entries if entry.data}

    async def sync(self, down: str | None) -> None:
        """Write what has changed. The beat comes last, since it vouches for the records."""
        async with self._lock:
            try:
                status = await self._daemon.request("status")
            except HydradError:
                return await self.vouch("its daemon does not answer")
            if time.monotonic() >= self._renewal_due:
                self._held = {key: {} for key in self._held}
                self._renewal_due = time.monotonic() + RENEW
            records = status["sessions"] + status["runs"]
            current = {layout.record_key(self._host, record): record for record in records}
            current |= {layout.budget_key(self._host, x): x for x in status.get("budgets", ())}
            async with anyio.create_task_group() as writes:
                for key in self._held.keys() | current.keys():
                    if self._held.get(key) != current.get(key):
                        writes.start_soon(self._write, key, current.get(key))
            self._as_of = status["epoch"], status["seq"]
            health, models, quota = status["health"], status["models"], status.get("quota", [])
            self._beat = replace(self._beat, health=health, models=models, quota=quota)
            return await self.vouch(down)

    async def note(self, event: Message) -> None:
        """Write the record that an event carries, unless the bucket is ahead of it."""
        async with self._lock:
            epoch, seq = self._as_of
            kind = event["type"]
            is_standing = kind == "budget" and "run" not in event
            has_record = kind in SESSION_TYPES or kind in RUN_TYPES or is_standing
            if has_record and event["epoch"] == epoch and event["seq"] > seq:
                record = record_in(event)
                key_of = layout.budget_key if is_standing else layout.record_key
                over = kind in ("ended", "run_ended")
                await self._write(key_of(self._host, record), None if over else record)

    async def vouch(self, down: str | None) -> None:
        """The write is conditional, so a forwarder that was replaced while it hung finds out."""
        if down != self._beat.down or time.monotonic() >= self._beat_due:
            self._beat = replace(self._beat, down=down)
            self._beat_due = time.monotonic() + layout.BEAT
            key, value = layout.host_key(self._host), msgspec.json.encode(self._beat)
            self._revision = await self._bucket.update(key, value, self._revision)

    async def _write(self, key: str, record: Message | None) -> None:
        if record is None:
            await self._bucket.delete(key)
            self._held.pop(key, None)
        else:
            await self._bucket.put(key, orjson.dumps({**record, "host": self._host}))
            self._held[key] = record
