"""`hydrad replay --json`, in this process."""

import json
from pathlib import Path

from click.testing import CliRunner

from hydrad.agents.interface.seen import SeenIds
from hydrad.cli import main
from hydrad.sessions.observations import Spent
from hydrad.sources import source_for
from tests.rig.home import put
from tests.rig.transcripts import lines


def replay_file(path, *flags):
    done = CliRunner().invoke(
        main, ["replay", "--json", *map(str, flags), str(path)], catch_exceptions=False
    )
    assert done.exit_code == 0, done.stderr
    return [json.loads(line) for line in done.stdout_bytes.splitlines()]


def replay(*rows, flags=()):
    return replay_file(put(Path.home() / "replayed/s.jsonl", lines(*rows)), *flags)


def final(*rows, flags=()):
    """The session record after these rows."""
    event = [event for event in replay(*rows, flags=flags) if event["type"] == "observation"][-1]
    return {key: value for key, value in event.items() if key not in ("type", "time", "line")}


def pick(record, *keys):
    return tuple(record[key] for key in keys)


def last_record(path):
    return [event for event in replay_file(path) if event["type"] == "observation"][-1]


def charges_in(agent, path):
    """Return each `Spent` that the daemon's source would read from a small file."""
    source = source_for(agent.layout)
    batch = source.read(str(path), source.cursor(), agent.reader(), SeenIds())
    return [x for _, found in batch.rows for x in found or () if isinstance(x, Spent)]
