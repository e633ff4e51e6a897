"""What `hydrad notify` costs while nothing happens, and how long `hydrad jump` takes."""

import time

from tests.bench.measure import cpu_seconds, in_turns, memory, scratch_home, timed, took
from tests.rig.home import put
from tests.rig.panes import Server
from tests.rig.receivers import Webhook, start_notify
from tests.rig.transcripts import SONNET

IDLE_FOR = 20
ROUNDS = 15


def _add_sessions(home, count):
    for number in range(count):
        home.client.record(f"other-{number}", SONNET, 1000)


def notify(transcripts):
    with scratch_home() as home, Webhook() as hook:
        put(home.settings, {"notify": ["desktop", hook.url]})
        home.serve()
        _add_sessions(home, 1000)
        pid = start_notify(home).pid

        def idle():
            time.sleep(1)
            before = cpu_seconds(pid)
            time.sleep(IDLE_FOR)
            return f"{(cpu_seconds(pid) - before) / IDLE_FOR:.3%} of a core, {memory(pid)}"

        yield "`notify`, idle beside 1,000 sessions", idle(), ""
        home.stop()
        yield "`notify`, with no daemon", idle(), ""


def jump(transcripts):
    for others in 30, 1000:
        with scratch_home() as home, Server(home) as server:
            home.serve()
            _add_sessions(home, others)
            server.agent("s", "waiting")
            ours, tmux = in_turns(
                ROUNDS,
                lambda: timed(home, "hydrad", "jump")[0],
                lambda: timed(home, "tmux", "-S", server.socket, "select-window", "-t", "%0")[0],
            )
            yield f"`jump`, beside {others:,} sessions", took(ours), f"tmux alone {took(tmux)}"
