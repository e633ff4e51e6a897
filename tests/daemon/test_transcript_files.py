"""Transcripts that appear, move, are replaced or go, and files that only look like one."""

import os
import shutil
import signal
import time
from pathlib import Path

import pytest

from hydrad.sources.trees import AGAIN_AFTER
from tests.rig.home import eventually, links, put, unbroken_chains
from tests.rig.transcripts import append, boundary, call, codex_count, codex_start, lines, prompt

UNPRIVILEGED = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)


def test_a_moved_transcript_is_the_same_session(daemon):
    path, events = daemon.start_session(110_000)
    moved = daemon.projects / "elsewhere/s.jsonl"
    moved.parent.mkdir()
    path.rename(moved)
    time.sleep(2.5)  # long enough for a lost file to end its session
    append(moved, call(170_000))
    event = events.next()
    assert (event["from"], event["history"], event["path"]) == ("compact", [55, 85], str(moved))


@pytest.mark.parametrize("how", ["truncate", "recreate", "longer"])
def test_a_replaced_transcript_is_read_afresh(daemon, how):
    path, events = daemon.start_session(165_000)
    if how == "recreate":
        path.unlink()
    path.write_bytes(lines(*[prompt("x" * 3000)] * (how == "longer"), call(120_000)))
    assert events.until(to="compact")[-1]["history"] == [60]
    assert unbroken_chains(daemon.events()) == {"s": "compact"}


@pytest.mark.parametrize("how", ["emptied", "deleted while down"])
def test_a_session_whose_transcript_is_no_more_ends(daemon, how):
    path, _ = daemon.start_session(170_000)
    if how == "emptied":
        path.write_bytes(b"")
    else:
        daemon.kill()
        path.unlink()
        daemon.serve()
    assert eventually(lambda: daemon.events("ended"))[0]["reason"] == "exit"
    assert unbroken_chains(daemon.events()) == {}


def test_a_backup_or_a_stub_of_the_same_name_does_not_take_a_session_over(daemon):
    path, _ = daemon.start_session(170_000, at=time.time() - 9)
    earlier = path.read_bytes()
    append(path, boundary(), call(30_000, at=time.time() - 5))
    put(daemon.projects / "backup/s.jsonl", earlier)
    append(daemon.projects / "stub/s.jsonl", {"type": "mode"})
    daemon.session("unknown")  # which sweeps
    assert (daemon.session("s")["path"], len(links(daemon.events()))) == (str(path), 2)
    resumed = append(daemon.projects / "resumed/s.jsonl", path.read_bytes(), call(104_000))
    daemon.session("unknown")
    assert (daemon.session("s")["path"], daemon.session("s")["history"]) == (str(resumed), [15, 52])


def test_folders_that_cannot_be_read_are_reported_and_stop_nothing(home):
    home.registry.parent.mkdir(parents=True)
    (home.projects / "locked").mkdir(0, parents=True)
    home.serve(*UNPRIVILEGED)
    assert home.start_session()
    home.registry.parent.chmod(0)
    home.daemon.send_signal(signal.SIGHUP)
    eventually(lambda: len(home.health()["problems"]) == 2)
    assert "locked go unseen" in home.health()["problems"][0]
    assert "models.yaml: cannot be read" in home.health()["problems"][1]
    assert home.health()["watching"]


def test_a_root_that_becomes_readable_is_watched(home):
    home.projects.mkdir(0, parents=True)
    home.serve(*UNPRIVILEGED)
    eventually(lambda: not home.health()["ok"])
    time.sleep(3 * AGAIN_AFTER)  # until watchfiles has given up on it
    home.projects.chmod(0o700)
    watches = Path(f"/proc/{home.daemon.pid}/fdinfo")
    inode = f" ino:{home.projects.stat().st_ino:x} "
    eventually(lambda: inode in home.run("grep", "-rs", "^inotify", watches).stdout)


def test_old_transcripts_are_not_opened_until_they_grow(home):
    path = append(home.projects / "p/old.jsonl", b"damaged\n", call(170_000))
    os.utime(path, (0, time.time() - 7200))
    home.serve()
    assert (home.session("old"), home.health()["skipped_lines"]) == (None, 0)
    events = home.subscribe()
    append(path, boundary(), call(30_000))
    assert links([events.next()]) == [(None, "normal")]


def test_roots_may_appear_later_and_come_from_settings(home):
    put(home.settings, "roots:\n  claude-code: ~/.git/extra\n")
    home.serve()
    events = home.subscribe()
    append(home.path / ".git/extra/p/a.jsonl", call(20_000))
    assert events.next()["session"] == "a"
    append(
        home.path / ".codex/sessions/2027/01/02/rollout-x.jsonl",
        *codex_start("c"),
        codex_count(38_325),
    )
    assert {"session": "c", "agent": "codex", "pct": 15}.items() <= events.next().items()


def test_an_archived_codex_rollout_ends_its_session(daemon):
    events = daemon.subscribe()
    path = append(
        daemon.path / ".codex/sessions/rollout-x.jsonl", *codex_start("c"), codex_count(9000)
    )
    events.next()
    shutil.move(path, f"{path}.zst")
    assert {"type": "ended", "reason": "exit"}.items() <= events.next().items()
    assert daemon.health()["ok"]


def test_a_name_that_is_not_utf_8_does_not_stop_the_watcher(daemon):
    path, events = daemon.start_session()
    append(daemon.projects / os.fsdecode(b"p/caf\xe9.jsonl"), call(20_000))
    assert events.next()["session"] == "caf\ufffd"
    append(path, call(170_000))
    assert events.next()["to"] == "emergency"
    assert daemon.stop() == 0


def test_a_fifo_named_like_a_transcript_hangs_nothing(daemon):
    os.mkfifo(daemon.projects / "pipe.jsonl")
    assert daemon.session("pipe") is None
    assert daemon.start_session()
