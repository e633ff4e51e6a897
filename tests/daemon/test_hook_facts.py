"""What hooks and the status line tell of a session: its window, its level and its end."""

import json

from tests.rig.home import FIXTURES, eventually, links, put
from tests.rig.hooks import CODEX, payload
from tests.rig.replay import pick
from tests.rig.transcripts import SONNET, append, call, codex_count, codex_start

CAPTURES = FIXTURES / "captures"
OPUS = "claude-opus-4-8"


def rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def status_line(home, used, pct, model=SONNET, size=200_000):
    window = {"total_input_tokens": used, "used_percentage": pct, "context_window_size": size}
    return shown(home, payload(home, "", model={"id": model}, context_window=window))


def shown(home, told):
    """A status line that the daemon is too busy for stays empty, until the client's next one."""
    return eventually(lambda: home.hook(told, "statusline"))


def test_the_status_line_makes_every_captured_window_right(daemon):
    expected = {case["file"][-42:-6]: case for case in rows(CAPTURES / "windows/expected.jsonl")}
    for told in rows(CAPTURES / "windows/statusline.jsonl"):
        case = expected[told["session_id"]]
        path = put(
            daemon.projects.parent / case["file"],
            (CAPTURES / "windows" / case["file"]).read_bytes(),
        )
        line = shown(daemon, {**told, "transcript_path": str(path)})
        if told["context_window"]["total_input_tokens"]:
            assert line.startswith(f"{case['pct']}% ")
    assert {name: daemon.session(name)["pct"] for name in expected} == {
        n: c["pct"] for n, c in expected.items()
    }
    assert {daemon.session(name)["window"] % 20_000 for name in expected} == {0}


def test_the_status_line_follows_a_rewind_and_a_model_switch_but_not_a_compactions_zero(daemon):
    cases = rows(CAPTURES / "lifecycle/expected.jsonl")
    for case, told in zip(cases, rows(CAPTURES / "lifecycle/statusline.jsonl")[2:], strict=True):
        written = (CAPTURES / "lifecycle" / case["file"]).read_bytes().splitlines(keepends=True)
        path = append(daemon.projects.parent / case["file"])
        append(path, b"".join(written[: case["lines"]])[path.stat().st_size :])
        daemon.hook({**told, "transcript_path": str(path)}, "statusline")
        record = daemon.session(told["session_id"])
        if case["used"] == 0:
            assert (record["source"], record["used"] > 0) == ("estimate", True)
        else:
            assert (record and pick(record, "used", "pct")) == (
                case["used"] and pick(case, "used", "pct")
            )


def test_a_payloads_size_is_only_an_upper_bound(daemon):
    append(daemon.projects / "p/s.jsonl", call(30_000, OPUS), call(300_000, OPUS))
    for model in OPUS, "arn:aws:bedrock:us-east-1:1:application-inference-profile/x":
        told = {"model": model, "context_window": {"context_window_size": 1_000_000}}
        assert daemon.hook(payload(daemon, "Stop", **told)) == ""
        assert daemon.session("s")["pct"] == 75
    assert links(daemon.events()) == [(None, "critical")]


def test_what_a_hook_taught_survives_kill_9(daemon):
    append(daemon.projects / "p/s.jsonl", call(150_000, OPUS))
    daemon.hook(payload(daemon, "Stop"), env={"CLAUDE_CODE_AUTO_COMPACT_WINDOW": "200000"})
    before = daemon.events()
    daemon.kill()
    daemon.serve()
    assert (daemon.session("s")["pct"], daemon.events()) == (75, before)


def test_a_status_line_ahead_of_the_transcript_counts_once(daemon):
    path = append(daemon.projects / "p/s.jsonl", call(40_000))
    assert status_line(daemon, 104_000, 52).startswith("52% compact advised · ")
    append(path, call(104_000))
    assert daemon.session("s")["history"] == [20, 52]


def test_a_subagent_on_the_same_model_shares_the_status_lines_window(daemon):
    append(daemon.projects / "p/s.jsonl", call(120_000, OPUS))
    assert status_line(daemon, 120_000, 20, OPUS, 1_000_000).startswith("20%")
    for name, model in ("same", OPUS), ("other", SONNET):
        append(daemon.projects / f"p/s/subagents/agent-{name}.jsonl", call(9000, model))
    assert [daemon.session(f"s/{name}")["window"] for name in ("same", "other")] == [
        600_000,
        200_000,
    ]


def test_an_old_clients_running_sum_is_not_taken_for_the_context(daemon):
    window = {"total_input_tokens": 900_000, "context_window_size": 200_000, "used_percentage": 20}
    window["current_usage"] = {"input_tokens": 40_000}
    told = payload(daemon, "", model={"id": SONNET}, context_window=window)
    assert daemon.hook(told, "statusline").startswith("20% normal")


def test_a_session_ends_at_its_hook_and_a_resume_starts_a_new_chain(daemon):
    events = daemon.subscribe()
    path = append(daemon.projects / "p/s.jsonl", call(40_000))
    daemon.hook(payload(daemon, "SessionEnd"))
    append(path, call(42_000))  # the client flushes after the hook
    assert pick(events.until(type="ended")[-1], "reason", "used") == ("exit", 42_000)
    daemon.kill()
    daemon.serve()
    assert daemon.session("s") is None
    daemon.stop()
    (daemon.state / "state.db").unlink()
    daemon.serve()
    assert daemon.session("s") is None
    daemon.hook(payload(daemon, "SessionStart", source="resume"))
    assert links(daemon.events()) == [(None, "normal"), (None, "normal")]


def test_a_session_that_exits_before_its_first_write_still_ends(daemon):
    events = daemon.subscribe()
    daemon.hook(payload(daemon, "SessionEnd"))
    append(daemon.projects / "p/s.jsonl", call(42_000))
    assert [event["type"] for event in events.until(type="ended")] == ["mode", "ended"]


def test_a_codex_hook_finds_a_rollout_outside_every_root(daemon):
    path = append(daemon.path / "elsewhere/rollout-c.jsonl", *codex_start("c"), codex_count(38_325))
    daemon.hook(
        {"session_id": "c", "transcript_path": str(path), "hook_event_name": "Stop"}, *CODEX
    )
    assert daemon.session("c")["pct"] == 15
