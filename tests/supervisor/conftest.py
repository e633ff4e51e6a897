import json
import subprocess

import pytest

from tests.rig.fakes import fake_client
from tests.rig.home import eventually

# Stands in for Claude Code. `claude -p SCRIPT` runs a shell script that has these functions.
CLAUDE = """#!/bin/sh
[ "$1" = --version ] && { printf '%s (Claude Code)' "${VERSION-2.1.358}"; exit; }
passes() {
  told='{"session_id":"'${SESSION-s}'","hook_event_name":"'$1'","tool_use_id":"t","tool_calls":[{}]}'
  [ -z "$(echo "$told" | hydrad-hook --agent claude-code --via run)" ]
}
begin_tool() { passes PreToolUse && echo x >> marks; }
end_step() { passes PostToolBatch; }
step() { begin_tool && end_step; }
pause() { touch paused; until [ -e go ]; do sleep 0.02; done; }
eval "$2"
"""


class StandIn:
    """One `hydrad run` of the stand-in."""

    def __init__(self, home):
        self._home, self._folder = home, home.path
        fake_client(home.path / "bin/claude", CLAUDE)
        home.env["PATH"] = f"{home.path}/bin:{home.env['PATH']}"

    def start(self, script, *flags, hydrad=("hydrad",), **options):
        argv = *hydrad, "run", *flags, "--report", "report", "claude", "-p", script
        self.front = self._home.spawn(*argv, stderr=subprocess.PIPE, text=True, **options)

    def start_and_pause(self, script, *flags, **options):
        self.start(script, *flags, **options)
        eventually((self._folder / "paused").exists, timeout=30)

    def resume(self):
        (self._folder / "go").touch()

    def finish(self):
        """The exit status, and how many tools ran."""
        self.resume()
        self.said = self.front.communicate(timeout=60)[1]
        marks = self._folder / "marks"
        return self.front.returncode, len(marks.read_text().split()) if marks.exists() else 0

    @property
    def report(self):
        return json.loads((self._folder / "report").read_text())


@pytest.fixture
def agent(home):
    return StandIn(home)
