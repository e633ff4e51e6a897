"""An agent that only this file knows of is watched, and held to a budget."""

import json
import sqlite3
import sys
from contextlib import closing

import pytest

from tests.rig.home import eventually, links, put, unbroken_chains
from tests.rig.transcripts import append

# Python imports this at the start of each of hydrad's processes.
SITECUSTOMIZE = """
import json
from typing import Any, ClassVar

from msgspec.json import Decoder

from hydrad.agents import AGENTS
from hydrad.agents.interface.hooking import Dialect
from hydrad.agents.interface.agent import Agent
from hydrad.agents.interface.launching import Floor, Launch, Launcher, Signature
from hydrad.agents.interface.reading import Database, Lines, Reader
from hydrad.protocol.hooks import Action, HookEvent, Identity, HookKind
from hydrad.sessions.observations import About, Call, Setup


class Logs(Lines):
    folder = "logs"

    def matches(self, file_name):
        return file_name.endswith(".toy")

    def owner(self, path, head):
        return Identity(path.rpartition("/")[2].removesuffix(".toy"))


class Table(Database):
    folder, file_name = "data", "toy.db"
    log = "SELECT id, body, json_extract(body, '$.who') FROM rows"
    changes, last_change = f"{log} WHERE id >= ?", f"{log} ORDER BY id DESC LIMIT 1"
    recent = "SELECT json_extract(body, '$.who') FROM rows WHERE ? IS NOT NULL"
    rows = "SELECT id, id, body FROM rows WHERE id >= :number"
    rows += " AND json_extract(body, '$.who') = :session"


class Rows(Reader):
    decoder: ClassVar[Decoder[Any]] = Decoder(dict)

    def read(self, row, seen):
        about = [About(Identity(row["who"], row.get("parent")))] if "who" in row else []
        return [*about, Setup("toy-1", window=100), Call(row.get("at", ""), row["used"])]


class Asks(Dialect):
    def read(self, payload, statusline):
        told = json.loads(payload)
        who, kind = Identity(told["id"]), HookKind[told["on"]]
        return HookEvent(kind, who, told["log"], call_ids=("",), digest=told["digest"])

    def guess_kind(self, payload):
        return HookKind.TOOL_REQUESTED

    def answer(self, kind, verdict):
        return {"no": verdict.text} if verdict.action in (Action.DENY, Action.STOP) else {}


class Flags(Launcher):
    programs, floor = ("toy",), Floor("Toy", "0.0.0", "")
    signature = Signature("--version", "Toy")

    def launch(self, argv, needs, host):
        return Launch([*argv, host.hook])


parts = {"dialect": Asks(), "launcher": Flags()}
AGENTS["toy"] = Agent("toy", "Toy", "TOY_HOME", ".toy", Logs(), Rows, **parts)
AGENTS["toydb"] = Agent("toydb", "ToyDB", "TOYDB_HOME", ".toydb", Table(), Rows)
"""
CLIENT = """
import json, os, subprocess, sys
if sys.argv[1] == "--version":
    sys.exit("Toy 1.0.0")
log = os.path.expanduser("~/.toy/logs/t.toy")

def may(kind, step):
    told = json.dumps({"id": "t", "log": log, "on": kind, "digest": f"{kind}{step}"})
    hook = [sys.argv[1], "--agent", "toy"]
    return not subprocess.run(hook, input=told, text=True, stdout=subprocess.PIPE).stdout

for step in range(1, 9):
    with open(log, "a") as file:
        print(json.dumps({"used": 10 + step}), file=file)
    if not may("TOOL_REQUESTED", step):
        break
    print("tool", flush=True)
    may("STEP_ENDED", step)
"""


@pytest.fixture
def toy(home):
    put(home.path / "site/sitecustomize.py", SITECUSTOMIZE)
    home.env["PYTHONPATH"] = str(home.path / "site")
    for folder in ".toy/logs", ".toydb/data":
        (home.path / folder).mkdir(parents=True)
    return home


def levels(home, *names):
    return [(record := home.session(name)) and record["pct"] for name in names]


def test_it_is_watched_and_held_to_a_budget(toy):
    client = put(toy.path / "toy", f"#!{sys.executable} -I\n{CLIENT}")
    client.chmod(0o755)
    toy.serve()
    done = toy.run("hydrad", "run", "--max-calls", 3, "--", client)
    assert (done.returncode, done.stdout) == (123, "tool\n" * 3), done.stderr
    [first], [last] = toy.events("mode"), toy.events("run_ended")
    assert (first["agent"], first["session"], first["pct"]) == ("toy", "t", 11)
    assert (last["exceeded"], last["counters"]["capability_calls"]) == ("capability_calls", 3)


@pytest.mark.parametrize("loses_store", [False, True])
def test_sessions_that_share_a_file_go_on_apart_after_a_kill(toy, loses_store):
    path, sub = toy.path / ".toy/logs/t.toy", {"who": "sub", "parent": "t"}
    toy.serve()
    append(path, sub | {"used": 55}, {"used": 20})
    assert levels(toy, "t", "sub") == [20, 55]
    toy.kill()
    for stored in toy.state.glob("state.db*") if loses_store else ():
        stored.unlink()
    append(path, {"used": 85}, sub | {"used": 10})
    toy.serve()
    assert levels(toy, "t", "sub") == [85, 10]
    assert unbroken_chains(toy.events()) == {"t": "emergency", "sub": "normal"}


@pytest.mark.parametrize("restarts", [False, True])
def test_a_files_owner_comes_back_after_it_went_idle_beside_its_subagent(toy, restarts):
    path, sub = toy.path / ".toy/logs/t.toy", {"who": "sub", "parent": "t", "used": 10}
    put(toy.settings, "idle_timeout: 1s")
    toy.serve()
    append(path, sub)
    eventually(lambda: toy.session("sub"))
    toy.client.record("clock", "m", 1)  # once it is idle, so is the owner, who has made no call
    eventually(lambda: append(path, sub) and toy.session("clock") is None)
    if restarts:
        toy.stop()
        put(toy.settings, "idle_timeout: 1h")
        toy.serve()
    append(path, {"used": 85}, sub)
    assert levels(toy, "t", "sub") == [85, 10]


def execute(home, statement, *values):
    with closing(sqlite3.connect(home.path / ".toydb/data/toy.db")) as database, database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("CREATE TABLE IF NOT EXISTS rows (id INTEGER PRIMARY KEY, body)")
        database.executemany(statement, values)


def insert(home, *rows):
    execute(home, "INSERT INTO rows (body) VALUES (?)", *([json.dumps(row)] for row in rows))


@pytest.mark.parametrize("loses_store", [False, True])
def test_a_database_feeds_many_sessions_and_its_history_is_no_news(toy, loses_store):
    old = {"who": "old", "used": 90, "at": "2020-01-01T00:00:00Z"}
    insert(toy, *[old] * 500, {"who": "a", "used": 90}, {"who": "a", "used": 20})
    toy.serve()
    events = toy.subscribe(since=0)
    assert links([events.next()]) == [(None, "normal")]
    insert(toy, {"who": "a", "used": 85}, {"who": "b", "used": 55})
    assert links([events.next(), events.next()]) == [("normal", "emergency"), (None, "compact")]
    toy.kill()
    for stored in toy.state.glob("state.db*") if loses_store else ():
        stored.unlink()
    insert(toy, {"who": "b", "used": 90}, {"who": "b", "used": 10})
    toy.serve()
    assert levels(toy, "old", "a", "b") == [None, 85, 10]
    assert links(toy.events()[3:]) == [("compact", "normal")]


def test_a_database_whose_last_row_is_replaced_is_read_afresh(toy):
    insert(toy, {"who": "a", "used": 20}, {"who": "a", "used": 85})
    toy.serve()
    assert levels(toy, "a") == [85]
    execute(toy, "UPDATE rows SET body = ? WHERE id = 2", ['{"who": "a", "used": 22}'])
    assert levels(toy, "a") == [22]
    assert unbroken_chains(toy.events()) == {"a": "normal"}
