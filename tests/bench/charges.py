"""What one more charge costs, in a new store and in one that has a million."""

import itertools
import sqlite3
import time
from contextlib import closing

from tests.bench.latency import delay, flips
from tests.bench.measure import in_turns, memory, scratch_home, took
from tests.rig.transcripts import append, call

OTHERS = 1_000_000
SESSIONS = 5_000

# Copies of the one stored charge, each with its own id, shared out among other sessions.
MULTIPLY = f"""
    WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers LIMIT {OTHERS})
    INSERT INTO charges
    SELECT n / {OTHERS // SESSIONS}, at - 30 * n, random(), product, kind, input, cache_write,
           cache_read, output, cache_write_1h, searches, stated_usd, nanodollars, basis
    FROM (SELECT * FROM charges LIMIT 1), numbers
"""


def beside_a_million(_transcripts):
    with scratch_home() as new, scratch_home() as old:
        homes = new, old
        for home in homes:
            append(home.projects / "p/s.jsonl", call(20_000))
            home.serve()
            home.session("s")
            home.stop()
        with closing(sqlite3.connect(old.state / "state.db")) as database, database:
            database.execute(MULTIPLY)
            assert database.execute("SELECT changes()").fetchone() == (OTHERS,)
        size = (old.state / "state.db").stat().st_size / OTHERS
        yield "A charge on disk", f"{size:.0f} bytes", ""

        yield _row("Start-up", in_turns(5, *map(_start_up, homes)))
        for home in homes:
            home.serve()
        yield _row("A response, from its write to a subscriber", in_turns(300, *map(_write, homes)))
        yield _row("`Client.record()` with spend, in a run", in_turns(1000, *map(_record, homes)))
        sizes = [memory(home.daemon.pid) for home in homes]
        yield "Memory afterwards", f"{sizes[0]}; beside {OTHERS:,} charges {sizes[1]}", ""


def _row(work, seconds):
    return work, f"{took(seconds[0])}; beside {OTHERS:,} charges {took(seconds[1])}", ""


def _start_up(home):
    def start():
        started = time.perf_counter()
        home.serve()
        seconds = time.perf_counter() - started
        home.stop()
        return seconds

    return start


def _write(home):
    home.session("s")
    events, levels = home.subscribe(types=["mode"]), flips()

    def write():
        time.sleep(0.01)
        return delay(home.projects / "p/s.jsonl", next(levels), events.lines.readline)

    return write


def _record(home):
    run, levels = home.client.run_start(max_cost=10**6)["run"], itertools.count(1000)

    def record():
        started = time.perf_counter()
        home.client.record("loop", "gpt-5", next(levels), run=run, spend={"input": 1000})
        return time.perf_counter() - started

    return record
