"""Healthy work with the real Claude Code, on one core that eight busy loops share."""

import os

import pytest

from tests.rig import night
from tests.rig.api import Step
from tests.rig.clients import MARK, bash, claude, program, subagent

pytestmark = [
    pytest.mark.long,
    pytest.mark.timeout(1800),
    pytest.mark.parametrize("round", range(10)),
]

TASKS, SUBAGENTS, STEPS = 10, 20, 3


@pytest.fixture
def crowded(home):
    """Return the prefix that runs a command on the crowded core."""
    on_one_core = program("taskset"), "--cpu-list", max(os.sched_getaffinity(0))
    for _ in range(8):
        home.spawn(*on_one_core, "sh", "-c", "while :; do :; done")
    return on_one_core


def work(name):
    return [*(Step([bash(f"{MARK} # {name} {n}")], 20_000 + n) for n in range(STEPS)), Step()]


def test_every_task_of_an_overnight_batch_finishes(home, real_claude, crowded, round):
    names = [f"task{number}" for number in range(TASKS)]
    night.set_up(real_claude, {name: f"RUN:{name}" for name in names})
    real_claude.api.script(**{name: work(name) for name in names})
    done = real_claude.run(*crowded, "sh", "-ec", night.START, timeout=1700)
    ended = {event["name"]: event for event in home.events("run_ended")}
    outcomes = {name: run["outcome"] for name, run in ended.items()}
    assert outcomes == dict.fromkeys(["night", *names], "done"), done.stderr
    counters = ended["night"]["counters"]
    assert counters["tokens"] == sum(real_claude.api.served("step").values())
    assert counters["capability_calls"] == TASKS * STEPS
    print(f"{TASKS} tasks took {counters['elapsed']:.0f} s")


def test_a_run_with_many_subagents_finishes(home, real_claude, crowded, round):
    names = [f"sub{number}" for number in range(SUBAGENTS)]
    start_all = Step([subagent(name, run_in_background=False) for name in names])
    real_claude.api.script(main=[start_all, Step()], **{name: work(name) for name in names})
    run = "hydrad", "run", "--max-cost", 50, "--", *claude()
    done = real_claude.run(*crowded, *run, timeout=1700)
    [ended] = home.events("run_ended")
    assert (done.returncode, ended["outcome"]) == (0, "done"), done.stderr
    assert ended["counters"]["tokens"] == sum(real_claude.api.served("step").values())
    assert real_claude.tools_run() == SUBAGENTS * STEPS
    print(f"{SUBAGENTS} subagents took {ended['counters']['elapsed']:.0f} s")
