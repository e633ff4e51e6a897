"""Lines that are unfinished, damaged, huge or in an unknown format."""

import os

from tests.rig.home import eventually
from tests.rig.transcripts import append, call, lines, prompt


def test_half_a_line_counts_once_it_is_whole(daemon):
    path, events = daemon.start_session()
    line = lines(call(120_000))
    append(path, line[:-1])
    assert daemon.session("s")["used"] == 40_000
    append(path, line[-1:])
    assert events.next()["history"] == [20, 60]
    assert daemon.health()["skipped_lines"] == 0


def test_damaged_lines_are_skipped_and_counted(daemon):
    path, _ = daemon.start_session()
    two_on_a_line = lines(call(1000)).strip() + lines(call(2000))
    append(path, b'{"type":"assist\n', two_on_a_line, b"\0" * 300, call(50_000))
    assert daemon.session("s")["history"] == [20, 25]
    health = daemon.health()
    assert (health["skipped_lines"], health["last_skipped"]) == (3, f"{path}:4")


def test_a_line_over_64_mib_is_skipped_in_bounded_memory(daemon):
    path, _ = daemon.start_session()
    append(path, prompt("x" * (150 << 20)), call(44_000))
    assert daemon.session("s")["used"] == 44_000
    assert daemon.health()["skipped_lines"] == 1
    assert daemon.peak_memory() < 70 << 20


def test_a_50_mb_line_counts(daemon):
    path, _ = daemon.start_session()
    append(path, call(44_000, content=[{"type": "text", "text": "x" * 50_000_000}]))
    assert daemon.session("s")["used"] == 44_000
    assert daemon.peak_memory() < 120 << 20


def test_other_sessions_are_served_while_a_5_gb_file_is_read(daemon):
    path, events = daemon.start_session()
    giant = append(daemon.projects / "p/giant.jsonl", call(10_000))
    os.truncate(giant, 5 << 30)
    eventually(lambda: daemon.health()["catching_up"])
    append(path, call(170_000))
    events.until(session="s", to="emergency")
    assert daemon.health()["catching_up"]
    assert daemon.peak_memory() < 70 << 20


def test_format_drift_does_not_look_like_calm(daemon):
    rows = [call(50_000) for _ in range(3)]
    for row in rows:
        row["message"]["usage"] = {"prompt_tokens": 50_000}
    append(daemon.projects / "p/s.jsonl", *rows)
    assert daemon.session("s") is None
    assert "no usage that hydrad can read" in daemon.health()["problems"][0]
