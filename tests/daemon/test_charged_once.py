"""However files are written, cut, copied and read, each response is charged once, to its run.

They are read live, and by the filling of the history, in any order. Responses are made on a clock
that the test moves, and reach their files at any later time.
"""

import asyncio
import math
import shutil
import sqlite3
import time
from collections import Counter
from contextlib import closing, nullcontext

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hydrad.history.filling import reading
from hydrad.history.filling.alone import NeedsDaemon, fill
from hydrad.system import clock
from hydrad.system.times import Now
from tests.rig.home import put
from tests.rig.in_process import InProcess
from tests.rig.transcripts import call, lines

FILES = {"a": "a.jsonl", "b": "b.jsonl", "a/x": "a/subagents/agent-x.jsonl"}
SESSION, MAIN = st.sampled_from(list(FILES)), st.sampled_from("ab")
LAST_STEP = st.sampled_from(["read", "fill"])
SHARE = st.floats(0, 1)
STEPS = st.one_of(
    st.tuples(st.just("respond"), SESSION, st.booleans()),
    st.tuples(st.just("respond"), SESSION, st.booleans()),
    st.tuples(st.just("write"), SESSION, SHARE | st.just(1)),
    st.tuples(st.just("write"), SESSION, st.just(1)),
    st.tuples(st.just("start"), MAIN, st.sampled_from(["first", "second", ""])),
    st.tuples(st.just("exit"), MAIN),
    st.tuples(st.sampled_from(["repeat", "truncate", "rewrite"]), SESSION, SHARE),
    st.tuples(st.just("copy"), MAIN, st.booleans()),
    st.tuples(st.just("restart"), st.booleans()),
    st.tuples(st.just("read")),
    st.tuples(st.just("read")),
    st.tuples(st.just("fill")),
    st.tuples(st.just("fill_alone"), st.booleans()),
    st.tuples(st.just("move"), SESSION),
)


class World:
    def __init__(self, home, has_runs):
        self.runs = ("first", "second") if has_runs else ()
        self.home, self.daemon = home, InProcess(home)
        self.wall, self.steady = time.time(), time.monotonic()
        self.paths = {name: home.projects / "p" / file for name, file in FILES.items()}
        self.made = dict.fromkeys(FILES, b"")  # all that each file will hold in the end
        self.run_of, self.expected, self.responses = {}, Counter(), 0

    def now(self):
        return Now(self.wall, self.steady)

    async def play(self, steps, last_step):
        await self.daemon.start()
        try:
            for name in self.runs:
                self.daemon.engine.runs.start(
                    {"name": name, "limits": {"max_steps": 9}}, 0, self.now()
                )
            await self.daemon.save()
            for name, *arguments in steps:
                self._pass(0.1)
                await getattr(self, name)(*arguments)
            for session in FILES:
                await self.write(session, 1)
            await getattr(self, last_step)()
            await self.daemon.save()
            self._check(is_all_followed=last_step == "read")
        finally:
            self.daemon.kill()

    async def respond(self, session, in_two_rows):
        """Each has its own power of two as its output, so that no two mistakes can cancel."""
        output, id = 2 << self.responses, f"msg_{self.responses}"
        self.responses += 1
        for so_far in [1, output] if in_two_rows else [output]:
            usage = {"output_tokens": so_far}
            row = call(1000, usage=usage, id=id, at=self.wall, isSidechain="/" in session)
            self.made[session] += lines(row)
        self.expected[self.run_of.get(session[0], "")] += 1000 + output

    async def write(self, session, share):
        written, made = self._content(session), self.made[session]
        if made.startswith(written):
            self._put(session, made[: len(written) + int(share * (len(made) - len(written)))])

    async def start(self, session, run):
        run = run if self.runs else ""
        await self._hook(session, "SessionStart", run)
        self.run_of[session] = run

    async def exit(self, session):
        await self._hook(session, "SessionEnd", self.run_of.pop(session, ""))
        self._pass(1.5)
        await self.daemon.daemon.tick()

    async def repeat(self, session, share):
        rows = self.made[session].splitlines(keepends=True)
        self.made[session] += b"".join(rows[int(share * len(rows)) :])

    async def truncate(self, session, share):
        written = self._content(session)
        self._put(session, written[: int(share * len(written))])

    async def rewrite(self, session, share):
        """A new file, with other bytes before its rows."""
        self.paths[session].unlink(missing_ok=True)
        self.made[session] = b'{"type":"summary"}\n' + self.made[session]
        await self.write(session, share)

    async def copy(self, session, keeps_name):
        name = self.paths[session].name if keeps_name else f"copy-{self.steady}.jsonl"
        whole_rows = self._content(session).rpartition(b"\n")[0]
        put(self.home.projects / "backup" / name, whole_rows + b"\n")

    async def move(self, session):
        """To another project, as when its folder is renamed."""
        content, old = self._content(session), self.paths[session]
        old.unlink(missing_ok=True)
        self.paths[session] = self.home.projects / f"p{self.steady}" / FILES[session]
        self._put(session, content)

    async def fill(self):
        await self.daemon.daemon.filler.fill()

    async def fill_alone(self, saves):
        """A command fills the history while the daemon is down."""
        if saves:
            await self.daemon.save()
        self.daemon.kill()
        with pytest.raises(NeedsDaemon) if self.runs else nullcontext():
            fill(self.home.state)
        await self.daemon.start()

    async def restart(self, saves):
        if saves:
            await self.daemon.save()
        self.daemon.kill()
        await self.daemon.start()

    async def read(self):
        await self.daemon.read_everything()

    async def _hook(self, session, event, run):
        told = {"session_id": session, "transcript_path": str(self.paths[session])}
        await self.daemon.hook(told | {"hook_event_name": event}, run=run)
        await self.daemon.daemon.saver.written()  # as before any reply

    def _content(self, session):
        return self.paths[session].read_bytes() if self.paths[session].exists() else b""

    def _put(self, session, content):
        put(self.paths[session], content)

    def _pass(self, seconds):
        self.wall, self.steady = self.wall + seconds, self.steady + seconds

    def _check(self, is_all_followed):
        runs = [opened.run.record(self.now()) for opened in self.daemon.engine.runs]
        charged = {run["name"]: run["counters"]["tokens"] for run in runs}
        assert charged == {name: self.expected[name] for name in self.runs}
        with closing(sqlite3.connect(self.home.state / "state.db")) as database:
            query = "SELECT count(*), total(input + cache_read + output) FROM charges"
            assert database.execute(query).fetchone() == (self.responses, self.expected.total())
        spends = (tracked.session.spend.tokens for tracked in self.daemon.engine.directory)
        assert sum(spends) == self.expected.total() or not is_all_followed


def test_each_response_is_charged_once_and_to_the_run_that_its_session_was_in(home, monkeypatch):
    put(home.settings, "idle_timeout: 36500d")

    @settings(max_examples=200)
    @given(st.lists(STEPS, min_size=6, max_size=30), st.booleans(), st.booleans(), LAST_STEP)
    def check(steps, has_runs, are_files_large, last_step):
        monkeypatch.setattr(reading, "RESUMED_FROM", 0 if are_files_large else math.inf)
        for folder in home.state, home.projects:
            shutil.rmtree(folder, ignore_errors=True)
        world = World(home, has_runs)
        monkeypatch.setattr(clock, "now", world.now)
        asyncio.run(world.play(steps, last_step))

    check()
