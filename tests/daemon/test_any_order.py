"""Calls, hooks, ticks, restarts and file changes in any order, on a clock that the test moves."""

import asyncio
import os
import shutil
import time

from hypothesis import given, settings
from hypothesis import strategies as st

from hydrad.context import mode_for, percentage
from hydrad.system import clock
from hydrad.system.times import Now
from tests.rig.home import put, unbroken_chains
from tests.rig.in_process import InProcess
from tests.rig.transcripts import append, boundary, call

IDLE = 3600
LEVELS = st.sampled_from([20_000, 110_000, 145_000, 170_000])
HISTORY = st.lists(LEVELS, min_size=1, max_size=4)
STEPS = st.one_of(
    st.tuples(st.just("call"), LEVELS),
    st.tuples(st.just("call"), LEVELS),
    st.tuples(st.just("hook"), st.sampled_from(["PreToolUse", "Stop", "SessionEnd"])),
    st.tuples(st.just("tick"), st.sampled_from([0.5, 2, IDLE + 1])),
    st.tuples(st.just("restart"), st.just([]) | HISTORY, st.booleans(), st.booleans()),
    st.tuples(st.just("replace"), st.just([]) | HISTORY),
    st.tuples(st.sampled_from(["compact", "touch", "move", "delete", "old_copy"])),
)


class World:
    def __init__(self, home):
        self.home, self.daemon = home, InProcess(home)
        self.path = home.projects / "a/s.jsonl"
        self.wall, self.steady = time.time(), time.monotonic()
        self.used = None  # of the file's last call, while that is its last row

    def now(self):
        return Now(self.wall, self.steady)

    async def play(self, steps):
        await self.daemon.start()
        try:
            for name, *arguments in steps:
                self._pass(0.1)
                before = len(self.home.events())
                await getattr(self, name)(*arguments)
                await self.daemon.read_everything()
                self._check(name, self.home.events()[before:])
        finally:
            self.daemon.kill()

    async def call(self, used):
        self._write(call(used, at=self.wall))
        self.used = used

    async def compact(self):
        self._write(boundary() | {"timestamp": self.now().text})
        self.used = None

    async def hook(self, event):
        told = {"session_id": "s", "transcript_path": str(self.path), "hook_event_name": event}
        await self.daemon.hook(told)

    async def tick(self, seconds):
        self._pass(seconds)
        await self.daemon.daemon.tick()

    async def restart(self, history, saves, loses_store):
        if saves:
            await self.daemon.save()
        self.daemon.kill()
        for path in self.home.state.glob("state.db*") if loses_store else ():
            path.unlink()
        for used in history:
            await self.call(used)
        self._pass(1)
        await self.daemon.start()

    async def replace(self, history):
        self.path.unlink(missing_ok=True)
        self._write(*(call(used, at=self.wall - 1) for used in history))
        self.used = history[-1] if history else None

    async def touch(self):
        if self.path.exists():
            self._write()

    async def move(self):
        if self.path.exists():
            other = self.home.projects / ("b" if self.path.parent.name == "a" else "a")
            other.mkdir(exist_ok=True)
            self.path = self.path.rename(other / self.path.name)

    async def delete(self):
        self.path.unlink(missing_ok=True)
        self.used = None

    async def old_copy(self):
        path = append(self.home.projects / "a/old.jsonl", call(170_000, at=self.wall - 2 * IDLE))
        os.utime(path, (self.wall, self.wall))

    def _write(self, *rows):
        os.utime(append(self.path, *rows), (self.wall, self.wall))

    def _pass(self, seconds):
        self.wall, self.steady = self.wall + seconds, self.steady + seconds

    def _check(self, step, news):
        log, listed = self.home.events(), self.daemon.sessions()
        chains = unbroken_chains(log) if log else {}
        assert chains == {record["session"]: record["mode"] for record in listed}
        assert "old" not in chains
        if step not in ("call", "compact"):  # history makes one event a chain, for the net change
            kinds = [event["type"] for event in news]
            assert kinds in ([], ["mode"], ["activity"], ["mode", "activity"], ["ended"])
        if step in ("touch", "move", "old_copy"):
            assert news == []
        if step == "call":
            assert "s" in chains
        for record in listed if self.used else ():
            band = str(mode_for(percentage(self.used, 200_000)))
            assert (record["used"], record["band"]) == (self.used, band)


def test_every_chain_is_unbroken_and_history_is_never_news(home, monkeypatch):
    put(home.settings, f"idle_timeout: {IDLE}s")
    monkeypatch.setattr(
        "hydrad.daemon.reading.reader.SUSPENDED", IDLE
    )  # so that only long ticks are

    @settings(max_examples=100)
    @given(st.lists(STEPS, min_size=4, max_size=20))
    def check(steps):
        for folder in home.state, home.projects:
            shutil.rmtree(folder, ignore_errors=True)
        world = World(home)
        monkeypatch.setattr(clock, "now", world.now)
        asyncio.run(world.play(steps))

    check()
