"""`hydrad spend` on 800 MB of transcripts, beside ccusage and tokscale."""

import json
import os
import shutil
import time

from tests.bench.measure import (
    against,
    cpu_seconds,
    in_turns,
    memory,
    percentile,
    scratch_home,
    timed,
    took,
)
from tests.rig.clients import binary, require
from tests.rig.filling import SPEND, query
from tests.rig.transcripts import append, call

MB = 1_000_000
IDLE_SECONDS = 10
CCUSAGE = binary("ccusage"), "claude", "daily", "--json", "--offline"
TOKSCALE = binary("tokscale"), "graph", "-c", "claude", "--no-spinner"


def beside_peers(transcripts):
    require(CCUSAGE[0] and TOKSCALE[0], "the peers are not installed: run `make clients`")
    with scratch_home() as home:
        home.env["TOKSCALE_PRICING_CACHE_ONLY"] = "1"
        files = transcripts.write_folder(home.projects, 800 * MB)
        paths = sorted(home.projects.rglob("*.jsonl"), key=lambda path: path.stat().st_size)
        for path in paths:
            os.utime(path, (0, time.time() - 86_400))
        yield from _first_report(home, files)
        growing = paths[len(paths) // 2]
        yield from _after_an_append(home, growing, "with no daemon")
        yield from _in_the_service(home, files)
        yield from _after_an_append(home, growing, "with the service")


def _ours(home):
    """Return the seconds of a report, and its tokens."""
    seconds, shown = timed(home, *SPEND)
    return seconds, sum(json.loads(line)["tokens"] for line in shown.splitlines())


def _row(work, ours, ccusage, tokscale):
    peers = against(ours, "ccusage", ccusage), against(ours, "tokscale", tokscale)
    return work, took(ours), "; ".join(peers)


def _first_report(home, files):
    def from_cold(*argv):
        def report():
            for kept in home.state, home.path / ".config/tokscale":
                shutil.rmtree(kept, ignore_errors=True)
            return timed(home, *argv)[0]

        return report

    seconds = in_turns(5, from_cold(*SPEND), from_cold(*CCUSAGE), from_cold(*TOKSCALE))
    yield _row(f"The first `spend`, of 800 MB in {files:,} files", *seconds)
    theirs = json.loads(timed(home, *TOKSCALE)[1])["summary"]["totalTokens"]
    assert abs(_ours(home)[1] / theirs - 1) < 0.001
    [(charges,)] = query(home, "SELECT count(*) FROM charges")
    size = sum(path.stat().st_size for path in home.state.iterdir())
    yield f"The store, with its {charges:,} charges", f"{size / MB:.1f} MB", ""


def _after_an_append(home, path, how):
    def ours():
        before = _ours(home)[1]
        append(path, call(1000))
        seconds, tokens = _ours(home)
        assert tokens == before + 1020
        return seconds

    def theirs(*argv):
        return lambda: append(path, call(1000)) and timed(home, *argv)[0]

    seconds = in_turns(7, ours, theirs(*CCUSAGE), theirs(*TOKSCALE))
    yield _row(f"`spend` after an append, {how}", *seconds)


def _in_the_service(home, files):
    """Start the service on an empty store, and time its answers until it has filled that."""
    shutil.rmtree(home.state)
    started, filling = time.perf_counter(), []
    home.serve()
    connection = home.connect()
    while query(home, "SELECT count(*) FROM bookmarks") != [(files,)]:
        filling += _round_trips(connection, 50)
    yield "The service fills the history by itself", took(time.perf_counter() - started), ""
    figures = [
        f"{took(percentile(seconds, 0.5))} (p99 {took(percentile(seconds, 0.99))})"
        for seconds in (filling, _round_trips(connection, 500))
    ]
    yield "A `record` meanwhile", f"{figures[0]}; afterwards {figures[1]}", ""
    time.sleep(IDLE_SECONDS)  # its last changes are saved
    before = cpu_seconds(pid := home.daemon.pid)
    time.sleep(IDLE_SECONDS)
    share = (cpu_seconds(pid) - before) / IDLE_SECONDS
    yield "The service afterwards", f"{memory(pid)}, {share:.2%} of a core", ""


def _round_trips(connection, count):
    seconds = []
    for used in range(1000, 1000 + count):
        time.sleep(0.005)
        started = time.perf_counter()
        connection.ask({"op": "record", "session": "probe", "model": "gpt-5", "used": used})
        seconds.append(time.perf_counter() - started)
    return seconds
