"""Set-ups from public reports, each with the real client's figures."""

import json
import re
import time

import pytest

from hydrad.protocol import display
from hydrad.system.times import to_text
from tests.rig.home import FIXTURES, eventually, links, put
from tests.rig.replay import pick
from tests.rig.transcripts import append, call

CASES = FIXTURES / "cases"


def stamped_now(line):
    """Or its session would be long idle."""
    return re.sub(rb"20\d\d-\d\d-\d\dT\d\d:[\d:.]+Z", to_text(time.time()).encode(), line)


def play(home, case):
    """Take a case's steps, and return the sessions' records after each."""
    written, records = {}, []
    for step in map(json.loads, (CASES / case / "steps.jsonl").read_text().splitlines()):
        if name := step.get("append"):
            lines = (CASES / case / "home" / name).read_bytes().splitlines(keepends=True)
            start = written.get(name, 0)
            written[name] = start + step["lines"]
            append(home.path / name, *map(stamped_now, lines[start : written[name]]))
        if home.daemon is None:
            home.serve()
        if "run" in step:
            payload = json.loads(json.dumps(step["stdin"]).replace("$HOME", str(home.path)))
            home.hook(payload, *step["run"].split()[1:], env=step["env"])
        home.session("absent")  # which makes the daemon look for new files
        eventually(lambda: not home.client.status()["health"]["catching_up"])
        records.append({s["session"]: s for s in home.client.status()["sessions"]})
    return records


@pytest.mark.parametrize(
    ("case", "levels", "modes"),
    [
        ("wrapped-model-id", {f"s{n}": 83 for n in range(5)}, ["emergency"] * 5),
        ("large-first-call", {"s": 48}, None),
        ("status-line-placeholder", {"s": 82}, ["emergency"]),
        ("one-turn-model", {"s": 41}, ["normal"]),
        ("all-clear-on-resume", {"s": 83}, ["emergency"]),
        ("subagent-before-status-line", {"s": 30, "s/a1": 81}, None),
        ("codex-revert", {"00000000-0000-7000-8000-000000000001": 15}, ["emergency", "normal"]),
        ("cowork-audit-log", {"s": 60}, ["compact"]),
    ],
)
def test_a_live_case_ends_at_the_clients_level(home, case, levels, modes):
    assert {name: record["pct"] for name, record in play(home, case)[-1].items()} == levels
    assert modes in (None, [to for _, to in links(home.events())])


@pytest.mark.parametrize(
    ("case", "levels"),
    [
        ("asked-not-answered", [81, 43, 43, 17]),
        ("fallback-iteration", [30, 50]),
        ("codex-out-of-room", [100, 100]),
    ],
)
def test_a_replayed_case_ends_at_the_clients_level(home, case, levels):
    files = sorted((CASES / case).iterdir())
    ends = [home.run("hydrad", "replay", "--json", file).stdout.splitlines()[-1] for file in files]
    assert [json.loads(end)["pct"] for end in ends] == levels


def test_the_mode_rises_before_an_early_compaction(home):
    record = play(home, "early-compaction-threshold")[-1]["s"]
    assert pick(record, "pct", "band", "compacts_at") == (40, "normal", 392_000)
    assert record["mode"] in ("warning", "critical")
    nearly = record | {"activity": "working", "forecast": record["forecast"] | {"calls_left": 2}}
    assert display.outlook(nearly).endswith(", compacts in 2 calls")


def test_a_compressed_rollout_is_refused_by_name(home):
    done = home.run("hydrad", "replay", put(home.path / "r.jsonl.zst", b"\x28\xb5\x2f\xfd\0\n"))
    assert (done.returncode, "r.jsonl.zst is compressed" in done.stderr) == (1, True)


def test_doctor_notes_a_projects_own_status_line(home):
    (home.path / ".claude").mkdir()
    home.run("hydrad", "install")
    put(home.path / "app/.claude/settings.json", {"statusLine": {"command": "date"}})
    assert "hides hydrad's" in home.run("hydrad", "doctor", cwd=home.path / "app").stdout


def test_local_settings_at_the_root_of_the_repository_count(daemon):
    put(daemon.path / "app/.git/HEAD", "")
    put(daemon.path / "app/.claude/settings.local.json", {"autoCompactWindow": 150_000})
    put(daemon.path / "tree/.git", f"gitdir: {daemon.path}/app/.git/worktrees/tree\n")
    for name, folder in ("s", "app/sub"), ("t", "tree"):
        row = call(1000, "claude-opus-4-8", cwd=f"{daemon.path}/{folder}")
        append(daemon.projects / f"p/{name}.jsonl", row)
        assert daemon.session(name)["window"] == 150_000
