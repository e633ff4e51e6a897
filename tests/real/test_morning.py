"""The displays, through a pause and a resume of the real Claude Code."""

import json
import re
import subprocess
import time

from tests.rig.api import Step
from tests.rig.clients import bash
from tests.rig.commands import Running
from tests.rig.terminal import Terminal

TASK = "claude -p RUN:main --allowedTools Bash"


def test_a_paused_run_is_shown_and_the_reports_command_carries_it_on(daemon, real_claude):
    plan, limit = real_claude.profile.on_a_plan, real_claude.profile.limit(int(time.time()) + 7200)
    real_claude.api.script(main=[Step([bash()], 100_000), *[limit] * 20])
    watch = Running(daemon, "hydrad", "watch", "--type", "run_paused")
    watch.says("watching")
    command = f"hydrad run --name port --max-cost 5 --max-wait 8h -- {TASK}"
    process = real_claude.spawn(*command.split(), env=plan, stderr=subprocess.DEVNULL)

    assert re.search(r"port +run paused: usage limit, 2h left; \$0\.\d\d/\$5", watch.lines(1)[0])
    assert re.search(r"port +paused: usage limit, 2h left", daemon.run("hydrad", "runs").stdout)
    with Terminal(daemon, "hydrad", "top") as terminal:
        terminal.shows("▶ port", "paused, 2h left", "usage limit", "nobody needs you")
    daemon.run("hydrad", "stop", "port", check=True)
    assert process.wait(30) == 121

    real_claude.api.script(main=[Step([bash()]), Step()])
    way_on = daemon.run("hydrad", "runs", "port").stdout.splitlines()[-1]
    done = real_claude.run("sh", "-c", way_on.replace("<your command>", TASK), env=plan)
    assert done.returncode == 0, done.stderr
    first, second = map(json.loads, daemon.run("hydrad", "runs", "--json").stdout.splitlines())
    assert (second["resumes"], second["limits"]) == (first["run"], first["limits"])
    _, row, total = (x.split() for x in daemon.run("hydrad", "runs").stdout.splitlines())
    cost = f"${second['counters']['cost']:.2f}"
    assert (row[:3], row[4], total) == (["port", "done", cost], "2", ["1", "run", cost])
    assert "carry it on" not in daemon.run("hydrad", "runs", "port").stdout
