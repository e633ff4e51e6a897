"""What 20 standing budgets cost an agent, far from their limits and beside a million charges."""

import json
import statistics
from contextlib import closing

from tests.bench import reports
from tests.bench.hooks import STEPS, step
from tests.bench.measure import cpu_seconds, in_turns, scratch_home, timed, took
from tests.bench.reading import MB, beside_ccusage
from tests.rig.clients import Sandbox
from tests.rig.home import put

ROUNDS = 3
FAR = {"max_cost": 10**6, "max_tokens": 10**13}
# All of them cover the session that is measured.
BUDGETS = [
    {"name": f"{per}-{number}", "per": per, **FAR, **({"agent": "claude-code"} if number else {})}
    for per in ("day", "week", "month", "session")
    for number in range(5)
]


def with_budgets(home):
    """Give a home the budgets, and a year of charges."""
    reports.start_history(home)
    reports.multiply_history(home)
    (home.projects / "p/s.jsonl").unlink()
    put(home.settings, {"budgets": BUDGETS})


def far_from_a_limit(transcripts):
    with scratch_home() as held, scratch_home() as plain:
        with_budgets(held)
        beside = f"{len(BUDGETS)} budgets and {reports.RESPONSES:,} charges"
        yield from beside_ccusage(held, transcripts, beside, MB, 0)
        shown = timed(held, "hydrad", "budgets", "--json")[1].splitlines()
        assert len(shown) == len(BUDGETS)
        assert all(json.loads(line)["counters"]["cost"] > 0 for line in shown)
        [seconds] = in_turns(11, lambda: timed(held, "hydrad", "budgets")[0])
        yield "`hydrad budgets`", took(seconds), ""
        plain.serve()
        yield from _steps(held, plain)


def _steps(held, plain):
    """The real Claude Code, with a model and a tool that answer at once: the worst case."""
    with (
        closing(Sandbox(held, "claude-code")) as installed,
        closing(Sandbox(plain, "claude-code")) as bare,
    ):
        done = installed.run("hydrad", "install", "--no-service", "--agent", "claude-code")
        assert done.returncode == 0, done.stderr
        capped = "hydrad", "run", "--max-calls", 1000, "--"
        contestants = (bare,), (bare, *capped), (installed,)
        rounds = [[_step_and_cpu(*each) for each in contestants] for _ in range(ROUNDS)]
        (alone, _), *governed = (
            map(statistics.median, zip(*results, strict=True))
            for results in zip(*rounds, strict=True)
        )
        yield "A step of Claude Code with no hydrad", took(alone), ""
        for name, (seconds, cpu) in zip(("`--max-calls`", "those budgets"), governed, strict=True):
            yield f"Added to it by {name}", f"{took(seconds - alone)}; daemon's CPU {took(cpu)}", ""
        assert all(x["state"] == "ok" for x in held.client.status()["budgets"])


def _step_and_cpu(sandbox, *prefix):
    """The seconds of a step, and the daemon's processor time for one."""
    daemon = sandbox.home.daemon.pid
    before = cpu_seconds(daemon)
    seconds = step(sandbox, *prefix)
    return seconds, (cpu_seconds(daemon) - before) / STEPS
