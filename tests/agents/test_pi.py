"""pi's session files, settings and command line: the client's own, and each known trap."""

import itertools
import json
from pathlib import Path

import pytest

from hydrad.agents.interface.seen import SeenIds
from hydrad.agents.pi import AGENT
from hydrad.errors import CannotGovern
from hydrad.sessions.observations import Spent
from hydrad.sources.interface import parse
from tests.rig.home import FIXTURES, eventually, put
from tests.rig.replay import charges_in, pick, replay_file
from tests.rig.transcripts import lines

CAPTURE = FIXTURES / "agents/pi"
CASES = FIXTURES / "cases"
TIME = "2027-01-02T12:00:00.000Z"


def records(path):
    return [event for event in replay_file(path) if event["type"] == "observation"]


def response(used, reason="stop", model="anthropic/claude-haiku-4-5", **fields):
    provider, _, name = model.partition("/")
    message = {"role": "assistant", "provider": provider, "model": name, "stopReason": reason}
    return {"type": "message", "message": {**message, "usage": {"input": used}, **fields}}


def error(text):
    return response(0, "error", errorMessage=text)


def last(*entries):
    header = {"type": "session", "id": "s", "timestamp": TIME, "cwd": str(Path.home() / "project")}
    rows = (
        {"id": str(n), "parentId": str(n - 1) if n else None, "timestamp": TIME, **entry}
        for n, entry in enumerate(entries)
    )
    return records(put(Path.home() / "s.jsonl", lines(header, *rows)))[-1]


@pytest.mark.parametrize("line", (CAPTURE / "expected.jsonl").read_text().splitlines())
def test_figures_equal_the_clients_own(line):
    theirs = json.loads(line)
    rows = (CAPTURE / "climb.jsonl").read_text().splitlines(keepends=True)[: theirs["lines"]]
    ours = records(put(Path.home() / "s.jsonl", "".join(rows)))[-1]
    assert pick(ours, "window", "compacts_at") == (theirs["window"], 183_617)
    if theirs["used"] is None:
        assert (ours["source"], ours["used"] < 50_000) == ("estimate", True)
    else:
        assert ours["used"] == theirs["used"]


def test_each_response_and_summary_is_paid_for_at_the_clients_price():
    entries = map(json.loads, (CAPTURE / "climb.jsonl").read_text().splitlines())
    usages = [x["usage"] for entry in entries if "usage" in (x := entry.get("message", entry))]
    spend = records(CAPTURE / "climb.jsonl")[-1]["spend"]
    assert spend["tokens"] == sum(usage["totalTokens"] for usage in usages)
    assert spend["usd"] == pytest.approx(sum(usage["cost"]["total"] for usage in usages))


def test_the_level_follows_the_branch_and_every_branch_is_paid_for():
    """The client showed 21,000 after the first jump, and 30,037 after the one with a summary."""
    found = records(CAPTURE / "branches.jsonl")
    levels = [used for used, _ in itertools.groupby(record["used"] for record in found)]
    assert levels == [20_000, 21_000, 90_000, 21_000, 30_000, 30_002, 60_000, 30_037]
    assert found[-1]["spend"]["tokens"] == 291_000
    assert "failed" not in [record["activity"] for record in found]  # its one error was retried


def test_a_fork_has_its_parents_context_and_none_of_its_spend():
    found = records(CAPTURE / "fork.jsonl")
    copied = [record for record in found if not record["spend"]["tokens"]]
    assert (copied[-1]["used"], found[-1]["spend"]["tokens"]) == (30_037, 40_000)


def test_keeping_the_cache_warm_is_spend_but_no_context():
    warming = {"type": "usage", "model": "claude-haiku-4-5", "usage": {"cacheRead": 5000}}
    record = last(response(9000), warming)
    assert (*pick(record, "used", "activity"), record["spend"]["tokens"]) == (9000, "ready", 14_000)


def same_call():
    call = {"type": "toolCall", "id": "t", "name": "bash", "arguments": {"command": "make"}}
    result = {"role": "toolResult", "toolCallId": "t", "content": [{"type": "text", "text": "no"}]}
    return [response(9000, "toolUse", content=[call]), {"type": "message", "message": result}]


@pytest.mark.parametrize(
    ("entries", "activity"),
    [
        (same_call() * 3, "working"),
        (same_call() * 4, "looping"),
        ([response(0, "aborted")], "ready"),
        ([error("401 invalid key")], "failed"),
        ([error("529 overloaded")] * 3, "working"),
        ([error("529 overloaded")] * 4, "failed"),
        ([error("429 Monthly usage limit reached")], "limited"),
        ([error("429 usage limit"), {"type": "context_edit", "targetId": "1"}], "limited"),
        ([error("429 Quota exceeded for requests per minute")], "failed"),  # pi never retries it
        (
            [response(9000, "toolUse", content=[{"type": "toolCall", "name": "question"}])],
            "waiting",
        ),
        ([error("odd"), {"type": "context_edit", "targetId": "1"}], "working"),
    ],
)
def test_activity(entries, activity):
    assert pick(last(response(9000), *entries), "used", "activity") == (9000, activity)


@pytest.mark.parametrize(
    ("case", "activity"), [("no-quota", "limited"), ("false-limit", "working")]
)
def test_a_spent_budget_is_a_limit_and_an_outage_is_none(case, activity):
    assert records(CASES / f"pi-{case}.jsonl")[-1]["activity"] == activity


@pytest.mark.parametrize(
    ("case", "usd"),
    [("fast-id", 0.44), ("bedrock-region", 0.1375), ("deepseek-peak", 0.04437), ("free-model", 0)],
)
def test_a_response_costs_what_pi_says(case, usd):
    spend = records(CASES / f"pi-{case}.jsonl")[-1]["spend"]
    assert pick(spend, "usd", "unpriced") == (pytest.approx(usd), 0)


@pytest.mark.parametrize("cost", [-5, "1", [1], None, *({"total": x} for x in (-5, "1", {}, None))])
def test_an_unusable_cost_gives_way_to_the_list_price(cost):
    spend = last(response(100_000, usage={"input": 100_000, "cost": cost}))["spend"]
    assert pick(spend, "tokens", "usd") == (100_000, pytest.approx(0.1))


@pytest.mark.parametrize("total", ["NaN", "-Infinity", "1e999"])
def test_a_cost_that_is_no_number_leaves_the_row_readable(total):
    text = (CASES / "pi-bedrock-region.jsonl").read_text().replace("0.1375", total)
    spend = records(put(Path.home() / "s.jsonl", text))[-1]["spend"]
    assert (spend["tokens"], spend["usd"] > 0.1) == (21_000, True)


@pytest.mark.parametrize(
    ("model", "provider", "is_free"),
    [
        ("homemade", {"models": [{"id": "homemade", "cost": {"input": 0, "output": 0}}]}, True),
        ("homemade", {"baseUrl": "http://localhost:11434/v1"}, True),
        ("homemade", {"baseUrl": "http://192.168.1.7:8080", "models": [{"id": "homemade"}]}, True),
        ("homemade", {"models": [{"id": "homemade"}]}, False),
        ("homemade", {"baseUrl": "http://localhost:4000/v1"}, False),  # may be a proxy
        ("homemade", {"baseUrl": "https://example.com:8080/v1"}, False),
        ("homemade", {"baseUrl": "http://[:bad"}, False),
        ("claude-haiku-4-5", {"baseUrl": "http://localhost:8080"}, False),
        ("auto", {"models": [{"id": "auto", "cost": {"input": 0, "output": 0}}]}, False),
    ],
)
def test_the_users_settings_say_whether_a_cost_of_0_is_true(model, provider, is_free):
    put(Path.home() / ".pi/agent/models.json", {"providers": {"mine": provider}})
    spend = last(response(9000, model=f"mine/{model}"))["spend"]
    assert (pick(spend, "usd", "unpriced") == (0, 0)) == is_free


def test_a_gateways_alias_is_priced_as_the_model_that_answered():
    answer = response(100_000, model="gateway/team-default", responseModel="claude-haiku-4-5")
    assert pick(last(answer)["spend"], "usd", "unpriced") == (pytest.approx(0.1), 0)


def test_a_key_is_the_same_at_each_reading_and_differs_between_responses():
    def keys(session):
        entries = ({"id": id, "timestamp": TIME, **response(9000, responseId="r")} for id in "ab")
        rows = [json.dumps(row).encode() for row in ({"type": "session", "id": session}, *entries)]
        parsed = parse(AGENT.reader(), SeenIds(), rows, 1)
        return [x.key for _, found in parsed for x in found if isinstance(x, Spent)]

    assert keys("s") == keys("s")
    assert len({*keys("s"), *keys("t")}) == 4


@pytest.mark.parametrize("case", ["codex-window", "retired-model"])
def test_a_chatgpt_plan_has_its_own_window(case):
    record = records(CASES / f"pi-{case}.jsonl")[-1]
    assert pick(record, "window", "pct", "window_source") == (272_000, 83, "assumed")


@pytest.mark.parametrize(
    ("model", "window"),
    [
        ("openai/gpt-5.5", 272_000),
        ("openai-codex/gpt-6.1-sol", 500_000),
        ("anthropic/claude-sonnet-4-6", 1_000_000),
    ],
)
def test_without_its_catalogue_pis_usual_window_is_assumed(model, window):
    assert pick(last(response(9000, model=model)), "window", "window_source") == (window, "assumed")


def test_a_model_that_is_made_free_counts_as_free_from_the_next_prompt():
    reader = AGENT.reader()

    def is_free_after(*entries):
        parsed = parse(reader, SeenIds(), [json.dumps(entry).encode() for entry in entries], 1)
        return next(x.product.is_free for x in parsed[-1][1] if isinstance(x, Spent))

    assert not is_free_after(answer := response(9000, model="mine/m"))
    local = {"mine": {"baseUrl": "http://localhost:1234"}}
    put(Path.home() / ".pi/agent/models.json", {"providers": local})
    assert is_free_after({"type": "message", "message": {"role": "user"}}, answer)


def live_session():
    return lines({"type": "session", "id": "s"}, {"id": "a", **response(51_000)})


def test_an_extensions_log_among_the_sessions_is_no_session_and_no_problem(home):
    folder = home.path / ".pi/agent/sessions/--p--"
    log = put(folder / "r9_transcript.jsonl", (CASES / "pi-debug_transcript.jsonl").read_text() * 3)
    put(folder / "output.jsonl", lines({"type": "session", "id": "copy"}, {"type": "agent_start"}))
    put(folder / "s.jsonl", live_session())
    home.serve()
    [found] = eventually(lambda: home.client.status()["sessions"])
    assert found["path"] == str(folder / "s.jsonl")
    assert pick(home.health(), "problems", "skipped_lines") == ([], 0)
    said = home.run("hydrad", "replay", log).stderr
    assert ("no model call" in said, "damaged" in said, "upgrade" in said) == (True, False, False)


def test_the_session_dir_setting_is_followed_as_soon_as_it_is_made(home):
    home.serve()
    put(home.path / ".pi/agent/settings.json", {"sessionDir": "~/chats"})
    put(home.path / "chats/s.jsonl", live_session())
    [found] = eventually(lambda: home.client.status()["sessions"])
    assert pick(found, "agent", "used") == ("pi", 51_000)


@pytest.mark.parametrize("folder", [".pi/sessions", 5, "/a\0b"])
def test_a_session_dir_that_names_no_one_folder_is_not_watched(folder):
    put(Path.home() / ".pi/agent/settings.json", {"sessionDir": folder})
    assert AGENT.layout.more_roots(AGENT.home) == []


OVERRIDE = {"providers": {"p": {"modelOverrides": {"m": {"contextWindow": 50_000}}}}}
PER_MODEL = {"compaction": {"reserveTokens": 5, "modelOverrides": {"p/m": {"reserveTokens": 2000}}}}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, (272_000, 255_617)),
        ({".pi/agent/models.json": OVERRIDE}, (50_000, 33_617)),
        ({".pi/agent/settings.json": PER_MODEL}, (272_000, 270_001)),
        ({"project/.pi/settings.json": {"compaction": {"enabled": False}}}, (272_000, None)),
        ({".pi/agent/models.json": {"providers": {"p": {"models": [5]}}}}, (272_000, 255_617)),
    ],
)
def test_its_settings_outrank_its_catalogue(files, expected):
    fetched = {"p": {"models": [{"id": "m", "contextWindow": 272_000}]}}
    for name, content in {".pi/agent/models-store.json": fetched, **files}.items():
        put(Path.home() / name, content)
    assert pick(last(response(9000, model="p/m")), "window", "compacts_at") == expected


def test_its_variable_moves_the_sessions_into_one_flat_folder(monkeypatch):
    monkeypatch.setenv("PI_CODING_AGENT_SESSION_DIR", "/elsewhere")
    assert AGENT.root == Path("/elsewhere")


def test_a_hand_off_keeps_the_flags_and_drops_the_session():
    run = AGENT.launcher.headless("pi --model p/m -c -t read -p task @notes.md".split())
    assert run.task == "task"
    assert run.afresh("x").argv == "pi --model p/m --tools read --print @notes.md".split()
    note = run.without_tools("s", "x").argv
    assert note == "pi --model p/m --session-id s --no-tools --print".split()
    for command in "pi task", "pi -p two tasks":
        with pytest.raises(CannotGovern, match=r"^needs"):
            AGENT.launcher.headless(command.split())


def test_a_file_of_format_1_keeps_its_keys_when_pi_gives_its_entries_ids():
    def keys(*ids):
        entries = ({"id": id, "timestamp": TIME, **response(9000)} for id in ids)
        path = put(Path.home() / "s.jsonl", lines({"type": "session", "id": "s"}, *entries))
        return [spent.key for spent in charges_in(AGENT, path)]

    assert keys(None, None) == keys("a", "b")
    assert len(set(keys(None, None))) == len(set(keys("a", "b", "a"))) == 2
