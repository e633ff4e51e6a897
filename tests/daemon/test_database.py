"""A real daemon beside a database that a client writes, locks, prunes and closes."""

import sqlite3
from contextlib import closing

import pytest

from hydrad.agents.opencode import AGENT
from tests.rig.home import eventually, links, put, unbroken_chains
from tests.rig.opencode import Database

DAY = 86_400


@pytest.fixture
def database(home):
    with closing(Database(home.path)) as opened:
        yield opened


def figures(home, session):
    return (record := home.session(session)) and (record["used"], record["spend"]["tokens"])


def test_an_old_session_is_not_read_until_it_wakes_and_then_from_its_start(home, database):
    database.step("old", 170_000, ago=DAY)
    database.write("old", [("message.updated.1", "{damaged")], at=1)
    database.step("live", 9000)
    home.serve()
    assert (figures(home, "live"), home.health()["skipped_lines"]) == ((9000, 9000), 0)
    events = home.subscribe()
    database.step("old", 20_000)
    assert links([events.next()]) == [(None, "normal")]
    assert (figures(home, "old"), home.health()["skipped_lines"]) == ((20_000, 190_000), 1)


def test_a_session_that_went_idle_or_outlasted_the_daemon_keeps_its_total(home, database):
    put(home.settings, "idle_timeout: 1s")
    home.serve()
    database.step("s", 9000)
    eventually(lambda: home.events("ended"))
    database.step("s", 1000)
    assert figures(home, "s") == (1000, 10_000)
    put(home.settings, "idle_timeout: 1h")
    home.kill()
    for _ in range(400):  # more changes than are looked through one by one
        database.step("s", 1000)
    home.serve()
    assert figures(home, "s") == (1000, 410_000)


def test_no_row_is_missed_when_a_deletion_frees_its_position(home, database):
    database.step("kept", 9000)
    database.step("deleted", 9000)
    home.serve()
    assert figures(home, "deleted")
    database.sql.execute("DELETE FROM event WHERE aggregate_id = 'deleted'")
    database.step("kept", 170_000)  # in the same transaction
    assert figures(home, "kept") == (170_000, 179_000)
    eventually(lambda: unbroken_chains(home.events()) == {"kept": "emergency"})


def test_a_closed_database_is_read_without_a_trace_and_followed_when_it_opens(home, database):
    database.step("s", 9000)
    database.close()
    home.serve()
    assert figures(home, "s") == (9000, 9000)
    assert list(database.path.parent.iterdir()) == [database.path]
    events = home.subscribe()
    with closing(Database(home.path)) as again:
        again.step("s", 170_000)
        assert links([events.next()]) == [("normal", "emergency")]


@pytest.mark.parametrize(
    ("fault", "mend"),
    [
        ("PRAGMA journal_mode = DELETE; BEGIN EXCLUSIVE", "ROLLBACK"),
        ("ALTER TABLE event RENAME TO moved", "ALTER TABLE moved RENAME TO event"),
    ],
)
def test_a_locked_or_changed_database_shows_in_health_and_stops_nothing(
    home, database, fault, mend
):
    database.step("s", 9000)
    database.sql.executescript(fault)
    home.serve()
    eventually(lambda: home.health()["problem_codes"] == ["source_unreadable"])
    home.start_session(name="other")
    database.sql.execute(mend)
    eventually(lambda: figures(home, "s") == (9000, 9000) and home.health()["ok"])


def test_only_the_log_and_the_sessions_are_ever_queried(database):
    layout, tables = AGENT.layout, set()

    def note(action, table, *_):
        tables.update([table] * (action == sqlite3.SQLITE_READ))
        return sqlite3.SQLITE_OK

    database.sql.set_authorizer(note)
    for query in layout.changes, layout.recent:
        database.sql.execute(query, [0])
    for query in layout.last_change, layout.rows:
        database.sql.execute(query, {"session": "s", "number": 0})
    assert tables - {"above"} == {"event", "session"}


def test_a_database_in_another_folder_is_followed_through_roots(home):
    with closing(Database(home.path / "other")) as other:
        other.step("s", 9000)
        put(home.settings, f"roots: {{opencode: {home.path}/other/.local/share/opencode}}")
        home.serve()
        other.step("s", 11_000)
        assert figures(home, "s") == (11_000, 20_000)


@pytest.mark.parametrize("change", ["DROP TABLE event", "DELETE FROM event"])
def test_a_release_that_logs_no_events_is_named_while_it_is_in_use(home, database, change):
    database.step("s", 20_000)
    database.sql.executescript(f"{change}; UPDATE session SET version = '1.3.0'")
    assert "is from OpenCode 1.3.0" in home.run("hydrad", "replay", database.path).stderr
    home.serve()
    eventually(lambda: home.health()["problem_codes"] == ["old_client"])
    database.sql.executescript("UPDATE session SET time_updated = 0")
    eventually(lambda: home.health()["problem_codes"] == [])
