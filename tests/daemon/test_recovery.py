"""Starting from a store or a log that is damaged, unfinished, or from another release."""

import json
import sqlite3
from contextlib import closing

import pytest

from hydrad.store.database import Database
from hydrad.store.schema import TABLES
from tests.rig.commands import Running
from tests.rig.home import FIXTURES, eventually, put, unbroken_chains
from tests.rig.in_process import InProcess
from tests.rig.transcripts import append, call


def log_an_unknown_event(home):
    last = home.events()[-1]
    event = {key: last[key] for key in ("time", "epoch", "session")}
    event |= {"type": "weather", "seq": last["seq"] + 1, "sky": "grey"}
    append(home.log, event)
    return event


def mistype(home, table, id, column, path=None):
    value = f"json_set({column}, '$.{path}', 'many')" if path else "'many'"
    with closing(sqlite3.connect(home.state / "state.db")) as database, database:
        assert database.execute(
            f"UPDATE {table} SET {column} = {value} WHERE id = ?", [id]
        ).rowcount


@pytest.mark.parametrize("loses_store", [False, True])
def test_an_event_of_an_unknown_type_passes_through(daemon, loses_store):
    watch = Running(daemon, "hydrad", "watch")
    watch.says("watching")
    daemon.flip()
    watch.lines(1)
    daemon.stop()
    unknown = log_an_unknown_event(daemon)
    for path in daemon.state.glob("state.db*") if loses_store else ():
        path.unlink()
    daemon.serve()
    daemon.flip()
    assert unbroken_chains(daemon.events()) == {"s": "normal"}
    updates = daemon.client.subscribe(since=1)
    assert [next(updates) for _ in range(2)][1] == unknown
    assert watch.lines(3)[1].endswith("s  weather")


@pytest.mark.parametrize("keys", [("record", "used"), ("record", "history"), ("active_at",)])
def test_a_mistyped_session_is_reported_and_goes_on_from_the_log(daemon, keys):
    run = daemon.client.run_start(max_steps=5)["run"]
    daemon.client.run_charge(run, steps=2)
    daemon.flip()
    daemon.stop()
    mistype(daemon, "sessions", "s", *keys)
    daemon.serve()
    daemon.flip()
    assert daemon.client.run_charge(run)["counters"]["steps"] == 2
    assert daemon.health()["problem_codes"] == ["entry_lost"]
    assert unbroken_chains(daemon.events()) == {"s": "normal"}


def test_a_mistyped_run_ends_and_the_others_go_on(daemon):
    lost, kept = (daemon.client.run_start(max_steps=5)["run"] for _ in range(2))
    daemon.stop()
    mistype(daemon, "open_runs", lost, "record", "counters.steps")
    daemon.serve()
    [ended] = eventually(lambda: daemon.events("run_ended"))
    assert (ended["run"], lost in daemon.health()["problems"][0]) == (lost, True)
    assert daemon.client.run_charge(kept, steps=1)["counters"]["steps"] == 1


def test_a_repaired_fault_is_counted_and_is_no_problem(daemon):
    daemon.flip()
    daemon.kill()
    append(daemon.log, b'{"type":"mo')
    append(daemon.projects / "p/t.jsonl", b"{damaged\n", call(20_000))
    daemon.serve()
    assert daemon.session("t")
    health = daemon.health()
    assert (health["incidents"], health["skipped_lines"]) == ({"log_torn": 1}, 1)
    assert (health["ok"], health["problem_codes"]) == (True, [])


async def started(home, sessions=0):
    for number in range(sessions):
        append(home.projects / f"p/s{number}.jsonl", call(20_000))
    daemon = InProcess(home)
    await daemon.start()
    await daemon.read_everything()
    await daemon.save()
    return daemon


def watch_writes(monkeypatch, before_write):
    write = Database.write

    def watched(database, entries):
        before_write(entries)
        return write(database, entries)

    monkeypatch.setattr(Database, "write", watched)


def rows_in(changes):
    return {(table.name, table.group_of(row)) for table in TABLES for row in changes.rows(table)}


async def test_only_what_changed_is_written(home, monkeypatch):
    daemon, written = await started(home, sessions=50), set()
    watch_writes(monkeypatch, lambda changes: written.update(rows_in(changes)))
    await daemon.daemon.tick()
    await daemon.save()
    assert written == set()
    append(home.projects / "p/s7.jsonl", call(21_000))
    await daemon.read_everything()
    await daemon.save()
    daemon.kill()
    assert {key for table, key in written if table in ("sessions", "streams")} == {"s7", b"s7"}
    assert len(written) == 5  # also its charge, its model, and the rows that it has seen


async def test_a_kill_while_a_lost_store_is_rebuilt_breaks_no_chain(home, monkeypatch):
    (await started(home, sessions=50)).kill()
    for path in home.state.glob("state.db*"):
        path.unlink()
    writes = []

    def fail_after_the_first(entries):
        writes.append(entries)
        if len(writes) > 1:
            raise OSError(0, "as good as killed")

    with monkeypatch.context() as patch:
        watch_writes(patch, fail_after_the_first)
        await (daemon := InProcess(home)).start()
        daemon.kill()
    (await started(home)).kill()
    assert len(unbroken_chains(home.events())) == 50


async def test_format_1_stays_until_the_new_store_has_taken_it(home, monkeypatch):
    for file in (FIXTURES / "state-v1").iterdir():
        put(home.state / file.name, file.read_bytes())

    def fail(entries):
        raise OSError(0, "disk full")

    watch_writes(monkeypatch, fail)
    (await started(home)).kill()
    assert json.loads((home.state / "state.json").read_text())["version"] == 1
    assert (home.state / "journal.3").exists()
