"""What takes minutes to measure and little CPU. Each has its own daemon, at the same time."""

import os
import shutil
import statistics
import time
from contextlib import ExitStack, closing
from pathlib import Path
from unittest.mock import patch

from hydrad.agents import AGENTS
from tests.bench import traffic
from tests.bench.latency import delay, flips
from tests.bench.measure import cpu_seconds, memory, percentile, scratch_home, took
from tests.bench.scale import await_sessions, write_sessions
from tests.rig.home import FIXTURES
from tests.rig.transcripts import append, call

SECONDS = 120  # long enough to hold a sweep of every file
AT_WORK = 20
QUIET = 10.5


def side_by_side(transcripts):
    """A measurement yields its actors, then when it has read its counters, and then its row."""
    measurements = (
        lambda home: _idle(home, transcripts, 2000),
        lambda home: _idle(home, transcripts, 20_000),
        lambda home: _working(home, transcripts),
        _disk_writes,
        lambda home: _latency(home, "at real gaps", 20, lambda: traffic.draw(traffic.RESPONSE_GAP)),
        lambda home: _latency(home, "after 10 quiet seconds", 1, lambda: QUIET),
    )
    with ExitStack() as stack:
        homes = [stack.enter_context(scratch_home()) for _ in measurements]
        running = [
            stack.enter_context(closing(measure(home)))
            for measure, home in zip(measurements, homes, strict=True)
        ]
        actors = [actor for measurement in running for actor in next(measurement)]
        os.sync()
        time.sleep(7)  # until everything has been saved once
        for measurement in running:
            next(measurement)
        traffic.play(SECONDS, actors)
        yield from [next(measurement) for measurement in running]


def _with_every_agent(home):
    with patch.dict(os.environ, home.env, clear=True):
        roots = {name: agent.root for name, agent in AGENTS.items()}
    for name, root in roots.items():
        root.mkdir(parents=True, exist_ok=True)
        if (fixtures := FIXTURES / "agents" / name).exists():
            shutil.copytree(fixtures, root, dirs_exist_ok=True)
            for path in root.rglob("*"):
                os.utime(path, (0, 0))
    (home.path / ".claude/sessions").mkdir()


def _serve_with_history(home):
    """Start the daemon, and wait until it has read the old transcripts, which it does only once."""
    home.serve()
    home.run("hydrad", "spend", timeout=600, check=True)


def _cost_since(home, before):
    share = (cpu_seconds(home.daemon.pid) - before) / SECONDS
    return f"{share:.3%} of a core, {memory(home.daemon.pid)}"


def _idle(home, transcripts, old):
    _with_every_agent(home)
    transcripts.write_old(home.projects, old)
    _serve_with_history(home)
    yield []
    yield (before := cpu_seconds(home.daemon.pid))
    yield f"Idle, with every agent and {old:,} old transcripts", _cost_since(home, before), ""


def _working(home, transcripts):
    _with_every_agent(home)
    transcripts.write_old(home.projects, 2000)
    paths = [append(home.projects / f"p{n}/s{n}.jsonl", call(22_000)) for n in range(AT_WORK)]
    _serve_with_history(home)
    written = []
    yield [traffic.at_work(path, written) for path in paths]
    yield (before := cpu_seconds(home.daemon.pid))
    work = f"{AT_WORK} agents at work there, at {len(written) / SECONDS:.1f} rows a second"
    yield work, _cost_since(home, before), ""


def _disk_writes(home, sessions=1000):
    busy = write_sessions(home, sessions + 1)[0]
    home.serve()
    await_sessions(home, sessions + 1)

    def write():
        for used in range(20_000, 90_000, 100):
            append(busy, call(used))
            yield 1

    yield [write()]
    yield (before := _bytes_written(home.daemon.pid))
    hourly = (_bytes_written(home.daemon.pid) - before) * 3600 / SECONDS
    work = f"Disk writes beside {sessions:,} quiet sessions, at one write a second"
    yield work, f"{hourly / 1e6:.0f} MB an hour", ""


def _bytes_written(pid):
    """What reaches the disk, or on a tmpfs what would: the larger of the kernel's two counts."""
    counts = dict(line.split(": ") for line in Path(f"/proc/{pid}/io").read_text().splitlines())
    return max(int(counts["write_bytes"]), int(counts["wchar"]))


def _latency(home, when, sessions, gap):
    """Every write is a transition, which is stored and logged before it is sent."""
    paths, delays = write_sessions(home, sessions), []
    home.serve()
    await_sessions(home, sessions)
    events = home.subscribe(types=["mode"])

    def write(path):
        for used in flips():
            yield gap()
            delays.append(delay(path, used, events.lines.readline))

    yield list(map(write, paths))
    yield
    middle, tail = took(statistics.median(delays)), took(percentile(delays, 0.99))
    yield f"Write to subscriber, {when}", f"median {middle}, p99 {tail} of {len(delays)}", ""
