"""The forecast's `next_used`: what each kind of input adds to the next call."""

from typing import Any

import pytest

from hydrad.agents import AGENTS
from hydrad.sessions.observations import Call, Input, Level, Output
from tests.rig.forecast import Agent


def test_next_used_is_the_context_plus_what_is_pending() -> None:
    agent = Agent()
    agent.see(Call(agent.now, 50_000), Output(agent.now, 400, 900, "tool"))
    assert agent.forecast["next_used"] == 50_400
    assert agent.result(10_000)["next_used"] == pytest.approx(60_400, abs=50)


def test_a_placeholder_output_count_gives_way_to_the_size_of_the_text() -> None:
    agent = Agent()
    agent.see(Call(agent.now, 50_000), Output(agent.now, 1, 7000))
    assert agent.forecast["next_used"] == 52_000


def test_a_session_learns_its_own_bytes_per_token() -> None:
    agent = Agent()
    for used in range(20_000, 100_000, 4000):
        agent.see(Call(agent.now, used), Input(agent.now, 8000))
    assert agent.forecast["next_used"] == pytest.approx(100_000, abs=150)


@pytest.mark.parametrize(
    ("attachment", "tokens"),
    [
        ({"type": "edited_text_file", "snippet": "x" * 3000}, 1000),
        ({"type": "hook_additional_context", "content": ["x" * 3000]}, 1000),
        ({"type": "queued_command", "prompt": [{"type": "text", "text": "x" * 3000}]}, 1000),
        ({"type": "hook_success", "content": "x" * 3000}, 0),
        ({"type": "file", "content": {"type": "image", "file": {"base64": "x" * 10**6}}}, 1350),
    ],
)
def test_attachments_count_as_the_model_sees_them(attachment: dict[str, Any], tokens: int) -> None:
    agent = Agent()
    agent.calls(50_000)
    added = agent.adds({"type": "attachment", "attachment": attachment})
    assert added == pytest.approx(tokens, abs=50)


@pytest.mark.parametrize(("tool", "tokens"), [("Agent", 9000), ("Read", 10_000), ("Bash", 11_000)])
def test_a_result_is_as_dense_as_its_kind_of_text(tool: str, tokens: int) -> None:
    agent = Agent()
    message = {"usage": {"input_tokens": 50_000}, "content": [{"type": "tool_use", "name": tool}]}
    agent.calls(49_000)
    agent.adds({"type": "assistant", "message": message})
    content = [{"type": "tool_result", "content": "x" * 30_000}]
    added = agent.adds({"type": "user", "message": {"content": content}})
    assert added == pytest.approx(tokens, abs=50)


def test_an_image_costs_the_same_however_long_its_base64() -> None:
    agent = Agent()
    agent.calls(50_000)
    image = {"type": "image", "source": {"data": "x" * 10**6}}
    content = [{"type": "tool_result", "content": [image]}]
    assert 1000 < agent.adds({"type": "user", "message": {"content": content}}) < 2000


def test_codex_tool_output_stays_pending_across_the_count_that_follows_it() -> None:
    agent = Agent(name="codex")
    agent.calls(50_000)
    call = {"type": "function_call", "call_id": "1"}
    output = {"type": "function_call_output", "output": "x" * 37_000}
    count = {"type": "token_count", "info": {"last_token_usage": {"total_tokens": 50_100}}}
    for kind, payload in ("response_item", call), ("response_item", output), ("event_msg", count):
        agent.adds({"type": kind, "payload": payload})
    assert agent.forecast["next_used"] == pytest.approx(
        60_100 + AGENTS["codex"].forecaster.overhead, abs=50
    )


def test_a_status_line_ahead_of_the_transcript_changes_nothing() -> None:
    plain, ahead = Agent(), Agent()
    for used in range(50_000, 90_000, 5000):
        ahead.see(Level(ahead.now, used))
        for agent in plain, ahead:
            agent.calls(used)
            agent.result(4000)
        assert ahead.see(Level(ahead.now, used)) == plain.forecast
