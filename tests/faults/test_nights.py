"""Seeded nights of the overnight recipe on real clients, with faults at random moments.

A seed fixes the client, the tasks, the caps and the faults. Each fault is set off by one of the
night's responses, after a random delay, so a night meets the same faults on a slow machine too.
"""

import json
import math
import multiprocessing
import random
import re
import shutil
import subprocess
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, suppress
from functools import partial
from typing import NamedTuple

import psutil
import pytest

from hydrad.protocol.records import OUTAGES
from hydrad.system.locks import holds
from tests.rig import night as recipe
from tests.rig.api import providers
from tests.rig.clients import Sandbox
from tests.rig.home import Home
from tests.rig.power import cut_power

NIGHTS, SIDE_BY_SIDE = 50, 5
AT_ONCE = 3  # tasks, in the recipe
MOST_STARTS = 15
FAULTS = "limit", "outage", "disconnection", "daemon_kill"
RESPONSE_COST = 0.003  # dollars, at about the cheaper client's price
QUOTA = {"claude-code": providers.claude_quota, "codex": providers.chatgpt_quota}


class Response(NamedTuple):
    task: str
    step: int
    tokens: int
    is_written: bool  # by the client, to its transcript


class Night:
    def __init__(self, sandbox, seed, tasks):
        self.sandbox, self.home, self.api = sandbox, sandbox.home, sandbox.api
        self.random = random.Random(seed)
        self.steps = {f"task{n}": self.random.randint(1, 3) for n in range(tasks)}
        self.struck = Counter()
        self._asked = []  # the task and the step of each response that was no error
        self._timers, self._lock, self._command = [], threading.Lock(), None
        responses = sum(self.steps.values()) + tasks
        faults = [*FAULTS, "power_cut", *self.random.choices([*FAULTS, "power_cut"], k=tasks // 5)]
        self._faults = [
            (self.random.randrange(responses - 1), self.random.expovariate(3), fault)
            for fault in faults
        ]
        if self.random.random() < 0.2:  # while the daemon starts, or the worktrees are made
            self._faults.append((None, self.random.uniform(0.2, 3), "power_cut"))
        whole = responses * RESPONSE_COST
        self.first_cap = self.random.choice([60, round(self.random.uniform(0.3, 0.9) * whole, 2)])
        # The recipe's second command has no --max-wait, so a limit or an outage ends its tasks.
        self.always_waits = self.random.random() < 0.3

        sandbox.env |= sandbox.profile.subscribe(self.home.path)
        sandbox.give_up_quickly()
        recipe.set_up(sandbox, {task: f"RUN:{task}" for task in self.steps})
        self.api.script(**{task: partial(self._answer, task) for task in self.steps})

    def play(self):
        """Start the night, and carry it on until nothing is left."""
        command = recipe.START.replace("--max-cost 60", f"--max-cost {self.first_cap}")
        self._set_off(None)
        for _ in range(MOST_STARTS):
            if self._run(command) == 0:
                return
            command = recipe.CARRY_ON
            if self.always_waits:
                command = command.replace("--resume", "--max-wait 8h --resume")
        raise AssertionError("the night never finished")

    def stop_faults(self):
        for timer in self._timers:
            timer.cancel()
            timer.join()

    def said(self):
        return (self.home.path / "night.err").read_text()

    def responses(self):
        """Return the responses in the mock's ledger."""
        files = (
            *self.home.projects.rglob("*.jsonl"),
            *self.home.path.glob(".codex/sessions/**/*.jsonl"),
        )
        written = "".join(path.read_text() for path in files)
        answers = [answer for answer in self.api.ledger if answer.kind == "step"]
        return [
            Response(task, step, sum(x.usage), _is_in(written, x))
            for (task, step), x in zip(self._asked, answers, strict=True)
        ]

    def _run(self, command):
        with open(self.home.path / "night.err", "a") as said, self._lock:
            print("$", command, file=said, flush=True)
            options = {"stdout": subprocess.DEVNULL, "stderr": said}
            self._command = self.sandbox.spawn("sh", "-c", f"exec {command}", **options)
        status = self._command.wait(1200)
        with self._lock:  # until a power cut is complete
            return status

    def _answer(self, task, conversation):
        profile = self.sandbox.profile
        number, step = recipe.next_step(profile, self.steps[task], conversation)
        step.used += len(self._asked)  # which tells this response from all others in a transcript
        step.headers = QUOTA[profile.agent]("five_hour", 10, math.ceil(time.time()) + 3600)
        self._set_off(len(self._asked))
        self._asked.append((task, number))
        return step

    def _set_off(self, response):
        for after, delay, fault in self._faults:
            if after == response:
                self._timers.append(threading.Timer(delay, self._strike, [fault]))
                self._timers[-1].start()

    def _strike(self, fault):
        with self._lock, open(self.home.path / "night.err", "a") as said:
            print(f"# {fault} at {time.strftime('%T')}", file=said, flush=True)
            self.struck[fault] += 1
            seconds, profile = self.random.uniform(2, 8), self.sandbox.profile
            if fault == "limit":
                self.api.refuse(profile.limit, seconds)
            elif fault == "outage":
                self.api.refuse(profile.outage, seconds)
            elif fault == "disconnection":
                self.api.disconnect(seconds)
            elif fault == "power_cut":
                cut_power(*(process.pid for process in self.sandbox.left_running()))
            else:
                for process in self.sandbox.left_running():
                    with suppress(psutil.NoSuchProcess):
                        if holds(process.pid, self.home.state):
                            process.kill()


def _is_in(transcripts, answer):
    """Tell whether a response's tokens are written down, by its own count of cached ones."""
    field = '"(cache_read_input_tokens|cached_input_tokens)"'
    return re.search(f"{field}:{answer.usage.cache_read}\\b", transcripts) is not None


def check_work(night):
    """Each step had its effect once, and each task gave its answer."""
    project, responses = night.sandbox.project, night.responses()
    for task, steps in night.steps.items():
        marks = recipe.marks_of(project, task)
        assert list(dict.fromkeys(marks)) == list(range(steps)), (task, marks)
        for step, times in Counter(marks).items():
            unwritten = [x for x in responses if x[:2] == (task, step) and not x.is_written]
            assert times <= 1 + len(unwritten), (task, marks)
        assert "finished\n" in (recipe.folder_of(project, task) / "answer").read_text(), task


def check_runs(night):
    """The runs of each name form one chain, which ends well and has paid for each response once."""
    ended, responses = night.home.events("run_ended"), night.responses()
    assert len(ended) == len(night.home.events("run_started"))
    for name in *night.steps, "night":
        chain = [run for run in ended if run["name"] == name]
        assert [run["resumes"] for run in chain] == [None, *(run["run"] for run in chain[:-1])], (
            name
        )
        outcomes = [run["outcome"] for run in chain]
        assert outcomes[-1] == "done", (name, outcomes)
        for run in chain[:-1]:
            is_held_up = run["error"] in ("usage_limit", *OUTAGES) or name == "night"
            could_not_wait = is_held_up and run["max_wait"] is None
            endings = ("interrupted", "spent", *("limited", "failed") * could_not_wait)
            assert run["outcome"] in endings, run
        written = sum(x.tokens for x in responses if name in (x.task, "night") and x.is_written)
        assert chain[-1]["counters"]["tokens"] == written, name


def check_caps(night):
    """No cap was passed by more than one response for each running agent."""
    ended = night.home.events("run_ended")
    last = [run for run in ended if run["name"] == "night"][-1]
    written = sum(x.is_written for x in night.responses())
    response = 1.01 * last["counters"]["cost"] / written  # they differ by a few tokens
    for run in ended:
        agents = AT_ONCE if run["name"] == "night" else 1
        assert run["counters"]["cost"] <= run["limits"]["max_cost"] + agents * response, run


def play_night(home, seed, tasks):
    """Play and check one night. Return the counts of what happened in it."""
    with closing(Sandbox(home, "claude-code" if seed % 3 == 0 else "codex")) as sandbox:
        night = Night(sandbox, seed, tasks)
        try:
            night.play()
            night.stop_faults()
            served = len(night.api.ledger)
            again = sandbox.run("sh", "-c", recipe.CARRY_ON, timeout=600)
            assert (again.returncode, len(night.api.ledger)) == (0, served), again.stderr
            check_work(night)
            check_runs(night)
            check_caps(night)
            assert "Traceback" not in home.diagnostics() + night.said(), home.diagnostics()
        except BaseException as error:
            night.stop_faults()
            error.add_note(f"Seed {seed}. What was said is in {home.path}/night.err")
            raise
        responses = night.responses()
        marks = sum(len(recipe.marks_of(sandbox.project, task)) for task in night.steps)
        return night.struck + Counter(
            responses=len(responses),
            unwritten=sum(not x.is_written for x in responses),
            repeated_steps=marks - sum(night.steps.values()),
            resumes=sum(x["resumes"] is not None for x in home.events("run_ended")),
            pauses=len(home.events("run_paused")),
            caps_reached=sum(x["exceeded"] == "cost" for x in home.events("run_ended")),
        )


@pytest.mark.real
@pytest.mark.timeout(300)
def test_a_short_night(home):
    assert play_night(home, seed=1, tasks=4)["power_cut"]


def play_in_own_home(seed, cache):
    """Play a night of ten tasks. Its home is kept if it fails."""
    with closing(Home(tempfile.mkdtemp(prefix="hd"))) as home:
        home.env["XDG_CACHE_HOME"] = cache
        counts = play_night(home, seed, tasks=10)
    shutil.rmtree(home.path)
    return counts


@pytest.fixture(scope="module")
def nights(request, looked_up_prices):
    """Play the selected nights side by side, as most of a night is waiting."""
    seeds = [x.callspec.params["seed"] for x in request.session.items if "nights" in x.fixturenames]
    with ProcessPoolExecutor(SIDE_BY_SIDE, multiprocessing.get_context("fork")) as pool:
        played = {seed: pool.submit(play_in_own_home, seed, looked_up_prices) for seed in seeds}
        yield played
        pool.shutdown(cancel_futures=True)
    passed = [x.result() for x in played.values() if not (x.cancelled() or x.exception())]
    print(f"\n{len(passed)} nights passed:", json.dumps(sum(passed, Counter())))


@pytest.mark.long
@pytest.mark.real
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("seed", range(NIGHTS))
def test_a_night_of_ten_tasks(nights, seed):
    print(f"seed {seed}:", json.dumps(nights[seed].result()))
