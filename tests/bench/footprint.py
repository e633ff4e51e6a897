"""How the daemon starts and stops, what prices cost it, and what a run's own processes cost."""

import itertools
import socket
import time
from contextlib import closing
from functools import partial

import psutil

from tests.bench.measure import cpu_seconds, memory, scratch_home, timed, took
from tests.bench.reading import MB, payload
from tests.rig.api import Step
from tests.rig.clients import Sandbox, bash, claude
from tests.rig.home import eventually
from tests.rig.transcripts import SONNET, append, call


def ready(transcripts):
    with scratch_home() as home, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        transcripts.write_old(home.projects, 2000)
        transcripts.write(home.projects / "p/giant.jsonl", 200 * MB)
        small = append(home.projects / "p/s.jsonl", call(20_000))
        manager.bind(f"{home.path}/notify")
        started = time.perf_counter()
        with open(home.path / "daemon.err", "wb") as diagnostics:
            env = {"NOTIFY_SOCKET": f"{home.path}/notify"}
            home.daemon = home.spawn("hydrad", "serve", env=env, stderr=diagnostics)
        assert manager.recv(99) == b"READY=1"
        yield (
            "Ready, with 2,000 old transcripts and a live one of 200 MB",
            took(time.perf_counter() - started),
            "",
        )

        events, writes, hooks = home.subscribe(session="s"), [], []
        while home.health()["catching_up"]:
            written = time.perf_counter()
            append(small, call(20_000 if len(writes) % 2 else 170_000))
            events.next()
            writes.append(time.perf_counter() - written)
            hooks.append(timed(home, "hydrad-hook", "statusline", input=payload(small))[0])
        caught_up = took(time.perf_counter() - started)
        worst = f"another session {took(max(writes))}, a hook {took(max(hooks))}"
        yield (
            f"While it catches up, which ends {caught_up} after the start",
            f"at worst of {len(writes)}: {worst}",
            "",
        )
        for _ in range(100):
            home.subscribe()
        started = time.perf_counter()
        assert home.stop() == 0
        yield "SIGTERM to exit, with 100 subscribers", took(time.perf_counter() - started), ""


def pricing(transcripts):
    with scratch_home() as home:
        del home.env["XDG_CACHE_HOME"]
        pid = home.serve().pid
        sizes = [f"{memory(pid)} before"]
        for kind, model in ("a common", SONNET), ("a rare", "mistral-large"):
            session = append(home.projects / f"p/{model}.jsonl", call(20_000, model)).stem
            assert home.session(session)["spend"]["usd"] > 0
            sizes.append(f"{memory(pid)} after {kind} model")
        yield "Memory of a first daemon, before and after it prices a call", "; ".join(sizes), ""


def supervising(transcripts):
    for others in 0, 500:
        with scratch_home() as home, closing(Sandbox(home, "claude-code")) as client:
            home.serve()
            client.api.script(main=(Step([bash(f"sleep 2 # {n}")]) for n in itertools.count()))
            script = f'for n in $(seq {others}); do sleep 1000 & done; exec "$@"'
            front = client.spawn(
                "hydrad", "run", "--max-cost", 50, "sh", "-c", script, "sh", *claude()
            )
            eventually(lambda: len(client.api.ledger) >= 8, timeout=120)
            [witness] = psutil.Process(front.pid).children()
            [keeper] = witness.children()
            pids = front.pid, witness.pid, keeper.pid, home.daemon.pid
            before, started = list(map(cpu_seconds, pids)), time.monotonic()
            time.sleep(30)
            used = [cpu_seconds(pid) - then for pid, then in zip(pids, before, strict=True)]
            *own, daemon = (seconds / (time.monotonic() - started) for seconds in used)
            assert front.poll() is None
            yield (
                f"A run's own processes, at a step every 2 s, beside {others} other descendants",
                f"{sum(own):.2%} of a core; its daemon {daemon:.2%}",
                "",
            )


def paused(transcripts):
    with (
        scratch_home() as idle,
        scratch_home() as home,
        closing(Sandbox(home, "claude-code")) as client,
    ):
        idle.serve()
        with closing(Sandbox(idle, "claude-code")) as other:  # so that both know of one session
            other.run("hydrad", "run", "--max-cost", 50, *claude(), check=True)
        home.serve()
        start_limit = partial(client.api.refuse, client.profile.limit, 3600)
        client.api.script(main=[Step([bash()], then=start_limit)])
        flags = "--max-cost", 50, "--max-wait", "8h"
        front = client.spawn("hydrad", "run", *flags, *claude(), env=client.profile.on_a_plan)
        assert any("paused for a usage limit" in line for line in front.stderr)
        time.sleep(10)  # until both daemons have stored what they had left to store
        own = [front.pid, *(x.pid for x in psutil.Process(front.pid).children(recursive=True))]
        pids, seconds = (*own, home.daemon.pid, idle.daemon.pid), 40
        before = list(map(cpu_seconds, pids))
        time.sleep(seconds)
        *run, daemon, alone = (cpu_seconds(x) - then for x, then in zip(pids, before, strict=True))
        assert home.client.status()["runs"][0]["paused_until"]
        yield (
            f"Processor time in {seconds} s of a pause",
            f"the run's {len(run)} processes {took(sum(run))}; its daemon {took(daemon)}",
            f"a daemon whose run has ended {took(alone)}",
        )
