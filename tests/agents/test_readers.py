"""The Claude Code and Codex readers, on the clients' own files and on each known trap."""

import json
import os
import pty

import pytest

from tests.rig.home import FIXTURES, links, put
from tests.rig.replay import final, pick, replay, replay_file
from tests.rig.transcripts import (
    boundary,
    call,
    codex,
    codex_count,
    codex_start,
    lines,
    prompt,
    row,
    tool_result,
)

CAPTURES = FIXTURES / "captures"
EXPECTED = [
    pytest.param(table.parent / case["file"], case, id=f"{table.parent.name}-{number}")
    for table in sorted(CAPTURES.glob("*/expected.jsonl"))
    for number, case in enumerate(map(json.loads, table.read_text().splitlines()))
    if "needs" not in case
]


@pytest.mark.parametrize(("path", "expected"), EXPECTED)
def test_figures_equal_the_clients_own(path, expected):
    last = [event for event in replay_file(path) if event["line"] <= expected["lines"]][-1]
    assert pick(last, "used", "pct") == pick(expected, "used", "pct")
    assert last["model"] == expected.get("client_model", "gpt-6.3-astra")
    assert last["window"] == expected.get("window", last["window"])


def test_a_subagents_file_is_a_session_with_a_parent():
    path = next(CAPTURES.glob("subagents/**/agent-aa3f*.jsonl"))
    parent = "0b6fa83a-d293-42eb-8793-fe98d5ba0dbd"
    assert pick(replay_file(path)[-1], "session", "parent") == (
        f"{parent}/aa3f3e2b3b543250b",
        parent,
    )


def test_rows_appended_again_after_a_compaction_change_nothing():
    old = [call(100_000), tool_result("x" * 9000), call(160_000), boundary()]
    assert replay(*old, new := call(30_000), *old) == replay(*old, new)


def test_a_clock_that_steps_back_loses_no_call():
    assert final(call(20_000), call(30_000, at=1000))["used"] == 30_000


NULLS = dict.fromkeys(("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"))


@pytest.mark.parametrize(
    "other",
    [
        call(90_000, "<synthetic>"),
        call(0),
        call(90_000, usage=NULLS),
        row("progress", data={"message": call(90_000)}),
        row("progress", message=call(90_000)["message"]),
        row("system", subtype="microcompact_boundary", message="text"),
    ],
)
def test_rows_that_are_no_call_of_this_session_leave_it_as_it_was(other):
    assert replay(first := call(50_000), other) == replay(first)


def test_a_subagents_row_in_an_old_main_file_is_its_cost_and_not_its_level():
    last = final(call(50_000), call(90_000, isSidechain=True))
    assert last["used"] == 50_000
    assert sum(last["spend"][kind] for kind in ("input", "cache_write", "cache_read")) == 140_000


def test_the_last_message_iteration_replaces_the_top_level():
    kinds = {90_000: "message", 92_000: "message", 95_000: "advisor_message"}
    iterations = [{"type": kind, "input_tokens": used} for used, kind in kinds.items()]
    assert final(call(182_000, usage={"iterations": iterations}))["used"] == 92_000


def test_a_fall_with_no_boundary_is_accepted():
    assert pick(final(call(100_000), call(96_000)), "used", "history") == (96_000, [50, 48])


def test_half_an_emoji_does_not_cost_the_record():
    cut = [{"type": "text", "text": "cut \ud83d"}]
    record = final(prompt("\ude00"), call(50_000, content=cut, cwd="/a\\ud83d/\U0001f600/\ud83d"))
    assert pick(record, "used", "cwd") == (50_000, "/a\\ud83d/\U0001f600/\ufffd")


ROWS = [call(20_000), prompt("a\u2028b"), call(120_000)]
CLEAN = b"".join(json.dumps(r, ensure_ascii=False).encode() + b"\n" for r in ROWS)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.replace(b"\n", b"\n\n \n"),
        b"\xef\xbb\xbf" + CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace(b"\n{", b"\n" + b"\0" * 99 + b"{"),
        CLEAN.replace(b"\n{", b'\n{"cut":"sho\0\0{'),
        CLEAN.replace(
            b"\n{", b'\n{"type":"assistant","message":{"usage":\n[]\n' + b"[" * 9999 + b"\n{"
        ),
    ],
    ids=["crlf", "blank-lines", "bom", "no-last-newline", "nuls", "cut-then-nuls", "damage"],
)
def test_a_file_as_it_is_really_saved_gives_the_clean_result(saved):
    assert final(saved) == final(CLEAN)


def test_replay_reports_damage_and_files_with_no_call(home):
    put(home.path / "a.jsonl", lines(call(104_000), b"{oops\n"))
    put(home.path / "b.jsonl", "plain text\n")
    done = home.run("hydrad", "replay", "a.jsonl", "b.jsonl")
    assert "new → compact advised" in done.stdout
    assert "a ends at 52%, compact: 104,000 of 200,000 tokens (registry)" in done.stdout
    assert "a.jsonl: skipped 1 damaged line(s), the first at line 2" in done.stderr
    assert "b.jsonl: no model call" in done.stderr


def test_a_large_file_gives_the_same_events_as_a_small_one_and_shows_progress(home):
    rows = lines(call(20_000), tool_result("x" * 9000), b"{oops\n", call(170_000), boundary())
    padding = lines(row("progress", data="x" * (1 << 20))) * 51
    small = home.run("hydrad", "replay", "--json", put(home.path / "s.jsonl", rows))
    large = home.run("hydrad", "replay", "--json", put(home.path / "s.jsonl", rows + padding))
    assert (large.stdout, large.stderr, '"compacted"' in small.stdout) == (
        small.stdout,
        small.stderr,
        True,
    )
    ours, theirs = pty.openpty()
    home.spawn("hydrad", "replay", "s.jsonl", stderr=theirs, env={"TERM": "xterm"}).wait()
    assert b"Replaying" in os.read(ours, 1 << 16)


def test_replay_reads_a_pipe(home):
    rollout = lines(*codex_start("c"), codex_count(38_325)).decode()
    assert "c ends at 15%" in home.run("hydrad", "replay", "/dev/stdin", input=rollout).stdout


def test_codex_context_is_the_last_count_not_the_running_sum():
    record = final(*codex_start("c"), codex_count(38_325, running_sum=76_484))
    assert pick(record, "session", "agent", "model", "pct") == ("c", "codex", "gpt-6", 15)
    assert pick(record, "window", "window_source") == (258_400, "client")


def test_codex_repeats_and_empty_counts_change_nothing():
    rows = [*codex_start("c"), codex_count(38_325)]
    assert replay(
        *rows, codex_count(38_325), codex("event_msg", type="token_count", info=None)
    ) == replay(*rows)


def test_a_codex_compaction_falls_once_and_its_summary_request_is_no_call():
    events = replay_file(next(CAPTURES.glob("codex/sessions/**/*.jsonl")))
    falls = [e for e in events if e["type"] == "mode" and e["to"] == "normal"][1:]
    assert [e["reason"] for e in falls] == ["compaction", "compaction"]
    assert [e["before"] for e in events if e["type"] == "compacted"] == [150_000, 245_000]
    assert links(events)[0] == (None, "normal")


def test_a_codex_subagent_is_known_by_its_first_meta_not_its_parents():
    source = {"subagent": {"thread_spawn": {"parent_thread_id": "root", "depth": 1}}}
    rows = *codex_start("child", source=source), *codex_start("root"), codex_count(9000)
    assert pick(final(*rows), "session", "parent") == ("child", "root")
