"""A real daemon, when the kernel, the clock or its clients let it down."""

import itertools
import json
import os
import resource
import shutil
import signal
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from hydrad.store.database import CHECKPOINT_AFTER
from tests.rig.clients import require
from tests.rig.home import eventually, links, put, unbroken_chains
from tests.rig.transcripts import append, call


def test_writes_lost_to_an_inotify_overflow_are_found(daemon):
    path, events = daemon.start_session()
    daemon.daemon.send_signal(signal.SIGSTOP)
    queue = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    with open(path.with_name("a"), "wb", 0) as a, open(path.with_name("b"), "wb", 0) as b:
        for file in itertools.islice(itertools.cycle([a, b]), queue + 100):
            file.write(b".")
    append(path, call(170_000))
    append(daemon.projects / "new/t.jsonl", call(170_000))
    daemon.daemon.send_signal(signal.SIGCONT)
    assert {events.next()["session"] for _ in range(2)} == {"s", "t"}
    append(daemon.projects / "new/u.jsonl", call(170_000))
    assert events.next()["session"] == "u"


@pytest.mark.parametrize(("limit", "most"), [("watches", 0), ("watches", 9), ("instances", 0)])
def test_with_too_few_watches_to_be_had_it_polls_and_says_so(home, limit, most):
    unshare = "unshare", "--map-root-user"  # the limit is then that namespace's alone
    require(home.run(*unshare, "true").returncode == 0, "user namespaces are not allowed")
    (home.projects / ("deep/" * 20)).mkdir(parents=True)
    lower = f"echo {most} > /proc/sys/user/max_inotify_{limit}"
    home.serve(*unshare, "sh", "-c", f'{lower} && exec "$@"', "sh")
    path, events = home.start_session()
    append(path, call(170_000))
    assert events.next()["to"] == "emergency"
    assert "fs.inotify.max_user" in home.health()["problems"][0]
    assert home.stop() == 0


def test_a_root_that_is_removed_and_made_again_is_watched_again(daemon):
    _, events = daemon.start_session()
    for name in "abc":
        shutil.rmtree(daemon.projects)
        append(daemon.projects / f"p/{name}.jsonl", call(20_000))
        events.until(session=name)
    eventually(lambda: unbroken_chains(daemon.events()) == {"c": "normal"})
    fds = Path(f"/proc/{daemon.daemon.pid}/fdinfo")
    assert f" ino:{daemon.projects.stat().st_ino:x} " in "".join(map(Path.read_text, fds.iterdir()))


def test_with_no_descriptors_left_nothing_is_lost(daemon):
    path, events = daemon.start_session()
    limits = resource.prlimit(daemon.daemon.pid, resource.RLIMIT_NOFILE, (3, 1024))
    waiting = daemon.connect()
    waiting.send({"op": "status"})
    append(path, call(170_000))
    append(daemon.projects / "p/t.jsonl", call(170_000))
    eventually(lambda: "Too many open files" in daemon.diagnostics())
    time.sleep(2.5)  # through some upkeep
    resource.prlimit(daemon.daemon.pid, resource.RLIMIT_NOFILE, (1024, min(limits[1], 1024)))
    assert {events.next()["session"] for _ in range(2)} == {"s", "t"}
    assert waiting.next()["type"] == "status"
    eventually(lambda: daemon.health()["ok"])


def test_a_crowd_of_clients_cannot_take_the_descriptors_that_reading_needs(home):
    home.serve("prlimit", "--nofile=80")
    path, events = home.start_session()
    crowd = [home.connect() for _ in range(100)]
    assert crowd[-1].next()["code"] == "busy"
    append(path, call(170_000))
    assert events.next()["to"] == "emergency"


STEPPED_CLOCK = """
import os, time
real = time.time
time.time = lambda: real() + float(os.readlink(os.path.expanduser("~/step")))
"""


@pytest.mark.parametrize("step", [-86_400, 86_400])
def test_a_clock_step_ends_no_session_revives_none_and_moves_no_deadline(home, step):
    put(home.path / "lib/sitecustomize.py", STEPPED_CLOCK)
    (home.path / "step").symlink_to("0")
    os.utime(append(home.projects / "p/old.jsonl", call(170_000)), (0, time.time() - 7200))
    home.serve(env={"PYTHONPATH": f"{home.path}/lib"})
    path, events = home.start_session()
    run = home.client.run_start(timeout=600)["run"]
    (home.path / "next").symlink_to(str(step))
    (home.path / "next").replace(home.path / "step")
    time.sleep(1.5)  # through some upkeep
    assert home.session("old") is None
    append(path, call(170_000, at=time.time() + step))
    assert [e["type"] for e in events.until(to="emergency")] == ["run_started", "mode"]
    assert 590 < 600 - home.client.run_charge(run)["counters"]["elapsed"] < 600


def test_after_a_suspension_a_stale_emergency_is_not_announced(daemon):
    path, events = daemon.start_session()
    daemon.daemon.send_signal(signal.SIGSTOP)
    append(path, call(170_000), call(104_000))
    time.sleep(10.5)
    daemon.daemon.send_signal(signal.SIGCONT)
    assert links([events.next()]) == [("normal", "compact")]


def test_rude_clients_disturb_nobody_and_leak_nothing(daemon):
    _, events = daemon.start_session(name="calm")
    process = psutil.Process(daemon.daemon.pid)
    descriptors = process.num_fds()
    hook = b'{"op":"hook","size":999}\n{"cut'
    for request in (
        b'{"op":"status"}\n' * 999,
        b'{"op":"subscribe"}\n\xff',
        os.urandom(99_999),
        hook,
    ):
        rude = daemon.connect()
        rude.socket.send(request)
        rude.close()
    endless = daemon.connect()
    with pytest.raises(ConnectionError):  # noqa: PT012
        for _ in range(200):
            endless.send(b"x" * (1 << 20))
    daemon.flip()
    assert events.next()["session"] == "s"
    eventually(lambda: process.num_fds() <= descriptors + 1)  # the journal
    assert daemon.peak_memory() < 60 << 20


def test_a_peer_of_another_uid_is_refused_even_if_the_socket_is_opened_up(daemon):
    if os.geteuid():
        pytest.skip("only root can become another user")
    for path in daemon.socket, *daemon.socket.parents[:4]:
        path.chmod(0o777)
    done = daemon.run("socat", "-u", f"UNIX-CONNECT:{daemon.socket}", "-", user=65534)
    assert json.loads(done.stdout)["code"] == "forbidden"


KEPT_OF_A_RUN, KEPT_OF_A_SESSION = 3000, 400  # bytes, on purpose: its history, and its charges


@pytest.mark.parametrize(
    ("sessions", "seconds"),
    [(1500, 9), pytest.param(50_000, 600, marks=[pytest.mark.long, pytest.mark.timeout(900)])],
)
def test_sessions_come_and_go_in_flat_memory_descriptors_and_disk(home, sessions, seconds):
    put(home.settings, "idle_timeout: 1s\nevent_log_size: 200kB")
    process = psutil.Process(home.serve().pid)
    samples, started = [], time.monotonic()
    for number in range(sessions):
        time.sleep(max(started + seconds * number / sessions - time.monotonic(), 0))
        if number % 5:
            folder = home.projects / f"p{number // 100}"
            append(folder / f"s{number}.jsonl", call(20_000, cwd=f"/srv/{number}"), call(170_000))
        else:
            home.client.record(f"s{number}", f"model{number}", 170_000)
            home.client.run_end(home.client.run_start(max_steps=1)["run"])
            home.subscribe(session="never").close()
        if number % 100 == 0 and number >= 1000:
            shutil.rmtree(home.projects / f"p{number // 100 - 10}")
        if number % (sessions // 10) == 0:
            with suppress(FileNotFoundError):  # a rotation
                disk = sum(path.stat().st_size for path in home.state.iterdir())
                disk -= number // 5 * KEPT_OF_A_RUN + number * KEPT_OF_A_SESSION
                samples.append((process.memory_info().rss, process.num_fds(), disk))
    eventually(lambda: not home.client.status()["sessions"])
    print(
        *(
            f"{rss >> 10} kB, {fds} descriptors, {disk >> 10} kB on disk, history aside"
            for rss, fds, disk in samples
        ),
        sep="\n",
    )
    memory, descriptors, disk = zip(*samples[3:], strict=True)
    assert memory[-1] - memory[0] < 4 << 20
    assert max(descriptors) < 25
    assert max(disk) < 2 * CHECKPOINT_AFTER + (
        2 << 20
    )  # the most that its log may keep, and the rest
    assert home.health()["ok"]
    assert home.client.status()["seq"] >= 2 * sessions
