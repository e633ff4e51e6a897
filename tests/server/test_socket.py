"""The protocol, the Python client and the commands that read it."""

import json
import os
import pty
import socket
import subprocess
from contextlib import aclosing

import pytest

from hydrad.client import AsyncClient, Client, DaemonUnavailable, RequestError
from tests.rig.clients import program
from tests.rig.home import eventually, links, put
from tests.rig.replay import pick
from tests.rig.transcripts import append, call


def test_record_governs_any_agent(daemon):
    record = daemon.client.record("loop", "llama3", 6000, window=8192)
    assert pick(record, "agent", "pct", "mode", "window_source") == (
        "external",
        73,
        "warning",
        "client",
    )
    assert pick(daemon.client.record("loop", "llama3", 6200), "window", "history") == (
        8192,
        [73, 76],
    )
    assert daemon.client.record("other", "claude-opus-4-8", 300_000)["pct"] == 30
    daemon.kill()
    daemon.serve()
    assert daemon.session("loop")["history"] == [73, 76]


def test_record_cannot_move_a_transcripts_session(daemon):
    append(daemon.projects / "s.jsonl", call(20_000))
    assert daemon.session("s")
    with pytest.raises(RequestError, match="use another id"):
        daemon.client.record("s", "m", 190_000)


def test_status_of_a_named_session_reflects_every_byte_on_disk(daemon):
    for used in range(10_000, 10_050):
        append(daemon.projects / f"new{used}" / f"s{used}.jsonl", call(used))
        assert daemon.session(f"s{used}")["used"] == used
        append(daemon.projects / f"new{used}/s{used}/subagents/agent-a.jsonl", call(used))
        assert len(daemon.client.status(f"s{used}")["sessions"]) == 2


def test_socat_works_after_closing_its_sending_side(daemon):
    address = f"UNIX-CONNECT:{daemon.socket}"
    done = daemon.run(program("socat"), "-", address, input='{"op":"status"}')
    assert json.loads(done.stdout)["protocol"] == 1
    events = daemon.subscribe()
    events.socket.shutdown(socket.SHUT_WR)
    daemon.flip(1)
    assert events.next()["to"] == "emergency"


@pytest.mark.parametrize(
    ("request_", "code"),
    [
        (b"hello\n", "bad_json"),
        (b"\xff\xfe\n", "bad_json"),
        (b"[]\n", "bad_request"),
        ({}, "unknown_op"),
        ({"op": "dance"}, "unknown_op"),
        ({"op": "record", "session": "s", "model": "m", "used": -1}, "bad_request"),
        ({"op": "record", "session": "s", "model": "m", "used": "five"}, "bad_request"),
        ({"op": "subscribe", "types": ["moed"]}, "bad_request"),
        ({"op": "run.start", "limits": {"max_call": 3}}, "bad_request"),
        ({"op": "run.start", "limits": {"timeout": -1}}, "bad_request"),
        ({"op": "run.charge", "run": "nope"}, "unknown_run"),
        ({"op": "status", "session": "x" * (3 << 20)}, "too_large"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_wrong_request_gets_an_error_and_the_connection_goes_on(daemon, request_, code):
    connection = daemon.connect()
    assert pick(connection.ask(request_), "type", "code") == ("error", code)
    assert connection.ask({"op": "status"})["type"] == "status"


def test_filters_select_sessions_and_events(daemon):
    by_cwd, by_type = daemon.subscribe(cwd="/srv/app/"), daemon.subscribe(types=["observation"])
    for name in "app2", "app/sub":
        daemon.client.request("record", session=name, model="m", used=9000, cwd=f"/srv/{name}")
    assert by_cwd.next()["session"] == "app/sub"
    assert [s["session"] for s in daemon.subscribe(cwd="/srv/app").status["sessions"]] == [
        "app/sub"
    ]
    observation = by_type.next()
    assert (observation["type"], "seq" in observation) == ("observation", False)
    assert daemon.events("observation") == []


def test_resuming_gives_each_event_once_across_rotations_and_a_restart(home):
    put(home.settings, "event_log_size: 20kB\nevent_log_files: 50")
    home.serve()
    home.flip(500)
    home.kill()
    home.serve()
    events = home.subscribe(since=7, epoch=home.client.status()["epoch"])
    home.flip(100)
    assert "gap" not in events.status
    assert [event["seq"] for event in events.until(seq=600)] == list(range(8, 601))
    assert (home.state / "events.jsonl.10").exists()


def test_a_subscriber_is_told_of_a_gap(home):
    put(home.settings, "event_log_size: 5kB\nevent_log_files: 2")
    home.serve()
    home.flip(100)
    epoch, oldest = home.client.status()["epoch"], home.events()[0]["seq"]
    for since, named in (oldest - 2, epoch), (101, epoch), (99, "another"):
        assert pick(home.subscribe(since=since, epoch=named).status, "gap", "oldest") == (
            True,
            oldest,
        )
    assert home.subscribe(since=oldest - 1, epoch=epoch).next()["seq"] == oldest
    assert sorted(path.name for path in home.state.glob("events*")) == [
        "events.jsonl",
        "events.jsonl.1",
    ]


def test_a_subscriber_that_stops_reading_is_dropped_delays_nobody_and_resumes(daemon):
    stalled = daemon.client.subscribe()
    next(stalled)
    reader = daemon.subscribe()
    for hundred in range(1, 61):
        daemon.flip(100)
        reader.until(seq=hundred * 100)
    assert daemon.health()["dropped_subscribers"] == 1
    seqs = []
    while seqs[-1:] != [6000]:
        seqs += [message["seq"] for message in [next(stalled)] if message["type"] == "mode"]
    assert seqs == list(range(1, 6001))


def test_a_subscriber_that_hangs_up_is_let_go_without_any_event(daemon):
    daemon.subscribe(session="never").close()
    eventually(lambda: daemon.health()["subscribers"] == 0)


async def test_the_async_client_resumes_across_a_restart(daemon):
    client = AsyncClient(daemon.socket)
    async with aclosing(client.subscribe(session="s")) as messages:
        assert (await anext(messages))["type"] == "status"
        daemon.kill()
        daemon.serve()
        await client.record("s", "m", 170_000)
        seen = [await anext(messages) for _ in range(3)]
    assert [message["type"] for message in seen] == ["disconnected", "status", "mode"]
    run = (await client.run_start(max_steps=1))["run"]
    assert (await client.run_charge(run, steps=2))["exceeded"] == "steps"
    assert (await client.run_end(run))["counters"]["steps"] == 2
    assert (await client.status())["runs"] == []


async def test_clients_say_how_to_start_a_daemon(home):
    with pytest.raises(DaemonUnavailable, match="hydrad serve"):
        Client().status()
    with pytest.raises(DaemonUnavailable, match="hydrad serve"):
        await anext(AsyncClient().subscribe())


@pytest.mark.parametrize("command", [["status"], ["watch"], ["wait", "--mode", "normal"]])
def test_commands_say_how_to_start_a_daemon(home, command):
    done = home.run("hydrad", *command)
    assert (done.returncode, done.stdout) == (1, "")
    assert "Start one with `hydrad serve`" in done.stderr


def test_status_is_coloured_on_a_terminal_plain_when_piped_and_text_stays_text(daemon):
    for used in 60_000, 165_000:
        daemon.client.record("[red]a\x1b[2J", "m\x07", used)
    piped = daemon.run("hydrad", "status").stdout
    assert all(part in piped for part in ("[red]a?[2J", "████████░░", "83%?", "emergency", "▃▇"))
    assert piped.replace("\n", "").isprintable()
    ours, theirs = pty.openpty()
    daemon.spawn("hydrad", "status", stdout=theirs, env={"TERM": "xterm"}).wait()
    shown = os.read(ours, 1 << 16)
    assert (b"\x1b[91m" in shown, b"\x1b[2J" in shown) == (True, False)


def test_wait_exits_0_at_the_mode_and_124_on_timeout(daemon):
    daemon.client.record("other", "m", 190_000)
    assert daemon.run("hydrad", "wait", "--mode", "Warning", "--timeout", "0").returncode == 0
    flags = "--mode", "warning", "--session", "s"
    assert daemon.run("hydrad", "wait", *flags, "--timeout", "0.2s").returncode == 124
    waiting = daemon.spawn("hydrad", "wait", *flags, stdout=subprocess.PIPE, text=True)
    eventually(lambda: daemon.health()["subscribers"] == 1)
    daemon.kill()
    daemon.serve()
    daemon.flip(1)
    assert (waiting.stdout.read(), waiting.wait()) == ("s is emergency at 85%?\n", 0)


def test_watch_resumes_across_a_restart(daemon):
    watch = daemon.spawn(
        "hydrad", "watch", "--json", stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    eventually(lambda: daemon.health()["subscribers"])
    daemon.flip(1)
    daemon.kill()
    daemon.serve()
    daemon.flip(1)
    seen = [json.loads(watch.stdout.readline()) for _ in range(2)]
    assert links(seen) == [(None, "emergency"), ("emergency", "normal")]
