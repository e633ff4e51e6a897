"""Each agent's responses count once, whatever happens to its file or to the daemon."""

import re
import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from hydrad.store.tables.charges import KINDS
from hydrad.system.times import to_text
from tests.rig.home import FIXTURES, eventually, put
from tests.rig.opencode import Database
from tests.rig.replay import last_record

ID = "00000000-0000-4000-8000-000000000001"
FILES = {  # a fixture, and its place with `{}` for the folder that differs in a copy
    "claude-code": ("cases/old-side-question/s.jsonl", ".claude/projects/{}/s.jsonl"),
    "codex": ("cases/rollout-codex-poll.jsonl", ".codex/sessions/{}/rollout-c.jsonl"),
    "gemini": ("agents/gemini/climb.jsonl", ".gemini/tmp/{}/chats/session-1.jsonl"),
    "gemini-document": ("cases/gemini-one-document.json", ".gemini/tmp/{}/chats/session-1.json"),
    "copilot": ("agents/copilot/climb.jsonl", ".copilot/session-state/{}/events.jsonl"),
    "copilot-totals": (
        "cases/copilot-1.0.78/events.jsonl",
        ".copilot/session-state/{}/events.jsonl",
    ),
    "pi": ("agents/pi/climb.jsonl", ".pi/agent/sessions/{}/s.jsonl"),
    "qwen": ("agents/qwen/climb.jsonl", f".qwen/projects/{{}}/chats/{ID}.jsonl"),
}


def shown(home):
    return sum(x["spend"]["tokens"] for x in home.client.status()["sessions"] if x["spend"])


def stored(home):
    """Stop the daemon, and return the tokens of all the responses in its store."""
    home.stop()
    query = "SELECT total(input + cache_write + cache_read + output) FROM charges WHERE kind = ?"
    with closing(sqlite3.connect(home.state / "state.db")) as database:
        return database.execute(query, [KINDS.index("response")]).fetchone()[0]


@pytest.mark.parametrize(("fixture", "place"), FILES.values(), ids=FILES)
def test_a_restart_a_rewrite_and_a_copy_charge_nothing_twice(home, fixture, place):
    day = to_text(time.time() - 86_400)[:10]
    text = re.sub(r"\d{4}-\d\d-\d\d(?=T)", day, (FIXTURES / fixture).read_text())
    whole = last_record(put(home.path / "whole", text))
    session, tokens = whole["session"], whole["spend"]["tokens"]
    put(home.settings, "idle_timeout: 36500d")

    path = put(home.path / place.format("first"), text[: len(text) // 2])
    home.serve()
    home.session(session)
    home.stop()
    put(path, text)
    home.serve()
    eventually(lambda: shown(home) == tokens)

    put(path, "")
    home.session(session)
    put(path, text)
    eventually(lambda: shown(home) == tokens)

    put(home.path / place.format("copy"), text)
    home.stop()
    home.serve()  # a new daemon looks at every file
    eventually(lambda: shown(home) == tokens and not home.health()["catching_up"])
    assert stored(home) == tokens


def test_a_restart_and_a_copy_of_opencodes_database_charge_nothing_twice(home):
    with closing(Database(home.path)) as database:
        database.step("s", 9000)
        home.serve()
        eventually(lambda: shown(home) == 9000)
        home.stop()
        database.step("s", 10_000)
    shutil.copy(database.path, database.path.with_name("opencode-copy.db"))
    home.serve()
    eventually(lambda: shown(home) == 19_000 and not home.health()["catching_up"])
    assert stored(home) == 19_000
