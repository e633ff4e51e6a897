"""What governing costs an agent or a script."""

import itertools
import json
import statistics
import sys
import time
import timeit
from contextlib import closing

from hydrad.budget import Budget, Limits
from hydrad.protocol import encode
from hydrad.system.times import to_text
from tests.bench.measure import against, in_turns, scratch_home, timed, took
from tests.bench.reading import MB
from tests.rig.api import Step
from tests.rig.clients import Sandbox, bash, claude
from tests.rig.transcripts import append

RUNS = 10_000
STEPS = 30


def hooks_and_charges(transcripts):
    budget = Budget.start(Limits(max_steps=None, timeout=3600))
    seconds = min(timeit.repeat(budget.charge_step, number=10**6, repeat=3))
    yield "`Budget.charge_step()`, deadline included", f"{seconds * 1e3:.0f} ns", ""
    with scratch_home() as home:
        path = transcripts.write(home.projects / "p/s.jsonl", MB)
        alone = in_turns(11, lambda: timed(home, "hydrad", "run", "--", "true")[0])[0]
        home.serve()
        run, numbers = home.client.run_start(max_capability_calls=10**6)["run"], itertools.count()

        def hook(env=None):
            told = {
                "session_id": "s",
                "transcript_path": str(path),
                "hook_event_name": "PreToolUse",
            }
            sent = json.dumps({**told, "tool_use_id": f"t{next(numbers)}"}).encode()
            return timed(home, "hydrad-hook", input=sent, env=env)[0]

        bare, free, budgeted = in_turns(
            51,
            lambda: timed(home, sys.executable, "-c", "")[0],
            hook,
            lambda: hook({"HYDRAD_RUN": run}),
        )
        assert home.client.run_charge(run)["counters"]["capability_calls"] == 51
        for name, cost in ("A hook", free), ("A hook that charges a budget, on disk", budgeted):
            yield (
                name,
                f"{took(cost)}, {cost / bare:.2f} bare starts",
                against(cost, "`python -c ''`", bare),
            )
        for name, request in {
            "record": lambda: home.client.record("loop", "m", 1000 + next(numbers)),
            "run_charge": lambda: home.client.run_charge(run, steps=1),
        }.items():
            yield f"`Client.{name}()`", f"{timeit.timeit(request, number=1000):.2f} ms", ""
        shared = in_turns(11, lambda: timed(home, "hydrad", "run", "--", "true")[0])[0]
        yield "`hydrad run -- true`", f"{took(shared)}; with no daemon {took(alone)}", ""


def many_runs(_transcripts):
    with scratch_home() as home:
        home.serve()
        seconds = timeit.timeit(lambda: home.client.run_start(timeout=3600), number=RUNS)
        yield f"{RUNS:,} runs with deadlines started, one after another", took(seconds), ""


def stored_runs(_transcripts):
    """Twenty a night, for 500 nights."""
    with scratch_home() as home:
        home.serve()
        home.client.run_end(home.client.run_start(max_cost=5)["run"])
        home.stop()
        history = home.state / "runs.jsonl"
        events = list(map(json.loads, history.read_bytes().splitlines()))
        for path in history, *home.state.glob("state.db*"):  # it is rebuilt from the history
            path.unlink()
        for number in reversed(range(RUNS)):
            at = to_text(time.time() - 60 - number // 20 * 86_400)
            append(history, *(encode(e | {"run": f"r{number}", "time": at}) for e in events))
        home.serve()

        def listing(*flags):
            return lambda: timed(home, "hydrad", "runs", *flags)[0]

        assert timed(home, "hydrad", "runs", "--since", "12h", "--json")[1].count(b'"run":"r') >= 20
        night, everything = in_turns(7, listing("--since", "12h"), listing("--json"))
        yield f"`hydrad runs --since 12h`, beside {RUNS:,} stored runs", took(night), ""
        yield "`hydrad runs --json`, all of them", took(everything), ""


def step(sandbox, *prefix):
    """The median seconds from one model call of Claude Code to its next."""
    asked_at = []

    def script():
        for number in range(STEPS):
            asked_at.append(time.perf_counter())
            yield Step([bash(f"true {number}")])

    sandbox.api.script(main=script())
    done = sandbox.run(*prefix, *claude())
    assert (done.returncode, len(asked_at)) == (0, STEPS), done.stderr
    return statistics.median(b - a for a, b in itertools.pairwise(asked_at))


def steps(_transcripts):
    """The real Claude Code, with a model and a tool that answer at once: the worst case."""
    with scratch_home() as home, closing(Sandbox(home, "claude-code")) as sandbox:
        home.serve()

        yield "A step of Claude Code with no hydrad", took(bare := step(sandbox)), ""
        for name, *flags in (
            ("`--max-calls`", "--max-calls", 1000),
            ("`--max-cost`, far from the limit", "--max-cost", 1000),
            ("`--max-cost`, near the limit", "--max-cost", 0.5),
            ("`--stop-at`", "--stop-at", "emergency"),
        ):
            yield (
                f"Added to it by {name}",
                took(step(sandbox, "hydrad", "run", *flags, "--") - bare),
                "",
            )
