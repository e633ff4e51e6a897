"""One batch of real runs that ends in every outcome, read back in the morning."""

import itertools
import json
import shlex
import time
from typing import get_args

from hydrad.protocol.records import OutcomeName
from tests.rig.api import Step
from tests.rig.clients import bash, claude
from tests.rig.home import eventually
from tests.rig.power import cut_power

HANGS = [Step([bash("sleep 600")])]
UNPERMITTED = "--model", "claude-sonnet-4-6", "--permission-mode", "default"


def test_every_outcome_is_read_back_with_no_daemon(home, real_claude):
    def run(name, steps, *flags, command=None, **options):
        real_claude.api.script(**{name: steps})
        command = command or claude(f"RUN:{name}")
        return real_claude.run("hydrad", "run", "--name", name, *flags, *command, **options)

    def morning(*arguments):
        return home.run("hydrad", "runs", *arguments).stdout

    run("done", [Step([bash()], 50_000), Step(used=60_000)])
    run("denied", [Step([bash()])], command=["claude", "-p", "RUN:denied", *UNPERMITTED])
    run("failed", itertools.repeat(Step(status=400)))
    limited = real_claude.profile.limit(int(time.time()) + 3600)
    run("limited", itertools.repeat(limited), env=real_claude.profile.on_a_plan)
    run("context", [Step([bash()], 150_000)] * 2, "--stop-at", "70%")
    run("deadline", HANGS, "--timeout", 1)
    run("spent", [Step([bash()], 100_000)] * 9, "--max-cost", "$0.05")
    run("stalled", HANGS, "--max-stall", 3)
    run("looping", [Step([bash("false")])] * 9, "--max-repeats", 4)
    run("ungoverned", [], "--max-calls", 1, command=claude("RUN:none", "--bare"))

    real_claude.api.script(interrupted=HANGS)
    flags = "--name", "interrupted", "--max-calls", 500
    cut_off = real_claude.spawn("hydrad", "run", *flags, *claude("RUN:interrupted"))
    eventually(lambda: real_claude.api.prompts("interrupted"), timeout=60)
    cut_power(cut_off.pid)
    cut_off.communicate(timeout=30)

    real_claude.api.script(stopped=[Step([bash(f"sleep 0.2 # {n}")]) for n in range(999)])
    flags = "--name", "stopped", "--max-calls", 500
    stopped = real_claude.spawn("hydrad", "run", *flags, *claude("RUN:stopped"))
    eventually(lambda: real_claude.api.prompts("stopped"), timeout=60)
    assert "/1,000 calls" in home.run("hydrad", "extend", "stopped", "--max-calls", 500).stderr
    home.run("hydrad", "stop", "stopped")
    stopped.communicate(timeout=30)

    real_claude.api.script(waiting=[Step([bash()])])
    flags = "--name", "waiting", "--max-stall", 8
    with real_claude.terminal("hydrad", "run", *flags, "claude", *UNPERMITTED, "RUN:waiting") as t:
        t.shows("exit 123")

    assert home.run("hydrad", "status").returncode == 1
    runs = {x["name"]: x for x in map(json.loads, morning("--since", "12h", "--json").splitlines())}
    assert {name: run["outcome"] for name, run in runs.items()} == {
        name: name for name in get_args(OutcomeName)
    }
    done, total = runs["done"], sum(run["counters"]["cost"] for run in runs.values())
    assert (done["peak_pct"], done["program"], stopped.returncode) == (30, "claude", 121)
    assert morning().splitlines()[-1].split() == ["13", "runs", f"${total:.2f}"]
    resume = f"cd {shlex.quote(done['cwd'])} && claude --resume {done['sessions'][0]}"
    assert resume in morning("done")
    assert "the context reached 75%" in morning("context")
