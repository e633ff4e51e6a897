"""Qwen Code's files and hooks: the client's own, and each known trap."""

import json
from pathlib import Path

import pytest

from hydrad.agents.qwen import AGENT
from hydrad.protocol.hooks import HookKind, Identity
from hydrad.sources.tail import CHUNK
from hydrad.system.times import to_text
from tests.rig.home import FIXTURES, eventually, put
from tests.rig.replay import charges_in, final, last_record, pick, replay_file
from tests.rig.transcripts import append, lines

CAPTURE, CASES = FIXTURES / "agents/qwen", FIXTURES / "cases"
MAIN, FORK = "4e337913-9ca6-4d91-95d8-e02e32f79eee", "82bc1e72-a92e-4f57-8543-75ca15aca31a"


def row(type, *parts, **fields):
    time = "2027-01-02T12:00:00.000Z"
    return {
        "sessionId": "s",
        "timestamp": time,
        "type": type,
        "message": {"parts": parts},
        **fields,
    }


def answer(used, window=1_000_000):
    usage = {"promptTokenCount": used}
    return row("assistant", {"text": "x"}, model="m", usageMetadata=usage, contextWindowSize=window)


def telemetry(name, **fields):
    event = {"event.name": f"qwen-code.{name}", "prompt_id": "s########0", **fields}
    return row("system", subtype="ui_telemetry", systemPayload={"uiEvent": event})


@pytest.mark.parametrize("line", (CAPTURE / "expected.jsonl").read_text().splitlines())
def test_figures_equal_the_clients_own(line):
    own = json.loads(line)
    ours = [x for x in replay_file(CAPTURE / own["file"]) if x["line"] <= own["lines"]][-1]
    assert pick(ours, "used", "window") == pick(own, "used", "window")
    assert abs(ours["pct"] - own["pct"]) <= 0.5
    assert pick(ours, "agent", "compacts_at", "activity") == ("qwen", 850_000, "ready")


def test_a_session_its_subagent_and_its_fork_each_pay_for_their_own():
    """The fork also pays for the helper that took notes after its turn, which has no file."""
    found = {}
    for path in (CAPTURE / "project").rglob("*.jsonl"):
        for record in [x for x in replay_file(path) if x["type"] == "observation"][-1:]:
            assert pick(record, "model", "window") == ("qwen3-coder-plus", 1_000_000)
            assert record["activity"] == "ready"
            found[record["session"]] = record["parent"], record["used"], record["spend"]["tokens"]
    assert found == {
        MAIN: (None, 25_000, 115_250),
        FORK: (None, 26_000, 26_050 + 161),
        f"{MAIN}/general-purpose-call_2_0": (MAIN, 6000, 11_100),
    }


@pytest.mark.parametrize(
    ("stated", "window", "compacts_at"),
    [(None, 200_000, 167_000), (262_144, 262_144, 222_822), (32_000, 32_000, 27_200)],
)
def test_it_compacts_at_a_share_of_the_window_or_short_of_its_end(stated, window, compacts_at):
    assert pick(final(answer(1000, stated)), "window", "compacts_at") == (window, compacts_at)


def test_the_users_threshold_moves_that():
    put(Path.home() / ".qwen/settings.json", {"context": {"autoCompactThreshold": 0.4}})
    assert final(answer(1000))["compacts_at"] == 400_000


@pytest.mark.parametrize("output", [50, 30])
def test_reasoning_is_output_whether_or_not_the_provider_says_so(output):
    counts = {"input_token_count": 900, "cached_content_token_count": 800, "total_token_count": 950}
    paid = telemetry("api_response", output_token_count=output, **counts)
    spend = final(paid, answer(900))["spend"]
    assert pick(spend, "input", "cache_read", "output") == (100, 800, 50)


@pytest.mark.parametrize(
    ("error", "state"),
    [
        ({"status_code": 400}, "failed"),
        ({"status_code": 429}, "working"),
        ({"status_code": 429, "error_message": "Free allocated quota exceeded"}, "limited"),
        ({"status_code": 429, "error_message": "Quota exceeded: tokens per minute"}, "working"),
        ({"status_code": 429, "error_message": "Slow down (not your usage limit)"}, "working"),
        ({"error_message": "Connection error."}, "working"),
        ({"error_type": "AbortError"}, "ready"),
        ({"status_code": 400, "subagent_name": "other"}, "working"),
        ({"status_code": 400, "prompt_id": "compress-1"}, "working"),
    ],
)
def test_only_an_error_that_is_final_ends_the_turn(error, state):
    rows = answer(1000), row("user", {"text": "x"}), telemetry("api_error", **error)
    assert final(*rows)["activity"] == state


def test_esc_ends_the_turn_during_a_request_and_during_tools():
    prompted = answer(1000), row("user", {"text": "x"})
    for prompt_id, state in ("s########1", "ready"), ("side-query:title", "working"):
        event = {"event.name": "request_lifecycle", "promptId": prompt_id, "outcome": "cancelled"}
        ended = row("system", systemPayload={"uiEvent": event})
        assert final(*prompted, ended)["activity"] == state
    calls = row("assistant", *({"functionCall": {"id": id}} for id in "ab"))
    results = [
        row("tool_result", {"functionResponse": {"id": id}}, toolCallResult={"status": status})
        for id, status in (("a", "cancelled"), ("b", "success"))
    ]
    assert final(*prompted, calls, *results)["activity"] == "ready"


def hooked(event, **fields):
    path = str(CAPTURE / f"project/chats/{MAIN}.jsonl")
    payload = {"session_id": MAIN, "transcript_path": path, "hook_event_name": event, **fields}
    return AGENT.dialect.read(json.dumps(payload).encode(), False)


def test_in_0_24_a_main_step_ends_at_the_empty_prompt_and_a_subagents_at_its_batch():
    result = {"functionResponse": {"response": {"error": "12345"}}}
    calls = [{"tool_response": {"response_parts": [result], "error_type": "tool_not_registered"}}]
    own = hooked("PostToolBatch", tool_calls=calls)
    assert (own.kind, own.output_bytes, own.malformed) == (HookKind.TOOL_RETURNED, 5, 1)
    assert hooked("UserPromptSubmit", prompt="").kind is HookKind.STEP_ENDED
    assert hooked("UserPromptSubmit", prompt="go").kind is HookKind.PROMPTED
    sub = hooked("PostToolBatch", tool_calls=calls, agent_id="general-purpose-call_2_0")
    assert (sub.kind, sub.depth, Path(sub.path).exists()) == (HookKind.STEP_ENDED, 1, True)
    assert sub.who == Identity(f"{MAIN}/general-purpose-call_2_0", MAIN)


def test_in_later_releases_a_main_step_ends_at_its_batch(tmp_path):
    resumed = lines(row("user", version="0.24.4"), row("user", version="0.35.1"))
    for path in str(put(tmp_path / "s.jsonl", resumed)), str(tmp_path / "not-recorded.jsonl"):
        assert hooked("PostToolBatch", transcript_path=path).kind is HookKind.STEP_ENDED
        prompted = hooked("UserPromptSubmit", prompt="", transcript_path=path)
        assert prompted.kind is HookKind.PROMPTED


@pytest.mark.parametrize(
    ("case", "field", "expected"),
    [
        ("qwen-aborted", "activity", "ready"),
        ("qwen-question", "activity", "waiting"),
        ("qwen-coder-model", "window_source", "assumed"),
    ],
)
def test_reported_cases(case, field, expected):
    assert last_record(CASES / f"{case}.jsonl")[field] == expected


def test_a_window_that_no_row_states_is_assumed():
    assert final(answer(1000, None))["window_source"] == "assumed"


def test_usage_in_the_telemetry_file_is_counted_once():
    assert last_record(CASES / "qwen-sidecar")["spend"]["tokens"] == 30_040


def timed(*rows, start=1_800_000_000):
    return [
        x | {"timestamp": to_text(start + n), "uuid": f"{start}-{n}"} for n, x in enumerate(rows)
    ]


def split(rows):
    """Return the rows of the chat and those of its telemetry file, as 0.35 writes them."""
    events = [x for x in rows if x.get("subtype") == "ui_telemetry"]
    return [x for x in rows if x.get("subtype") != "ui_telemetry"], events


def paid(used, **fields):
    return telemetry("api_response", model="m", input_token_count=used, **fields)


@pytest.mark.parametrize(
    ("fields", "tokens"),
    [
        ({}, 900),
        ({"timing_excluded": True}, 70_900),
        ({"response_text": "<state_snapshot>x</state_snapshot>\n"}, 70_900),
    ],
)
def test_a_parent_pays_only_for_the_compactions_of_its_subagent(fields, tokens):
    of_subagent = paid(70_000, subagent_name="general", subagent_task_name="sub", **fields)
    assert final(answer(900), of_subagent)["spend"]["tokens"] == tokens


def test_two_files_of_any_size_read_as_the_same_rows_in_one(tmp_path):
    rows = []
    for n in range(12):
        long_event = telemetry("tool_call", padding="x" * (CHUNK * (n % 4) * 2 // 3))
        long_prompt = row("user", {"text": "x" * (CHUNK * (n % 3) * 3 // 4)})
        error = telemetry("api_error", status_code=400)
        rows += [long_event, long_prompt, error, row("user"), paid(9000), answer(9000), paid(n + 1)]
    chat, events = split(rows := timed(*rows))
    path = put(tmp_path / "s.jsonl", lines(*rows))
    in_one = [x | {"line": 0} for x in replay_file(path)]
    put(path, lines(*chat))
    put(tmp_path / "s.telemetry.json", lines(*events).rstrip())
    assert [x | {"line": 0} for x in replay_file(path)] == in_one
    assert in_one[-1]["spend"]["tokens"] == 12 * 9000 + sum(range(13))


def test_a_response_has_one_key_whichever_of_its_records_is_there(tmp_path):
    rows = timed(paid(900), answer(900), paid(900), answer(900))
    keys = [
        [spent.key for spent in charges_in(AGENT, put(tmp_path / "s.jsonl", lines(*some)))]
        for some in (rows, *split(rows), rows + rows, [x | {"sessionId": "other"} for x in rows])
    ]
    assert keys[0] == keys[1] == keys[2] == keys[3]
    assert len({*keys[0], *keys[4]}) == 4


def test_the_daemon_follows_a_telemetry_file_that_is_late_grows_and_is_pruned(daemon):
    def tokens():
        return daemon.session("s")["spend"]["tokens"]

    chat, events = split(timed(paid(9000), answer(9000), paid(70), paid(5)))
    path = append(daemon.path / f".qwen/projects/p/chats/{MAIN}.jsonl", *chat)
    assert tokens() == 9000
    sidecar = append(path.with_suffix(".telemetry.json"), *events[:2])
    assert tokens() == 9070
    append(sidecar, events[2])
    assert tokens() == 9075
    put(sidecar, lines(events[0]))
    append(path, *timed(answer(20_000), start=1_800_000_100))
    eventually(lambda: daemon.session("s")["used"] == 20_000)
    assert tokens() == 29_075


def test_a_call_is_charged_though_an_earlier_one_of_its_size_has_been_pruned(daemon):
    side_call = paid(70, prompt_id="side-query:title")
    chat, events = split(timed(*[paid(9000), answer(9000), side_call] * 2))
    path = append(daemon.path / f".qwen/projects/p/chats/{MAIN}.jsonl", chat[0])
    sidecar = append(path.with_suffix(".telemetry.json"), *events[:2])
    assert daemon.session("s")["spend"]["tokens"] == 9070
    put(sidecar, lines(*events[2:]))
    append(path, chat[1])
    eventually(lambda: daemon.session("s")["spend"]["tokens"] == 2 * 9070)


@pytest.mark.parametrize(
    ("model", "auth_type", "expected"),
    [
        ("claude-sonnet-4-6", "anthropic", (0, 100, 800)),
        ("deepseek-chat", "anthropic", (100, 0, 800)),
        ("claude-sonnet-4-6", "openai", (100, 0, 800)),
    ],
)
def test_input_that_anthropic_did_not_read_from_its_cache_was_written(model, auth_type, expected):
    counts = {"input_token_count": 900, "cached_content_token_count": 800}
    event = telemetry("api_response", model=model, auth_type=auth_type, **counts)
    spend = final(event, answer(900))["spend"]
    assert pick(spend, "input", "cache_write", "cache_read") == expected
