"""A real daemon, killed, and on disks that fail. It never invents or silently drops an event."""

import itertools
import json
import random
import shutil
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from hydrad.client import Client, DaemonUnavailable
from tests.rig.clients import AS_USER, require
from tests.rig.home import FIXTURES, eventually, links, put, unbroken_chains
from tests.rig.replay import replay_file
from tests.rig.transcripts import append, boundary, call, lines


@pytest.mark.parametrize(
    "rounds", [8, pytest.param(200, marks=[pytest.mark.long, pytest.mark.timeout(900)])]
)
def test_kill_9_at_random_moments_breaks_no_chain_and_repeats_no_event(home, rounds):
    put(home.settings, "event_log_size: 500kB\nevent_log_files: 100")
    chance, done, seen = random.Random(rounds), threading.Event(), []
    paths = [home.projects / f"p/s{n}.jsonl" for n in range(5)]
    home.serve()
    messages = home.client.subscribe(timeout=800)
    next(messages)
    run = home.client.run_start(max_steps=10**9)["run"]

    def write():
        while not done.wait(0.005):
            path = chance.choice(paths)
            line = lines(
                boundary() if chance.random() < 0.1 else call(chance.randrange(1, 190_000))
            )
            append(path, line[:99])
            append(path, line[99:])

    def request():
        answered = tried = 0
        while not done.wait(0.01):
            with suppress(DaemonUnavailable):
                home.client.record("loop", "m", chance.randrange(1, 190_000))
                tried += 1
                home.client.run_charge(run, steps=1)
                answered += 1
        return answered, tried

    def listen():
        for message in itertools.takewhile(lambda m: m.get("session") != "last", messages):
            assert "gap" not in message
            seen.extend([message] * (message["type"] not in ("status", "disconnected")))

    with ThreadPoolExecutor() as pool:
        writer, requests, listener = map(pool.submit, (write, request, listen))
        try:
            for number in range(rounds):
                time.sleep(chance.uniform(0, 1.5 if number % 4 == 0 else 0.3))
                home.kill()
                if number % 3 == 0:  # also while it starts
                    home.daemon = home.spawn("hydrad", "serve", stderr=subprocess.DEVNULL)
                    time.sleep(chance.uniform(0.1, 0.4))
                    home.kill()
                home.serve()
        finally:
            done.set()
        writer.result()
        answered, tried = requests.result()
        records = {name: home.session(name) for name in ["loop", *(path.stem for path in paths)]}
        home.client.record("last", "m", 1)
        listener.result()
    assert seen == home.events()[:-1]
    assert unbroken_chains(seen) == {name: record["mode"] for name, record in records.items()}
    for path in paths:
        record, replayed = records[path.stem], replay_file(path)[-1]
        assert record == {name: replayed[name] for name in record}
    assert 0 < answered <= home.client.run_charge(run)["counters"]["steps"] <= tried
    print(f"{rounds} rounds, {len(seen)} events")


@pytest.fixture
def small_disk(home):
    """A 2 MB tmpfs over the state directory, in a mount namespace. Gives the way into it."""
    unshare = ["unshare", "--mount", *["--map-root-user"] * AS_USER]
    require(home.run(*unshare, "true").returncode == 0, "mount namespaces are not allowed")
    home.state.mkdir(parents=True)
    script = f"mount -t tmpfs -o size=2m none {home.state} && echo && exec sleep 1000"
    keeper = home.spawn(*unshare, "sh", "-c", script, stdout=subprocess.PIPE)
    assert keeper.stdout.readline()
    home.mount_point = home.state
    home.state = Path(f"/proc/{keeper.pid}/root{home.state}")
    home.log, home.socket = home.state / "events.jsonl", home.path / "socket"
    home.env["HYDRAD_SOCKET"], home.client = str(home.socket), Client(home.socket)
    return ["nsenter", f"-t{keeper.pid}", "--mount", *["-U", "--preserve-credentials"] * AS_USER]


def fill(home):
    with pytest.raises(OSError, match="No space"):
        (home.state / "filler").write_bytes(bytes(4 << 20))


def test_on_a_full_disk_events_go_out_and_reach_the_log_later(home, small_disk):
    home.serve(*small_disk)
    events = home.subscribe()
    fill(home)
    home.flip(400)
    assert len(events.until(seq=400)) == 400
    assert "log_unwritable" in home.health()["problem_codes"]
    assert len(home.subscribe(since=0).until(seq=400)) == 400
    (home.state / "filler").unlink()
    eventually(lambda: home.health()["ok"])
    assert (len(home.events()), unbroken_chains(home.events())) == (400, {"s": "normal"})


def test_events_lost_to_a_full_disk_and_a_kill_are_a_gap_not_a_reused_seq(home, small_disk):
    home.serve(*small_disk)
    home.flip(3)
    fill(home)
    home.flip(400)
    epoch = home.client.status()["epoch"]
    home.kill()
    (home.state / "filler").unlink()
    home.serve(*small_disk)
    home.flip(460)
    assert home.subscribe(since=403, epoch=epoch).status["gap"]
    assert "lacks its latest events" in " ".join(home.health()["problems"])
    assert unbroken_chains(home.events()) == {"s": "emergency"}


def test_a_budget_that_cannot_be_stored_does_not_go_free(home, small_disk):
    home.serve(*small_disk)
    env = {"HYDRAD_RUN": home.client.run_start(max_capability_calls=999)["run"]}
    fill(home)
    told = {"session_id": "s", "hook_event_name": "PreToolUse"}
    replies = (home.hook({**told, "tool_use_id": f"t{n}"}, env=env) for n in range(200))
    assert "could not write the run's counters" in next(filter(None, replies))


def test_on_a_read_only_disk_it_serves_and_says_so(home, small_disk):
    home.serve(*small_disk)
    home.flip(1)
    epoch = home.client.status()["epoch"]
    home.stop()
    home.run(*small_disk, "mount", "-o", "remount,ro,bind", home.mount_point, check=True)
    home.serve(*small_disk)
    events = home.subscribe()
    home.flip(1)
    event = events.next()
    assert (event["from"], event["seq"], event["epoch"] == epoch) == ("emergency", 2, False)
    assert "Read-only file system" in home.health()["problems"][0]
    assert home.stop() == 0


@pytest.fixture
def stopped(daemon):
    """A daemon that saw a transcript and an external session reach emergency, and was stopped."""
    daemon.transcript = append(daemon.projects / "p/t.jsonl", call(165_000))
    assert daemon.session("t")
    daemon.flip(1)
    daemon.stop()
    return daemon


def goes_on(home):
    home.serve()
    assert len(home.client.status("t") and home.events("mode")) == 2
    append(home.transcript, call(20_000))
    home.flip(1)
    assert home.session("t")["used"] == 20_000
    assert unbroken_chains(home.events()) == {"s": "normal", "t": "normal"}
    assert len({event["epoch"] for event in home.events()}) == 1
    return " ".join(home.health()["problems"])


def test_a_torn_last_log_line_is_removed(stopped):
    append(stopped.log, b'{"type":"mode","se')
    assert goes_on(stopped) == ""
    assert stopped.health()["incidents"] == {"log_torn": 1}


@pytest.mark.parametrize("damage", [None, "no database" * 999])
def test_a_lost_store_is_rebuilt_from_the_log(stopped, damage):
    store = stopped.state / "state.db"
    store.unlink() if damage is None else store.write_text(damage)
    assert "rebuilt from the log" in goes_on(stopped)
    assert damage is None or (stopped.state / "state.damaged").read_text() == damage


@pytest.mark.parametrize("damage", [None, '{"vers'])
def test_the_file_that_names_the_format_is_written_again(stopped, damage):
    marker = stopped.state / "state.json"
    marker.unlink() if damage is None else marker.write_text(damage)
    assert goes_on(stopped) == ""
    stopped.stop()
    assert json.loads(marker.read_text()) == {"version": 3}


def test_a_checkpoint_from_a_newer_version_is_refused_untouched(stopped):
    put(stopped.state / "state.json", {"version": 99})
    before = {path: path.read_bytes() for path in stopped.state.iterdir()}
    done = stopped.run("hydrad", "serve")
    assert (done.returncode, "newer hydrad" in done.stderr) == (1, True)
    assert {path: path.read_bytes() for path in stopped.state.iterdir()} == before


def test_a_deleted_log_starts_a_new_epoch_and_new_chains(stopped):
    epoch = stopped.events()[0]["epoch"]
    stopped.log.unlink()
    stopped.serve()
    assert stopped.session("t")
    assert stopped.subscribe(since=2, epoch=epoch).status["gap"]
    assert links(stopped.events()) == [(None, "emergency")] * 2


def test_a_log_deleted_under_a_running_daemon_is_started_again(daemon):
    daemon.flip(2)
    daemon.log.unlink()
    daemon.flip(1)
    assert [event["seq"] for event in daemon.events()] == [3]
    assert daemon.subscribe(since=1).status["gap"]


def test_a_damaged_line_in_the_log_is_a_gap_for_whoever_resumes_across_it(daemon):
    daemon.flip(5)
    daemon.log.write_bytes(daemon.log.read_bytes().replace(b'"seq":3', b'"xxx":3'))
    messages = itertools.islice(daemon.client.subscribe(since=0), 5)
    assert [m.get("gap") or m["type"] for m in messages] == [
        "status",
        "mode",
        "mode",
        "disconnected",
        True,
    ]


def test_tail_f_follows_the_log_through_rotations(home):
    put(home.settings, "event_log_size: 10kB")
    home.serve()
    tail = home.spawn(
        "tail", "-n+1", "-F", home.log, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    for seq in range(1, 101):
        home.flip(1)
        assert json.loads(tail.stdout.readline())["seq"] == seq
    assert (home.state / "events.jsonl.4").exists()


def less_additions(new, old):
    if isinstance(old, dict):
        return {key: less_additions(new[key], old[key]) for key in old}
    if isinstance(old, list) and len(old) == len(new):
        return list(map(less_additions, new, old))
    return new


def test_what_format_1_stored_opens_whole(home):
    shutil.copytree(FIXTURES / "state-v1", home.state)
    put(home.settings, "idle_timeout: 36500d")
    before = json.loads((FIXTURES / "state-v1.status.json").read_text())
    home.serve()
    after = home.subscribe(since=0, epoch=before["epoch"]).status
    for run in *before["runs"], *after["runs"]:
        del run["counters"]["elapsed"]
    assert [record.pop("mode_risk") >= 0.5 for record in after["sessions"]] == [True] * 2 + [
        False
    ] * 3
    for status in before, after:
        status["models"].sort(key=repr)
    kept = "epoch", "seq", "sessions", "models", "runs"
    old = {key: before[key] for key in kept}
    assert (less_additions(after, old), after["health"]["problems"]) == (old, [])
    assert "gap" not in after
