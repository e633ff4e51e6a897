"""The fleet: from a write to a subscriber, and 100 hosts of 20 sessions on one server."""

import asyncio
import itertools
import json
import multiprocessing
import random
import signal
import statistics
import subprocess
import time
from contextlib import closing

from hydrad.fleet import layout
from hydrad.fleet.forwarder import Forwarder
from tests.bench.latency import _delays
from tests.bench.measure import cpu_seconds, memory, percentile, scratch_home, timed, took
from tests.rig.home import eventually
from tests.rig.nats import Cluster, Fleet, Nats, writing
from tests.rig.transcripts import append, call

HOSTS, SESSIONS = 100, 20
CALL_EVERY = 10.0  # seconds, in each session
CALLS_AN_EVENT = 10
WINDOW = 30
BACKLOG = 2000
LOSSES = 9
SESSION = "0b6fa83a-52c1-4a0e-9d5e-3f1c2b7a9eff"


class SimulatedDaemon:
    """Busy sessions in the shapes of a real daemon's status and event, for a real forwarder."""

    def __init__(self, status, event):
        record, self._event = status["sessions"][0], event
        sessions = [record | {"session": f"{SESSION[:-2]}{n:02}"} for n in range(SESSIONS)]
        self._status = status | {"seq": 0, "sessions": sessions}

    async def request(self, op):
        return {"stamps": {}} if op == "spend.stamps" else self._status

    async def subscribe(self, *, since, epoch, wait):
        status, sessions = self._status, self._status["sessions"]
        yield status | ({} if epoch == status["epoch"] else {"gap": True, "oldest": 1})
        for n in itertools.cycle(range(SESSIONS)):
            await asyncio.sleep(random.uniform(0, 2) * CALL_EVERY / SESSIONS)
            sessions[n] = record = sessions[n] | {"used": sessions[n]["used"] + 1}
            if random.random() < 1 / CALLS_AN_EVENT:
                status["seq"] += 1
                yield self._event | record | {"seq": status["seq"]}


def simulate(url, status, event):
    async def forward(number):
        await asyncio.sleep(number / HOSTS * layout.BEAT)
        await Forwarder(url, f"sim-{number}", SimulatedDaemon(status, event), lambda _: None).run()

    async def everyone():
        await asyncio.gather(*map(forward, range(HOSTS)))

    asyncio.run(everyone())


def latency(server, path):
    """From a line written to a real transcript, through the daemon, the forwarder and NATS."""
    with closing(server.client.subscribe(session=SESSION, types=["mode"])) as messages:
        next(messages)
        delays = _delays(path, lambda: next(messages)["host"] == "real", 100)
    return f"median {took(statistics.median(delays))}, p95 {took(percentile(delays, 0.95))}"


def streams(server):
    return {info.config.name: info.state for info in server.admin(lambda js: js.streams_info())}


def steady_state(home, server, host):
    watch = home.spawn(
        "hydrad", "watch", "--nats", server.url, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    watch.stderr.readline()
    pids = {
        "nats-server": server.process.pid,
        "`watch --nats`": watch.pid,
        "Idle forwarder": host.forwarder.pid,
    }
    before, spent = streams(server), {name: cpu_seconds(pid) for name, pid in pids.items()}
    time.sleep(WINDOW)
    spent = {name: cpu_seconds(pid) - spent[name] for name, pid in pids.items()}
    after = streams(server)
    for name, stream in ("Events", layout.EVENTS), ("Records and beats", f"KV_{layout.RECORDS}"):
        state = after[stream]
        rate = (state.last_seq - before[stream].last_seq) / WINDOW
        yield name, f"{rate:.0f} a second, {state.bytes / state.messages:.0f} bytes each as stored"
    for name, pid in pids.items():
        yield name, f"{spent[name] / WINDOW:.1%} of a core, {memory(pid)}"
    watch.kill()


def catching_up(server, host):
    host.stop_forwarder()
    host.flap(BACKLOG)
    with closing(server.client.subscribe(types=["mode"])) as messages:
        next(messages)
        host.forward(server.url, ready=False)
        times = [time.perf_counter() for _ in itertools.islice(messages, BACKLOG)]
    return f"{BACKLOG / (times[-1] - times[0]):,.0f} events a second"


def rows(home, server, host):
    path = host.projects / f"-home-user-project/{SESSION}.jsonl"
    append(path, *(call(used) for used in range(20_000, 68_000, 4000)))
    eventually(server.modes)
    shapes = host.client.status(), host.events()[-1]
    yield "Write to fleet subscriber, one host", latency(server, path)
    yield "Forwarding a backlog", catching_up(server, host)

    hosts = multiprocessing.get_context("fork").Process(target=simulate, args=(server.url, *shapes))
    hosts.start()
    try:
        time.sleep(2 * layout.BEAT)
        yield f"Write to fleet subscriber, beside {HOSTS} hosts", latency(server, path)
        runs = [timed(home, "hydrad", "status", "--json", "--nats", server.url) for _ in range(5)]
        status = json.loads(runs[-1][1])
        assert status["health"]["ok"], status["health"]
        assert len(status["sessions"]) >= HOSTS * SESSIONS
        seconds = statistics.median(seconds for seconds, _ in runs)
        yield f"`status --json --nats`, {HOSTS * SESSIONS:,} sessions", took(seconds)
        yield from steady_state(home, server, host)
    finally:
        hosts.kill()


def losing_servers():
    """Kill the stream's leader, and ask at once; then again, when the elections are over."""
    with scratch_home() as home, closing(Fleet(home)) as fleet:
        cluster, at_once, later = Cluster(home), [], []
        with writing(fleet.host("real", cluster.url), every=0.05):
            for _ in range(LOSSES):
                eventually(cluster.is_replicated, timeout=60)
                node = cluster.nodes[cluster.stream(layout.EVENTS).cluster.leader]
                node.stop(signal.SIGKILL)
                for times in at_once, later, later:
                    times.append(
                        timed(home, "hydrad", "status", "--json", "--nats", cluster.url)[0]
                    )
                node.start()
    for when, times in ("as its leader is killed", at_once), ("with one server away", later):
        spread = (
            f"median {took(statistics.median(times))}, worst of {len(times)} {took(max(times))}"
        )
        yield f"`status --nats` on three servers, {when}", spread


def main():
    print("| Fleet | Measured |\n|---|---|")
    with scratch_home() as home, closing(Fleet(home)) as fleet:
        server = Nats(home)
        for row in rows(home, server, fleet.host("real", server.url)):
            print("| " + " | ".join(row) + " |", flush=True)
    for row in losing_servers():
        print("| " + " | ".join(row) + " |", flush=True)


if __name__ == "__main__":
    main()
