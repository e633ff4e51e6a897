"""The real Codex under the installed service: a standing budget, and a night over two reboots.

Only for the virtual machine of vm.sh, which runs one class at each boot. The first boot ends in a
power cut, and the second in an orderly reboot. Each leaves the night's task `long` under way.
"""

import json
import os
import pickle
import shutil
import subprocess
import threading
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from tests.rig import night, standing
from tests.rig.api import Api, Step
from tests.rig.profiles import PROFILES
from tests.systemd.guest import (
    HOME,
    LOGGED_IN,
    RUNTIME,
    SETTINGS,
    USER,
    daemon_pid,
    eventually,
    logged,
    run,
    status,
    systemctl,
    write,
)

CODEX = PROFILES["codex"]
ADDRESS = "127.0.0.1", 28080
ENV = LOGGED_IN | {"MOCK_API_KEY": "dummy"}
PROJECT = HOME / "project"
LEDGER = Path("/opt/ledger")
BUDGET = {"name": "monthly", "per": "month", "agent": "codex", "max_tokens": standing.CAP}
STEPS = {"long": 3, "short": 1}
NIGHT_STEP = 30_000  # tokens, which tell the night's responses from the others in the ledger


@pytest.fixture(scope="module")
def api():
    """The mock, whose ledger outlasts a reboot."""
    eventually((RUNTIME / "bus").exists)
    api = Api(CODEX)
    api.server_address = ADDRESS
    api.server_bind()
    api.server_activate()
    if LEDGER.exists():
        api.ledger += pickle.loads(LEDGER.read_bytes())
    threading.Thread(target=api.serve_forever, daemon=True).start()
    yield api
    with LEDGER.open("wb") as file:
        sent = (answer for answer in api.ledger if not answer.step.held_until)
        pickle.dump([x._replace(step=replace(x.step, then=None)) for x in sent], file)
        file.flush()
        os.fsync(file.fileno())


def give_to_user(folder):
    for path in folder, *folder.rglob("*"):
        shutil.chown(path, USER.pw_uid, USER.pw_gid)


def answer(task, conversation, held_at=None):
    """Work on a task, but never send the step `held_at`."""
    number, step = night.next_step(CODEX, STEPS[task], conversation)
    held_until = threading.Event() if number == held_at else None
    return replace(step, used=NIGHT_STEP, held_until=held_until)


def wait_until_held(api):
    eventually(lambda: any(answer.step.held_until for answer in api.ledger))


def served_at_night(api):
    return sum(sum(answer.usage) for answer in api.ledger if answer.step.used == NIGHT_STEP)


def start_night(command):
    """Start it in a unit of the user's, so that it runs until the machine goes down."""
    variables = [f"--setenv={name}={ENV[name]}" for name in ("PATH", "MOCK_API_KEY")]
    run(
        "systemd-run",
        "--user",
        "--same-dir",
        *variables,
        "sh",
        "-c",
        f"exec {command}",
        cwd=PROJECT,
    )


def runs_named(name):
    return [event for event in logged("run_ended") if event["name"] == name]


def outcomes_of(name):
    return [event["outcome"] for event in runs_named(name)]


def standing_budget():
    [budget] = status()["budgets"]
    return budget


class TestFirstBoot:
    def test_a_standing_budget_stops_a_bare_client_and_holds_over_a_crash(self, api):
        def work():
            subprocess.run(CODEX.command(), **as_user, stdin=subprocess.DEVNULL, timeout=600)
            return (HOME / "marks").read_text().split()

        as_user = {"user": USER.pw_uid, "group": USER.pw_gid, "env": ENV, "cwd": HOME}
        CODEX.configure(HOME, "http://{}:{}".format(*ADDRESS))
        give_to_user(HOME / ".codex")
        write(SETTINGS, json.dumps({"budgets": [BUDGET]}))
        run("hydrad", "install")
        api.script(main=standing.endless(CODEX))
        marks = work()
        assert len(api.prompts("main")) == standing.STEPS_TO_SPEND
        assert standing_budget()["state"] == "spent"

        systemctl("kill", "--signal=KILL", "hydrad.service")
        assert work() == marks
        assert len(api.prompts("main")) == standing.STEPS_TO_SPEND

        run("hydrad", "extend", "--budget", "monthly", "--max-tokens", "1M")
        api.script(main=[Step([CODEX.shell()]), Step()])
        assert len(work()) == len(marks) + 1
        assert not status()["health"]["on_demand"]

    def test_one_task_of_a_night_is_done_just_before_the_power_cut(self, api):
        night.write_night(PROJECT, {task: f"RUN:{task}" for task in STEPS}, CODEX)
        give_to_user(PROJECT)
        run("sh", "-c", night.COMMIT_ALL, cwd=PROJECT)
        os.sync()

        def short(conversation):
            step = answer("short", conversation)
            return step if step.tools else replace(step, then=partial(wait_until_held, api))

        api.script(long=partial(answer, "long", held_at=1), short=short)
        start_night(night.START)
        assert eventually(lambda: runs_named("short"))[0]["outcome"] == "done"


class TestAfterAPowerCut:
    def test_the_service_ends_the_runs_that_were_cut_off(self, api):
        daemon_pid()
        eventually(lambda: runs_named("night"))
        assert [outcomes_of(name) for name in ("short", "long", "night")] == [
            ["done"],
            ["interrupted"],
            ["interrupted"],
        ]
        assert runs_named("night")[0]["counters"]["tokens"] == served_at_night(api)

    def test_the_work_of_the_task_that_is_done_was_on_the_disk(self):
        assert night.marks_of(PROJECT, "short") == [0]
        assert (night.folder_of(PROJECT, "short") / "answer").read_text() == "finished\n"

    def test_the_night_goes_on_until_the_reboot(self, api):
        api.script(long=partial(answer, "long", held_at=2))
        start_night(night.CARRY_ON)
        wait_until_held(api)
        assert (night.marks_of(PROJECT, "long"), api.prompts("short")) == ([0, 1], [])


class TestAfterAReboot:
    def test_the_night_finishes_with_nothing_done_or_charged_twice(self, api):
        api.script(long=partial(answer, "long"))
        start_night(night.CARRY_ON)
        eventually(lambda: len(runs_named("night")) == 3)
        assert (night.marks_of(PROJECT, "long"), api.prompts("short")) == ([0, 1, 2], [])
        assert (night.folder_of(PROJECT, "long") / "answer").read_text() == "finished\n"
        for name in "long", "night":
            first, second, last = runs_named(name)
            assert (second["resumes"], last["resumes"]) == (first["run"], second["run"])
            assert last["outcome"] == "done"
        assert len(runs_named("long")[-1]["sessions"]) == 1
        assert runs_named("night")[-1]["counters"]["tokens"] == served_at_night(api)
        assert "nothing to resume" in run("sh", "-c", night.CARRY_ON, env=ENV, cwd=PROJECT)

    def test_the_standing_budget_has_kept_its_sum_and_its_extension(self, api):
        budget = standing_budget()
        assert budget["counters"]["tokens"] == sum(api.served("step").values())
        assert budget["limits"]["max_tokens"] == standing.CAP + 1_000_000
        assert not status()["health"]["on_demand"]
