"""make fuzz [ARGS="SECONDS [TARGET…]"]: our own parsers under atheris, with a memory cap."""

import asyncio
import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["hydrad"]):
    from hydrad.agents import AGENTS
    from hydrad.agents.interface.reading import Document, Lines
    from hydrad.config.settings import load_settings
    from hydrad.daemon.api.conversation import Conversations
    from hydrad.daemon.daemon import Daemon
    from hydrad.daemon.engine import Row
    from hydrad.daemon.sessions.tracked import Tracked
    from hydrad.errors import ConfigError
    from hydrad.protocol import encode, requests
    from hydrad.protocol.events import Filter
    from hydrad.protocol.hooks import Identity
    from hydrad.runs.endings import Exit
    from hydrad.sessions.lifecycle import Input
    from hydrad.sessions.observations import About
    from hydrad.sources.interface import parse
    from hydrad.store.tables.sessions import SESSIONS
    from hydrad.system import clock, jsonl
    from hydrad.windows import load_windows

from tests.rig.home import FIXTURES, put
from tests.rig.transcripts import boundary, call, codex_count, codex_start, lines, tool_result

# Each parser may refuse its input in its own way. Anything else that it raises is a find.


ON_A_CONNECTION = (
    "status subscribe hook run.supervise run.finish run.hand_back run.questions".split()
)


def _play(daemon, agent, read):
    """`read` gives a file's parsed rows."""
    engine, now = daemon.engine, clock.now()
    owner = daemon.reader.follower.follow(agent, Identity(agent.name), f"/{agent.name}", now)
    stream = owner.stream
    for _, seen in read(stream):
        who = seen[0].who if seen and type(seen[0]) is About else stream.owner
        if seen and (tracked := engine.sessions.in_stream(stream, who, now)):
            engine.process(now, [Row(tracked, seen, now)], commit="later")
    for tracked in list(stream.sessions.values()):
        engine.sessions.read_to_end(tracked, now)


async def transcript(daemon, data):
    rows = data.splitlines(keepends=True)
    for agent in AGENTS.values():
        if isinstance(agent.layout, Lines):
            agent.layout.wrote(rows)
            agent.layout.owner("agent-a.jsonl", rows)
        if not isinstance(agent.layout, Document):
            _play(daemon, agent, lambda stream: parse(stream.reader, stream.seen, rows, 1))


async def state(daemon, data):
    def read(stream):
        try:
            found = stream.reader.read(jsonl.decode(stream.reader.decoder, data), stream.seen)
        except jsonl.UNREADABLE:
            return []
        return [(1, found)] if found else []

    for agent in AGENTS.values():
        if isinstance(agent.layout, Document):
            _play(daemon, agent, read)


async def request(daemon, data):
    clients = Conversations(daemon, leave=lambda: None)
    for line in data.splitlines():
        try:
            parsed = requests.parse(line)
            if parsed["op"] not in ON_A_CONNECTION:
                encode(await clients.answer(parsed, 0))
        except requests.Refused as refused:
            encode(refused.reply())


async def payload(daemon, data):
    limits = {"max_steps": 2, "max_capability_calls": 2, "max_value_bytes": 99}
    run = daemon.engine.runs.start(
        {"limits": limits | {"max_recursion_depth": 1}}, 0, clock.now()
    ).run.id
    senders = [name for name, agent in AGENTS.items() if agent.dialect]
    # Paths stay relative, and so inside the scratch home.
    for line in data.replace(b"/", b"_").replace(b"u002", b"u005").splitlines():
        for agent, statusline in itertools.product(senders, (False, True)):
            header = {"op": "hook", "agent": agent, "statusline": statusline, "run": run}
            try:
                await daemon.gate.answer(header, line, {}, 0)
            except requests.Refused as refused:
                encode(refused.reply())


async def settings(daemon, data):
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
        daemon = Daemon(Path("state").absolute())
        database = daemon.engine.store.database
        database.write = lambda changes: True  # the disk would fill, and syncs are slow
        database.sync = daemon.engine.log.sync = lambda: None
        await daemon.start()
        return daemon

    async def once(data):
        await target(daemon, data)
        encode(daemon.status(Filter()))
        engine, now = daemon.engine, clock.now()
        for tracked in engine.directory:  # whatever is stored can be read back
            tracked.save(engine.store, engine.cache, now)
            stored = SESSIONS.encode(engine.store.get(SESSIONS, tracked.session.id))
            Tracked.restore(SESSIONS.decode(stored), engine.cache, now)
        for tracked in list(engine.directory):  # so that the memory cap finds a leak
            engine.sessions.advance(tracked, Input.CLOSED, now)
            engine.sessions.advance(tracked, Input.WENT_IDLE, now)
        for opened in list(engine.runs):
            engine.end_run(opened, Exit(), now)
        engine.streams.take_released()
        await daemon.prune()
        await daemon.save()

    for number, seed in enumerate(SEEDS[target]):
        put(Path(f"corpus/{number}"), seed)
    with asyncio.Runner() as runner:
        daemon = runner.run(start())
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
