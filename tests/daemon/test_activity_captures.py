"""Every moment of the activity captures, from each mix of rows, hooks and process file."""

import json
import time

import pytest

from hydrad.system.times import to_text
from tests.rig.activity import StandIn, becomes
from tests.rig.home import FIXTURES, eventually, unbroken_chains
from tests.rig.transcripts import append

ACTIVITY = {
    **dict.fromkeys(("working", "retrying", "background"), "working"),
    **dict.fromkeys(("finished", "interrupted"), "ready"),
    **dict.fromkeys(("permission", "question"), "waiting"),
    "failed": "failed",
    "rate_limited": "limited",
}
# The table in docs/reference/activity.md: what is said where the witnesses at hand hide the truth.
NEAREST = {
    "rows": {
        "permission": "working",
        "Esc before the first byte": "working",
        "turn ended, shell still running": "ready",
        "turn ended, command still running": "ready",
    },
    "hooks": {
        "Esc before the first byte": "working",
        "turn ended, command still running": "ready",
        "codex: allowed; silent tool running": "waiting",
    },
}
CASES = [
    (name, witnesses)
    for name in ("turns", "limits", "background", "codex")
    for witnesses in ("rows", "hooks", "process", "hooks and process")
    if name != "codex" or "process" not in witnesses
]


def rows_in(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


class Playback:
    def __init__(self, home, name):
        self._home, self._folder, self._played = home, FIXTURES / "activity" / name, {}
        self._agent, self._dot = (
            ("codex", ".codex") if name == "codex" else ("claude-code", ".claude")
        )

    def play(self, moment, with_hooks):
        """Hooks carry no time. They follow the last tool call, and precede the other rows."""
        files = {moment["file"]: moment["lines"], **moment["other_files"]}
        new = [(file, row) for file, count in files.items() for row in self._new(file, count)]
        calls = [n for n, (_, row) in enumerate(new, 1) if _calls_a_tool(row)]
        self._write(new[: max(calls, default=0)])
        for payload in self._new("hooks.jsonl", moment["hook_lines"] * with_hooks):
            path = payload["transcript_path"].replace("/home/user", str(self._home.path))
            self._home.hook(payload | {"transcript_path": path}, "--agent", self._agent)
        self._write(new[max(calls, default=0) :])

    def _new(self, file, count):
        played, self._played[file] = self._played.get(file, 0), count
        return rows_in(self._folder / file)[played:count] if count else []

    def _write(self, rows):
        for file, row in rows:
            append(self._home.path / self._dot / file, row | {"timestamp": to_text(time.time())})


def _calls_a_tool(row):
    message, payload = row.get("message", {}), row.get("payload", {})
    return message.get("stop_reason") == "tool_use" or payload.get("type") == "function_call"


@pytest.mark.parametrize(("name", "witnesses"), CASES)
def test_each_moment_gives_the_true_state_or_the_documented_nearest(daemon, name, witnesses):
    session = rows_in(FIXTURES / "activity" / name / "hooks.jsonl")[0]["session_id"]
    client = StandIn(daemon, session, "idle") if "process" in witnesses else None
    playback, nearest = Playback(daemon, name), NEAREST.get(witnesses, {})
    for moment in rows_in(FIXTURES / "activity" / name / "activity.jsonl"):
        playback.play(moment, "hooks" in witnesses)
        state, note = moment["state"], moment["note"]
        if client and state in ("dead", "exited"):
            client.kill() if state == "dead" else client.exit()
            ends = eventually(
                lambda: [e for e in daemon.events("ended") if e["session"] == session]
            )
            assert [end["reason"] for end in ends] == ["died" if state == "dead" else "exit"]
        elif client:
            client.says(moment["process_file"][0]["status"])
        if state == "idle" or (name, note, moment["lines"]) == ("turns", "long stream", 28):
            assert daemon.session(session) is None  # no level yet, and it needs nobody
        elif (name, witnesses, moment["lines"]) == ("codex", "rows", 15):
            assert daemon.session(session) is None
        elif state in ACTIVITY:
            said = nearest.get(f"{name}: {note}") or nearest.get(note) or nearest.get(state)
            record = becomes(daemon, session, said or ACTIVITY[state])
            assert (record["resets_at"] is not None) == (state == "rate_limited")
    unbroken_chains(daemon.events())


def test_the_status_line_tells_of_quota(daemon):
    [payload] = rows_in(FIXTURES / "activity/limits/statusline.jsonl")
    resets_at = int(time.time()) + 600
    payload["rate_limits"]["five_hour"]["resets_at"] = resets_at
    payload["rate_limits"]["seven_day"]["resets_at"] = resets_at - 1200
    daemon.hook(payload | {"transcript_path": str(daemon.projects / "p/s.jsonl")}, "statusline")
    window = {"agent": "claude-code", "window": "five_hour", "used_pct": 23.5, "runs_out_at": None}
    [quota] = daemon.client.status()["quota"]
    assert quota.pop("seen_at") <= to_text(time.time())
    assert quota == window | {"account": f"{daemon.path}/.claude", "resets_at": to_text(resets_at)}
    assert "claude-code five_hour 24%, resets in 10m" in daemon.run("hydrad", "status").stdout
    daemon.stop()
    daemon.serve()
    assert len(daemon.client.status()["quota"]) == 1
