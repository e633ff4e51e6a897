"""make fuzz [ARGS="SECONDS [TARGET…]"]: our own parsers under atheris, with a memory cap."""

import asyncio
import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import atheris
import msgspec

with atheris.instrument_imports(include=["hydrad"]):
    from hydrad.agents import AGENTS
    from hydrad.agents.reading import Document, Lines
    from hydrad.budget.run import Ending
    from hydrad.config.settings import load_settings
    from hydrad.daemon.clients import Clients
    from hydrad.daemon.governor import Governor
    from hydrad.daemon.tracked import Tracked
    from hydrad.errors import ConfigError
    from hydrad.protocol import encode, requests
    from hydrad.protocol.events import Filter
    from hydrad.protocol.hooks import Identity
    from hydrad.sessions.lifecycle import Input
    from hydrad.sources.interface import Batch, parse
    from hydrad.store.formats import StoredSession
    from hydrad.system import clock, jsonl
    from hydrad.windows import load_windows

from tests.rig.home import FIXTURES, put
from tests.rig.transcripts import boundary, call, codex_count, codex_start, lines, tool_result

# Each parser may refuse its input in its own way. Anything else that it raises is a find.


def _play(governor, agent, read):
    """`read` gives a file's parsed rows."""
    follower, now = governor.follower, clock.now()
    stream = follower.follow(agent, Identity(agent.name), f"/{agent.name}", now).stream
    follower._apply(stream, Batch(read(stream), True, None, now.wall), now)
    for tracked in list(stream.sessions.values()):
        governor.sessions.read_to_end(tracked, now)


async def transcript(governor, data):
    rows = data.splitlines(keepends=True)
    for agent in AGENTS.values():
        if isinstance(agent.layout, Lines):
            agent.layout.wrote(rows)
            agent.layout.owner("agent-a.jsonl", rows)
        if not isinstance(agent.layout, Document):
            _play(governor, agent, lambda stream: parse(stream.reader, stream.seen, rows, 1))


async def state(governor, data):
    def read(stream):
        try:
            found = stream.reader.read(jsonl.decode(stream.reader.decoder, data), stream.seen)
        except jsonl.UNREADABLE:
            return []
        return [(1, found)] if found else []

    for agent in AGENTS.values():
        if isinstance(agent.layout, Document):
            _play(governor, agent, read)


async def request(governor, data):
    clients = Clients(governor, leave=lambda: None)
    for line in data.splitlines():
        try:
            parsed = requests.parse(line)
            if parsed["op"] not in ("status", "subscribe", "run.supervise", "hook"):
                encode(await clients._answer(parsed, SimpleNamespace(pid=0)))
        except requests.Refused as refused:
            encode(refused.reply())


async def payload(governor, data):
    limits = {"max_steps": 2, "max_capability_calls": 2, "max_value_bytes": 99}
    run = governor.runs.start(
        {"limits": limits | {"max_recursion_depth": 1}}, 0, clock.now()
    ).run.id
    senders = [name for name, agent in AGENTS.items() if agent.dialect]
    # Paths stay relative, and so inside the scratch home.
    for line in data.replace(b"/", b"_").replace(b"u002", b"u005").splitlines():
        for agent, statusline in itertools.product(senders, (False, True)):
            header = {"op": "hook", "agent": agent, "statusline": statusline, "run": run}
            try:
                await governor.hooks.answer(header, line, {}, 0)
            except requests.Refused as refused:
                encode(refused.reply())


async def settings(governor, data):
    path = put(Path("fuzzed/registry/models.yaml"), data)
    for load in lambda: load_settings(path, tuple(AGENTS)), lambda: load_windows("fuzzed"):
        try:
            load()
        except ConfigError as error:
            assert str(path) in str(error)  # noqa: PT017


TOOL = {"session_id": "s", "hook_event_name": "PreToolUse", "tool_use_id": "t", "agent_id": "a"}
BATCH = {
    "session_id": "s",
    "hook_event_name": "PostToolBatch",
    "tool_calls": [{"tool_response": "x"}],
}
SEEDS = {
    transcript: [
        lines(call(50_000), tool_result([{"type": "image"}]), call(90_000), boundary(postTokens=9)),
        lines(*codex_start("c"), codex_count(9000), codex_count(99_000, input_tokens=0)),
        *(path.read_bytes() for path in FIXTURES.glob("agents/*/climb.jsonl")),
        *(path.read_bytes() for path in FIXTURES.glob("agents/*/branches.jsonl")),
    ],
    state: [
        lines({"claude_pct": "66", "claude_pct_history": [42, 51.0]}),
        lines({"budget": {"m": {"used": 1, "window": 2, "updated_at": "2027-01-02T08:44:04Z"}}}),
    ],
    request: [
        lines({"op": "record", "session": "s", "model": "m", "used": 5, "window": 9}),
        lines(
            {"op": "run.start", "limits": {"max_steps": 1, "timeout": 1.5}, "stop_at": "warning"}
        ),
        lines(
            {"op": "subscribe", "types": ["mode"], "since": 1},
            {"op": "feed", "agent": "hydra", "pct": 5},
        ),
    ],
    payload: [
        lines(TOOL, BATCH),
        lines({"agent_id": "b", "parent_agent_id": "a", "transcriptPath": "p", "timestamp": 1}),
        lines({"event": "chat.params", "lineage": ["a", "s"], "limit": {"context": 9, "input": 5}}),
        lines({"event": "turn_end", "session": "p", "model": "m", "window": 9, "calls": ["t"]}),
        *(FIXTURES / "captures/lifecycle/statusline.jsonl").read_bytes().splitlines(),
    ],
    settings: [
        b"risk_model: forecast\nidle_timeout: 1h30m\ndefault_window: 1M\nroots: {codex: [~/a]}\n",
        b"a: &a {provider: ollama}\nmodels:\n- {id: !!str m, context_window: 1e6, <<: *a}\n",
    ],
}


def fuzz(target, seconds):
    async def start():
        Path("state").mkdir()
        governor = Governor(Path("state").absolute())
        governor.store.write = lambda entries: True  # the disk would fill, and syncs are slow
        governor.store.sync = governor.log.sync = lambda: None
        await governor.start()
        return governor

    async def once(data):
        await target(governor, data)
        encode(governor.status(Filter()))
        sessions, now = governor.sessions, clock.now()
        for tracked in sessions.tracked.values():  # whatever is stored can be read back
            [(_, stored)] = tracked.entries(now)
            data = msgspec.json.encode(stored)
            Tracked.restore(msgspec.json.decode(data, type=StoredSession), now)
        for tracked in list(sessions.tracked.values()):  # so that the memory cap finds a leak
            sessions.advance(tracked, Input.CLOSED, now)
            sessions.advance(tracked, Input.WENT_IDLE, now)
        for opened in list(governor.runs.open.values()):
            governor.runs.end(opened, Ending(), now)
        governor.windows.keep_only(set())
        await governor.ledger.save_all()

    for number, seed in enumerate(SEEDS[target]):
        put(Path(f"corpus/{number}"), seed)
    with asyncio.Runner() as runner:
        governor = runner.run(start())
        flags = f"-max_total_time={seconds}", "-rss_limit_mb=512", "-timeout=5", "-verbosity=0"
        atheris.Setup(
            ["fuzz", "corpus", *flags, "-print_final_stats=1"], lambda d: runner.run(once(d))
        )
        atheris.Fuzz()


def main(seconds="180", *names):
    targets = {target.__name__: target for target in SEEDS}
    if "FUZZING" in os.environ:
        fuzz(targets[names[0]], seconds)
    failed = False
    for name in names or targets:
        print(f"== {name}", flush=True)
        with tempfile.TemporaryDirectory() as home:
            env = {"HOME": home, "FUZZING": "1", "PYTHONPATH": str(Path(__file__).parents[1])}
            command = sys.executable, "-m", "tests.fuzz", seconds, name
            failed |= bool(subprocess.run(command, cwd=home, env=env).returncode)
    sys.exit(failed)


if __name__ == "__main__":
    main(*sys.argv[1:])
