"""`hydrad replay` of many files, and of large ones: other processes change nothing but the time."""

import pytest
from click.testing import CliRunner

from hydrad.cli import main, replaying
from tests.rig.home import put
from tests.rig.transcripts import append, call, codex_count, codex_start, tool_result


@pytest.fixture
def play(home, monkeypatch):
    def play(*args, shared):
        monkeypatch.setattr(replaying, "SHARED_FROM", 0 if shared else 1 << 60)
        monkeypatch.setattr("os.sched_getaffinity", lambda pid: {0, 1, 2})
        done = CliRunner().invoke(main, ["replay", *map(str, args)], catch_exceptions=False)
        return done.exit_code, done.stdout_bytes, done.stderr_bytes

    return play


def write(path, calls):
    rows = ((call(20_000 + 9000 * n), tool_result("x" * 40_000)) for n in range(calls))
    return append(path, *(row for pair in rows for row in pair))


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_a_folder_gives_what_its_files_give_in_the_order_of_their_names(home, play, flags):
    files = [write(home.projects / f"p{n % 2}/s{n}.jsonl", 3 * n) for n in range(7)]
    append(files[3], b"damaged\n")
    files.append(append(home.projects / "rollout-1.jsonl", *codex_start("c"), codex_count(9000)))
    put(home.projects / "notes.txt", "no transcript")
    apart = [play(*flags, file, shared=False) for file in sorted(files)]
    _, output, notices = zip(*apart, strict=True)
    assert all(output[1:])
    assert b"skipped 1 damaged" in b"".join(notices)
    assert play(*flags, home.projects, shared=True) == (0, b"".join(output), b"".join(notices))


def test_one_large_file_gives_the_same_when_it_is_parsed_apart(home, play):
    file = write(home.projects / "s.jsonl", 19)
    assert play("--json", file, shared=True) == play("--json", file, shared=False)


def test_a_bad_file_ends_it_after_the_files_before(home, play):
    first, last = (write(home.projects / name, 2) for name in ("a.jsonl", "c.jsonl"))
    bad = put(home.projects / "b.jsonl", b"\x28\xb5\x2f\xfd")
    status, output, notices = play(first, bad, last, shared=True)
    assert (status, output) == (1, play(first, shared=False)[1])
    assert b"b.jsonl is compressed" in notices


def test_a_folder_with_no_transcript_is_an_error(home, play):
    home.projects.mkdir(parents=True)
    status, _, notices = play(home.projects, shared=False)
    assert (status, b"no transcript in it" in notices) == (1, True)
