"""Gemini CLI's files and hooks: the client's own, and each known trap."""

import json
import shutil
import time
from pathlib import Path

import pytest

from hydrad.agents.gemini import AGENT
from hydrad.protocol.hooks import HookKind, Identity
from hydrad.system.files import head
from hydrad.system.times import to_text
from tests.rig.home import FIXTURES, put
from tests.rig.replay import last_record, pick, replay, replay_file
from tests.rig.transcripts import lines

CAPTURE = FIXTURES / "agents/gemini"
CHATS = CAPTURE / "project/chats"
MAIN, FORK = "edf73c56-94ae-433e-847c-38c874eda889", "80908d96-065c-4bee-8888-cea024afe093"
TIME = "2027-01-02T12:00:00.000Z"
TOUCH = {"$set": {"lastUpdated": TIME}}
OPENING = [
    {"sessionId": "s", "projectHash": "h", "startTime": TIME, "kind": "main"},
    {"id": "c", "timestamp": TIME, "type": "user", "content": [{"text": "<session_context>"}]},
    TOUCH,
]


def said(id, *parts):
    return {"id": id, "timestamp": TIME, "type": "user", "content": list(parts) or [{"text": "x"}]}


def answer(id, used, text="done", model="gemini-2.5-pro", **fields):
    tokens = {"input": used, "cached": 100, "output": 5, "thoughts": 7, "tool": 0}
    row = {"id": id, "timestamp": TIME, "type": "gemini", "content": text, "model": model}
    return {**row, "tokens": tokens, **fields}


def shell(id, status="scheduled", name="run_shell_command", **args):
    return [{"id": id, "name": name, "args": args, "status": status}]


def step(id, used, output="x", **args):
    result = {"id": id, "name": "run_shell_command", "response": {"output": output}}
    yield answer(id, used, "I will look")
    yield TOUCH
    yield answer(id, used, "I will look", toolCalls=shell(id, **args))
    yield answer(id, used, "I will look", toolCalls=shell(id, "success", **args))
    yield said(f"{id} result", {"functionResponse": result})


def records(events):
    return [event for event in events if event["type"] == "observation"]


def last(*rows):
    return records(replay(*OPENING, *rows))[-1]


@pytest.mark.parametrize("line", (CAPTURE / "expected.jsonl").read_text().splitlines())
def test_figures_equal_the_clients_own(line):
    own = json.loads(line)
    ours = [x for x in replay_file(CAPTURE / own["file"]) if x["line"] <= own["lines"]][-1]
    assert pick(ours, "used", "window", "pct") == pick(own, "used", "window", "pct")
    assert pick(ours, "agent", "compacts_at", "activity") == ("gemini", 524_288, "ready")


def test_a_compression_leaves_an_estimate_and_is_no_prompt():
    events = replay_file(CAPTURE / "climb.jsonl")
    found = [pick(x, "before", "source", "activity") for x in events if x["type"] == "compacted"]
    assert found == [(524_288, "estimate", "ready"), (860_000, "estimate", "ready")]
    assert all(x["used"] < 30_000 for x in events if x["type"] == "compacted")


def test_a_resumed_session_its_subagent_and_its_fork_each_pay_for_their_own():
    found = {}
    for path in CHATS.rglob("*.jsonl"):
        events = replay_file(path)
        assert "compacted" not in {event["type"] for event in events}
        record = records(events)[-1]
        assert pick(record, "cwd", "activity") == ("/home/user/project", "ready")
        found[record["session"]] = record["parent"], record["used"], record["spend"]["tokens"]
    assert found == {
        MAIN: (None, 25_000, 115_250),
        FORK: (None, 26_000, 26_050),
        "f4da646e-6475-4170-85e6-cda87743baaa": (MAIN, 6000, 11_100),
    }


def test_a_response_is_paid_for_once_and_its_thoughts_are_output():
    spend = last(said("p"), *step("a", 1000), answer("b", 2000), answer("a", 1000))["spend"]
    assert pick(spend, "input", "cache_read", "output") == (2800, 200, 24)


def test_a_rewind_takes_the_context_back_but_not_the_spend():
    rows = said("p"), answer("a", 9000), said("q"), answer("b", 50_000), {"$rewindTo": "q"}
    record = last(*rows)
    assert (record["used"], record["spend"]["tokens"]) == (9000, 59_024)


def test_gemma_has_a_smaller_window():
    record = last(answer("a", 64_000, model="gemma-4-31b-it"))
    assert pick(record, "window", "pct", "compacts_at") == (256_000, 25, 128_000)


def test_the_users_threshold_is_read_past_comments():
    text = '{\n// mine\n"url": "http://a/*", "model": {"compressionThreshold": 0.25}}'
    put(Path.home() / ".gemini/settings.json", text)
    assert last(answer("a", 1000))["compacts_at"] == 262_144


def test_a_response_whose_tools_follow_does_not_end_the_turn():
    events = replay(*OPENING, said("p"), *step("a", 1000, command="a"), *step("b", 2000))
    assert {x["activity"] for x in records(events)} == {"working"}


def test_a_loop_is_seen_through_labels_and_process_ids():
    steps = (step(f"s{n}", 1000 + n, f"Process Group PGID: {n}", description=n) for n in range(4))
    assert last(said("p"), *(row for rows in steps for row in rows))["activity"] == "looping"


@pytest.mark.parametrize(("text", "state"), [("400", "failed"), ("Quota exceeded", "limited")])
def test_an_error_ends_the_turn(text, state):
    error = {"id": "e", "timestamp": TIME, "type": "error", "content": f"[API Error: {text}]"}
    assert last(answer("a", 1000), said("p"), error)["activity"] == state


@pytest.mark.parametrize("case", ["esc", "cancelled", "shell-escape"])
def test_an_interrupt_or_a_shell_escape_leaves_it_ready(case):
    assert last_record(FIXTURES / f"cases/gemini-{case}.jsonl")["activity"] == "ready"


def test_the_turn_after_an_interrupt_is_followed_as_usual():
    cancelled = {"id": "i", "timestamp": TIME, "type": "info", "content": "Request cancelled."}
    assert last(said("p"), cancelled, said("q"), *step("a", 1000))["activity"] == "working"


@pytest.mark.parametrize("tool", ["ask_user", "exit_plan_mode"])
def test_a_question_waits_until_it_is_answered(tool):
    asks = said("p"), answer("a", 1000), answer("a", 1000, toolCalls=shell("c", name=tool))
    assert [x["activity"] for x in records(replay(*OPENING, *asks))] == ["working", "waiting"]
    result = said("r", {"functionResponse": {"id": "c", "name": tool}})
    assert last(*asks, result)["activity"] == "working"


def hooked(path, event, **fields):
    payload = {"session_id": "s", "transcript_path": str(path), "hook_event_name": event, **fields}
    return AGENT.dialect.read(json.dumps(payload, separators=(",", ":")).encode(), False)


def chat(path, *rows):
    return put(path, "".join(json.dumps(x, separators=(",", ":")) + "\n" for x in rows))


def test_the_stub_that_a_resume_makes_is_never_taken_for_the_session(tmp_path):
    real = put(tmp_path / "session-1-s.jsonl", lines(*OPENING, said("p"), answer("a", 9)))
    stub = put(tmp_path / "session-2-s.jsonl", lines(*OPENING))
    assert AGENT.layout.owner(str(stub), head(stub)) is None
    assert hooked(stub, "SessionStart", source="resume").path == str(real)


def test_a_hook_is_traced_to_the_subagent_that_awaits_its_tool(tmp_path):
    calls = shell("1", name="invoke_agent") + shell("2", command="own")
    old = {"timestamp": "2001-01-01T00:00:00Z"}
    main = chat(tmp_path / "session-1-s.jsonl", answer("a", 9, toolCalls=calls, **old), TOUCH)
    chat(tmp_path / "s/one.jsonl", answer("b", 9, toolCalls=shell("3", command="one")))
    chat(tmp_path / "s/two.jsonl", answer("c", 9, toolCalls=shell("4", command="two")))
    chat(tmp_path / "s/end.jsonl", answer("d", 9, toolCalls=shell("5", name="complete_task")))
    for command, who, depth in (
        ("own", ("s",), 0),
        ("one", ("one", "s"), 1),
        ("two", ("two", "s"), 1),
    ):
        tool = {"tool_name": "run_shell_command", "tool_input": {"command": command}}
        event = hooked(main, "BeforeTool", **tool)
        assert (event.who, event.depth) == (Identity(*who), depth)
    assert hooked(main, "BeforeTool", tool_name="complete_task").kind is HookKind.OTHER
    assert hooked(main, "AfterTool", tool_name="complete_task").kind is HookKind.EXITED


def test_a_subagent_to_which_no_hook_was_traced_is_charged_its_steps_but_not_its_past(daemon):
    chats, run = daemon.path / ".gemini/tmp/p/chats", daemon.client.run_start(max_steps=9)["run"]
    main = chat(chats / "session-1-s.jsonl", said("u"))
    told = {"session_id": "s", "transcript_path": str(main), "hook_event_name": "BeforeAgent"}
    daemon.hook(told, "--agent", "gemini", env={"HYDRAD_RUN": run})
    for digit, at in ("1", time.time() - 60), ("2", time.time()):
        first = {"sessionId": digit, "projectHash": "h", "kind": "subagent"}
        rows = (row | {"timestamp": to_text(at)} for id in "ab" for row in step(id, 9000))
        put(chats / f"s/{digit * 36}.jsonl", lines(first, *rows))
        assert daemon.session(digit)["run"] == run
    assert daemon.client.run_charge(run)["counters"]["steps"] == 2


def test_a_damaged_first_line_loses_no_figure(tmp_path):
    file = shutil.copy(CAPTURE / "climb.jsonl", tmp_path / "session-1-b8c8b680.jsonl")
    file.write_bytes(b"\0" * 20 + file.read_bytes()[20:])
    assert AGENT.layout.owner(str(file), head(file)) == Identity("session-1-b8c8b680")
