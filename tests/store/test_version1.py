"""What release 0.1.0 left on a machine goes on working: its state, its hooks and its programs."""

import base64
import json
import subprocess

import pytest

from tests.rig.home import BIN, FIXTURES, eventually, put, unbroken_chains
from tests.rig.transcripts import append, call, tool_result, tool_use

OPEN_RUN = FIXTURES / "state-v1-open-run"
TRANSCRIPT = ".claude/projects/p/s.jsonl"
RUN = json.loads((OPEN_RUN / "events.jsonl").read_text().splitlines()[0])["run"]


@pytest.fixture
def upgraded(home):
    """Killed in the third tool call of a run that may make five."""
    old, new = (f"{folder}/{TRANSCRIPT}".encode() for folder in ("/home/user", home.path))
    for file in OPEN_RUN.iterdir():
        data = file.read_bytes().replace(base64.b64encode(old), base64.b64encode(new))
        is_transcript = file.name == "transcript.jsonl"
        place = home.path / TRANSCRIPT if is_transcript else home.state / file.name
        put(place, data.replace(old, new))
    installed = (FIXTURES / "settings-v1.json").read_text()
    put(home.claude_settings, installed.replace("/opt/hydrad/bin", str(BIN)))
    put(home.settings, "idle_timeout: 36500d")
    return home


def fire(home, event, **fields):
    """As the client would, through the hook that is in its settings."""
    [[hook]] = [g["hooks"] for g in json.loads(home.claude_settings.read_text())["hooks"][event]]
    told = {"session_id": "s", "transcript_path": f"{home.path}/{TRANSCRIPT}", **fields}
    payload, env = json.dumps(told | {"hook_event_name": event}), {"HYDRAD_RUN": RUN}
    return home.run(hook["command"], *hook["args"], input=payload, env=env, check=True).stdout


def mistype(home, *keys):
    checkpoint = place = json.loads((home.state / "state.json").read_text())
    for key in keys[:-1]:
        place = place[key]
    place[keys[-1]] = "many"
    put(home.state / "state.json", checkpoint)


@pytest.mark.parametrize("kills", [0, 1])
def test_an_open_runs_limit_still_holds_exactly(upgraded, kills):
    upgraded.serve()
    for _ in range(kills):
        upgraded.kill()
        upgraded.serve()
    path, answers = upgraded.path / TRANSCRIPT, []
    for step in 4, 5, 6:
        append(path, tool_result("ok"))
        returned = [{"tool_use_id": f"t{step - 1}", "tool_response": "ok"}]
        assert fire(upgraded, "PostToolBatch", tool_calls=returned) == ""
        append(path, call(30_000 + step * 1000, content=tool_use(f"t{step}")))
        answers.append(fire(upgraded, "PreToolUse", tool_use_id=f"t{step}"))
    assert ['"deny"' in answer for answer in answers] == [False, False, True]
    counters = upgraded.client.run_end(RUN)["counters"]
    assert (counters["capability_calls"], counters["value_bytes"]) == (5, 10)
    events = upgraded.events()
    types = [e["type"] for e in events if e["type"] != "activity"]
    assert types == ["run_started", "mode", "budget", "limit_exceeded", "run_ended"]
    assert (unbroken_chains(events), upgraded.health()["problems"]) == ({"s": "normal"}, [])
    assert not list(upgraded.state.glob("journal.*"))


def test_its_status_line_command_works(upgraded):
    upgraded.serve()
    command = json.loads(upgraded.claude_settings.read_text())["statusLine"]["command"]
    told = {"session_id": "s", "transcript_path": f"{upgraded.path}/{TRANSCRIPT}"}
    assert upgraded.session("s")
    assert upgraded.run("sh", "-c", command, input=json.dumps(told)).stdout.startswith("17% normal")


@pytest.mark.parametrize(
    "keys",
    [
        ("sessions", "s", "session", "used"),
        ("sessions", "s", "session", "window"),
        ("sessions", "s", "active_at"),
        ("models", 0, "used"),
        ("models",),
        ("seq",),
    ],
    ids=str,
)
def test_a_mistyped_field_costs_only_its_entry(upgraded, keys):
    journal = next(upgraded.state.glob("journal.*"))
    notes = [line for line in journal.read_text().splitlines(True) if '"table":"runs"' in line]
    journal.write_text("".join(notes))
    mistype(upgraded, *keys)
    upgraded.serve()
    assert upgraded.client.run_charge(RUN)["counters"]["capability_calls"] == 3
    assert upgraded.session("s")["used"] == 33_000
    assert upgraded.health()["problem_codes"] == ["entry_lost"]
    assert unbroken_chains(upgraded.events()) == {"s": "normal"}


def test_a_run_that_cannot_be_read_is_reported_and_ends(upgraded):
    next(upgraded.state.glob("journal.*")).unlink()
    mistype(upgraded, "runs", RUN, "counters", "capability_calls")
    upgraded.serve()
    [ended] = eventually(lambda: upgraded.events("run_ended"))
    assert (ended["stopped"], RUN in upgraded.health()["problems"][0]) == ("unstored", True)
    assert upgraded.session("s")


@pytest.mark.parametrize("page", ["rules", "budgets"])
def test_its_library_examples_run_unchanged(home, page):
    done = home.run("python", FIXTURES / f"programs-v1/{page}.txt")
    assert (done.returncode, done.stderr) == (0, "")


def test_its_subscriber_runs_unchanged(daemon):
    program = FIXTURES / "programs-v1/protocol.txt"
    subscriber = daemon.spawn("python", "-u", program, stdout=subprocess.PIPE, text=True)
    eventually(lambda: daemon.health()["subscribers"])
    append(daemon.projects / "p/s.jsonl", call(152_000))
    assert subscriber.stdout.readline() == "s is at 76\n"
