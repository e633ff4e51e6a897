"""From a write on disk to a subscriber, through a real daemon process."""

import signal
import sqlite3
import time
from contextlib import closing

import pytest

from hydrad.store.schema import TABLES
from tests.rig.home import eventually, links, put, unbroken_chains
from tests.rig.transcripts import append, boundary, call, lines, prompt


def test_each_transition_reaches_the_subscriber_and_the_log(daemon):
    path, events = daemon.start_session()
    append(path, call(100_000), call(161_000), boundary())
    seen = events.until(reason="compaction")
    assert [(e["type"], e.get("to"), e.get("reason")) for e in seen] == [
        ("mode", "compact", "level"),
        ("mode", "emergency", "level"),
        ("compacted", None, None),
        ("mode", "normal", "compaction"),
    ]
    assert (seen[2]["before"], seen[3]["source"]) == (161_000, "estimate")
    assert daemon.events("mode", "compacted")[1:] == seen
    assert unbroken_chains(daemon.events()) == {"s": "normal"}


def test_history_before_first_sight_yields_one_event_a_chain(home):
    append(home.projects / "p/s.jsonl", call(20_000), call(170_000), boundary(), call(110_000))
    home.serve()
    assert home.session("s")["pct"] == 55
    assert [(e["type"], e["to"]) for e in home.events()] == [
        ("mode", "compact"),
        ("activity", "working"),
    ]


def test_a_fork_copied_in_several_writes_yields_one_event(daemon):
    append(daemon.projects / "fork.jsonl", {"type": "mode"})
    history = lines(
        call(170_000, at=time.time() - 60),
        *(prompt("x" * 9000) for _ in range(100)),
        boundary(),
        call(30_000),
    )
    assert daemon.session("fork") is None
    with open(daemon.projects / "fork.jsonl", "ab", buffering=0) as file:
        file.write(history[:500_000])
        file.write(history[500_000:])
    eventually(daemon.events)
    assert daemon.session("fork")["used"] == 30_000
    assert links(daemon.events()) == [(None, "normal")]


def test_calls_made_while_watched_all_count_even_in_the_first_write(daemon):
    path = append(daemon.projects / "s.jsonl", prompt())
    assert daemon.session("s") is None
    time.sleep(0.1)
    append(path, call(20_000), call(170_000), call(20_000))
    daemon.session("s")
    assert [to for _, to in links(daemon.events())] == ["normal", "emergency", "normal"]


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_growth_while_down_yields_one_event_for_the_net_change(daemon, how):
    path, events = daemon.start_session()
    append(path, call(165_000))
    events.until(to="emergency")
    daemon.stop(how)
    append(path, boundary(), call(170_000), boundary(), call(30_000), call(104_000))
    daemon.serve()
    assert daemon.session("s")["history"] == [15, 52]
    assert links(daemon.events()) == [
        (None, "normal"),
        ("normal", "emergency"),
        ("emergency", "compact"),
    ]
    assert len({event["epoch"] for event in daemon.events()}) == 1


def test_a_restart_with_no_change_is_silent(daemon):
    daemon.start_session(150_000)
    daemon.client.record("loop", "llama", 120_000)
    before = daemon.client.status()
    daemon.stop()
    daemon.serve()
    after = daemon.client.status("s") and daemon.client.status()
    assert [after[k] for k in ("sessions", "models", "seq")] == [
        before[k] for k in ("sessions", "models", "seq")
    ]


def test_subagents_are_sessions_of_their_own(daemon):
    events = daemon.subscribe(session="s")
    side = {"isSidechain": True, "sessionId": "s"}
    append(daemon.projects / "p/other.jsonl", call(10_000))
    append(daemon.projects / "p/s/subagents/workflows/wf_1/journal.jsonl", call(190_000))
    append(daemon.projects / "p/s/subagents/agent-a1.jsonl", call(30_000, **side))
    append(daemon.projects / "p/s/subagents/workflows/wf_1/agent-a2.jsonl", call(40_000, **side))
    append(daemon.projects / "p/agent-a3.jsonl", call(50_000, **side))
    seen = {(e["session"], e["parent"], e["pct"]) for e in (events.next() for _ in range(3))}
    assert seen == {("s/a1", "s", 15), ("s/a2", "s", 20), ("s/a3", "s", 25)}
    assert daemon.session("journal") is None


def test_a_session_that_went_idle_while_down_ends_without_a_stale_emergency(home):
    put(home.settings, "idle_timeout: 2s")
    home.serve()
    path, _ = home.start_session()
    home.stop()
    append(path, call(170_000))
    time.sleep(2.1)
    home.serve()
    assert home.session("s") is None
    assert [(e["type"], e["mode"]) for e in home.events("mode", "ended")] == [
        ("mode", "normal"),
        ("ended", "normal"),
    ]


def test_an_idle_session_ends_is_forgotten_and_wakes_into_a_new_chain(home):
    put(home.settings, "idle_timeout: 1s")
    home.serve()
    path, events = home.start_session(110_000)
    assert {"type": "ended", "reason": "idle", "pct": 55}.items() <= events.next().items()
    assert home.session("s") is None
    append(path, call(112_000))
    assert links([events.next()]) == [(None, "compact")]
    events.until(type="ended")
    home.stop()
    with closing(sqlite3.connect(home.state / "state.db")) as database:
        used = {x.name for x in TABLES if database.execute(f"SELECT * FROM {x.name}").fetchone()}
    assert used == {"position", "models", "charges", "folders", "spenders", "products"}


def test_every_call_updates_its_models_snapshot(daemon):
    daemon.start_session(61_000)
    daemon.client.record("loop", "llama3", 4096, source="estimate", window=8192)
    models = {
        m["model_id"]: (m["pct"], m["mode"], m["source"]) for m in daemon.client.status()["models"]
    }
    assert models == {
        "claude-sonnet-4-6": (31, "normal", "real"),
        "llama3": (50, "compact", "estimate"),
    }
