"""What release 0.2.0 stored opens whole, however the conversion is cut short."""

import base64
import itertools
import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.faults.test_disk import less_additions
from tests.rig.home import FIXTURES, eventually, put, unbroken_chains
from tests.rig.hooks import answer, denied
from tests.rig.transcripts import append, call, tool_result, tool_use

STORED = FIXTURES / "state-v2"
PLACES = {
    "s.jsonl": ".claude/projects/p",
    "agent-a.jsonl": ".claude/projects/p/s/subagents",
    "rollout-c.jsonl": ".codex/sessions",
    **dict.fromkeys(["events.jsonl", "runs.jsonl", "state.json"], ".local/state/hydrad"),
}
# A daemon that is killed at its nth step on the disk: a statement, a rename or a removal.
DYING = """
import os, sqlite3, sys
left, connect = int(sys.argv.pop()), sqlite3.connect
def step(*_):
    global left
    if not (left := left - 1):
        os._exit(9)
def traced(*args, **options):
    connection = connect(*args, **options)
    on_disk = "COMMIT", "PRAGMA journal_mode"
    connection.set_trace_callback(lambda sql: sql.startswith(on_disk) and step())
    return connection
sqlite3.connect = traced
sys.addaudithook(lambda event, _: event in ("os.rename", "os.remove") and step())
import anyio, pathlib
from hydrad.daemon.daemon import Daemon
async def start():
    await Daemon(pathlib.Path(sys.argv[1])).start()
anyio.run(start)
os._exit(0)
"""


def moved(home, name):
    text = (STORED / name).read_text()
    return text.replace("/home/user/.", f"{home.path}/.")


def lay_out(home):
    for name, folder in PLACES.items():
        put(home.path / folder / name, moved(home, name))
    with closing(sqlite3.connect(home.state / "state.db")) as database, database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("CREATE TABLE entries (kind, key, part, value, UNIQUE (kind, key, part))")
        for kind, key, part, value in map(json.loads, moved(home, "entries.jsonl").splitlines()):
            if kind == "stream":
                value["path"] = base64.b64encode(value["path"].encode()).decode()
            data = bytes.fromhex(value) if kind == "ids" else json.dumps(value).encode()
            database.execute(
                "INSERT INTO entries VALUES (?, ?, ?, ?)", [kind, key.encode(), part, data]
            )
    put(home.settings, "idle_timeout: 36500d\nstall_after: 36500d")


def assert_whole(home):
    before = json.loads(moved(home, "status.json"))
    for session in "s", "c":
        assert home.session(session)
    after = home.client.status()
    for status in before, after:
        status["sessions"].sort(key=lambda record: record["session"])
        status["models"].sort(key=lambda record: record["model_id"])
        for run in status["runs"]:
            del run["counters"]["elapsed"], run["counters"]["stall"], run["pct"]
        for record in status["sessions"]:
            record["spend"]["usd"] = round(record["spend"]["usd"], 9)
            del record["risk"]  # its formula has changed since
    assert (less_additions(after, before), after["health"]["problems"]) == (before, [])
    listed = map(json.loads, home.run("hydrad", "runs", "--json").stdout.splitlines())
    assert [(run["name"], run.get("outcome")) for run in listed] == [
        ("earlier", "done"),
        ("night", None),
        ("task", None),
    ]


def test_it_opens_whole_and_stays_so(home):
    lay_out(home)
    for _ in range(2):
        home.serve()
        assert_whole(home)
        home.kill()
    assert json.loads((home.state / "state.json").read_text()) == {"version": 3}


def test_its_runs_are_listed_before_any_daemon_has_converted_it(home):
    lay_out(home)
    assert home.run("hydrad", "runs").stdout.splitlines()[-1].startswith("3 runs")


def test_its_open_runs_are_charged_each_response_once_and_hold_exactly(home):
    lay_out(home)
    path = append(
        home.projects / "p/s.jsonl", tool_result("ok"), call(40_000)
    )  # during the upgrade
    home.serve()
    answer(home, "task", "PostToolBatch", tool_calls=[{"tool_use_id": "t3", "tool_response": "ok"}])
    append(path, call(50_000, content=tool_use("t4")))
    assert [denied(answer(home, "task", "PreToolUse", tool_use_id=x)) for x in "45"] == [
        False,
        True,
    ]
    counters = [home.client.run_end(name)["counters"] for name in ("task", "night")]
    assert [x["tokens"] for x in counters] == [105_000 + 90_040, 114_650 + 90_040]
    assert [x["capability_calls"] for x in counters] == [4, 4]
    assert unbroken_chains(home.events())


def test_an_open_run_keeps_what_it_paid_though_prices_have_changed(home):
    lay_out(home)
    dearer = "models: [{id: claude-sonnet-4-6, price: {input: 500, output: 500}}]"
    put(home.settings, f"{home.settings.read_text()}\n{dearer}")
    before = {
        x["name"]: x["counters"]["cost"] for x in json.loads(moved(home, "status.json"))["runs"]
    }
    home.serve()
    assert home.session("s")["spend"]["usd"] > 10
    assert {name: home.client.run_charge(name)["counters"]["cost"] for name in before} == before


def test_a_run_does_not_pay_for_a_session_that_had_gone_on_to_another(home):
    lay_out(home)
    with closing(sqlite3.connect(home.state / "state.db")) as database, database:
        # The parent has the session of its child as an earlier member of its own.
        runs = json.loads(moved(home, "status.json"))["runs"]
        ids = {run["name"]: run["run"].encode() for run in runs}
        database.execute(
            "INSERT INTO entries SELECT kind, ?, part, value FROM entries"
            " WHERE kind = 'run' AND key = ? AND part = '/s'",
            [ids["night"], ids["task"]],
        )
        assert database.total_changes == 1
    home.serve()
    assert_whole(home)
    with closing(sqlite3.connect(home.state / "state.db")) as database:
        found = database.execute("SELECT run FROM memberships WHERE session = 's'").fetchall()
    assert found == [(ids["task"].decode(),)]


def test_a_conversion_that_is_killed_at_any_step_loses_nothing(home):
    for step in itertools.count(1):
        for path in home.state.glob("*"):
            path.unlink()
        lay_out(home)
        done = home.run(sys.executable, "-c", DYING, home.state, step)
        assert done.returncode in (0, 9), done.stderr
        if done.returncode == 0:
            break
        home.serve()
        assert_whole(home)
        home.kill()
    assert step > 8


def test_what_can_be_read_of_a_damaged_one_is_kept(home):
    lay_out(home)
    with (home.state / "state.db").open("r+b") as file:
        file.seek(file.read().rindex(b"no-such-model") // 4096 * 4096)
        file.write(os.urandom(4096))
    home.serve(stdout=subprocess.DEVNULL)
    assert "store_lost" in home.health()["problem_codes"]
    assert home.client.run_charge("night")["counters"]["tokens"] == 114_650
    eventually(lambda: home.session("s"))
    assert (home.state / "state.damaged").exists()


@pytest.mark.parametrize("kind", ["session", "run"])
def test_an_entry_that_cannot_be_read_costs_only_itself(home, kind):
    lay_out(home)
    with closing(sqlite3.connect(home.state / "state.db")) as database, database:
        first = "SELECT min(rowid) FROM entries WHERE kind = ?"
        database.execute(f"UPDATE entries SET value = x'7b' WHERE rowid = ({first})", [kind])
    home.serve()
    assert home.health()["problem_codes"] == ["entry_lost"]
    assert home.client.run_charge("task")["counters"]["capability_calls"] == 3
    assert home.session("loop")["spend"]["tokens"] == 9650
