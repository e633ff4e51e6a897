"""Files of older clients are named as what they are, and their spend is read."""

import json
import re
import time

import pytest

from hydrad.agents import AGENTS
from hydrad.system.times import to_text
from tests.rig.home import FIXTURES, eventually, put
from tests.rig.replay import charges_in, last_record
from tests.rig.transcripts import call, lines

SESSION = "00000000-0000-4000-8000-000000000001"
DOCUMENT = FIXTURES / "cases/gemini-one-document.json"
DOCUMENT_AT_HOME = ".gemini/tmp/p/chats/session-2026-04-25T08-00-00000000.json"
OLD_FILES = pytest.mark.parametrize(
    ("case", "place", "name", "tokens"),
    [
        (DOCUMENT, DOCUMENT_AT_HOME, "an older Gemini CLI", 9040),
        (
            FIXTURES / "cases/copilot-1.0.78/events.jsonl",
            f".copilot/session-state/{SESSION}/events.jsonl",
            "Copilot CLI 1.0.78",
            20_040,
        ),
    ],
    ids=["gemini", "copilot"],
)


def written_now(case):
    """Return a file's text with the present time in it, as the daemon lists no idle session."""
    return re.sub(r"\d{4}-\d\d-\d\dT\d\d:\d\d", to_text(time.time() - 60)[:16], case.read_text())


@OLD_FILES
def test_replay_health_and_doctor_name_the_release(daemon, case, place, name, tokens):
    path = put(daemon.path / place, written_now(case))
    assert eventually(lambda: daemon.session(SESSION))["spend"]["tokens"] == tokens
    assert last_record(path)["spend"]["tokens"] == tokens
    health = daemon.health()
    assert (health["problem_codes"], health["skipped_lines"]) == (["old_client"], 0)
    replayed, doctor = daemon.run("hydrad", "replay", path), daemon.run("hydrad", "doctor")
    for told in replayed.stderr, health["problems"][0], doctor.stdout:
        assert name in told
        assert "damaged" not in told
        assert "upgrade hydrad" not in told


def test_a_document_is_followed_as_it_is_replaced_and_then_converted_to_lines(daemon):
    chat = json.loads(written_now(DOCUMENT))
    path = put(daemon.path / DOCUMENT_AT_HOME, json.dumps(chat, indent=2))
    eventually(lambda: daemon.session(SESSION))
    later = {"id": "m3", "timestamp": to_text(time.time()), "tokens": {"input": 10_000}}
    chat["messages"].append(chat["messages"][-1] | later)
    put(path, json.dumps(chat, indent=2))
    assert daemon.session(SESSION)["spend"]["tokens"] == 19_040

    messages = chat.pop("messages")
    converted = put(path.with_suffix(".jsonl"), lines(chat, *messages))
    eventually(lambda: daemon.session(SESSION)["path"] == str(converted))
    assert daemon.session(SESSION)["spend"]["tokens"] == 19_040
    assert daemon.health()["problems"] == []
    assert charges_in(AGENTS["gemini"], path) == charges_in(AGENTS["gemini"], converted)


def test_a_document_on_one_line_is_read_too(tmp_path):
    path = put(tmp_path / "chat", json.loads(DOCUMENT.read_text()))
    assert last_record(path)["spend"]["tokens"] == 9040


@pytest.mark.parametrize("usage", [{"prompt_tokens": 5}, {"input_tokens": {"text": 5}}])
@pytest.mark.parametrize("readable", [0, 1])
def test_a_newer_release_that_cannot_be_followed_is_named_too(daemon, usage, readable):
    rows = [call(50_000) | {"version": "9.1.0"} for _ in range(readable + 3)]
    for row in rows[readable:]:
        row["message"]["usage"] = usage
    path = put(daemon.projects / "p/s.jsonl", lines(*rows))
    problems = eventually(lambda: daemon.health()["problems"])
    replayed, doctor = daemon.run("hydrad", "replay", path), daemon.run("hydrad", "doctor")
    for told in replayed.stderr, problems[0], doctor.stdout:
        assert "Claude Code 9.1.0" in told
        assert "damaged" not in told
        assert "upgrade hydrad" not in told
