"""Paused, failed and resumed runs in the displays."""

import json
import re
import shlex
import time

import click
import pytest

from hydrad.cli.render import run_words
from hydrad.cli.render.events import event_line
from hydrad.cli.render.runs import details, table
from hydrad.cli.top.rows import lay_out, rows_of
from hydrad.ops import metrics
from hydrad.runs.tasks import total_cost
from hydrad.system.times import Now, to_text
from tests.rig.runs import new_run


def live(id, name, cost=0, **fields):
    record = new_run(id=id, max_cost=20).record(Now(0, 1))
    record["counters"].update(cost=cost, elapsed=60)
    return record | {"name": name, "cwd": "/src/my shop", "program": "claude"} | fields


def ended(id, name, outcome, cost=0, **fields):
    return live(id, name, cost, type="run_ended", outcome=outcome, why="it ended", **fields)


def rows(runs, width=None):
    return [" ".join(line.split()) for line in click.unstyle(table(runs, width)).splitlines()[1:]]


def test_a_paused_run_shows_its_reason_and_the_time_left_everywhere():
    now = round(time.time())
    run = live(
        "r1", "port", 3, paused_until=to_text(now + 7200), paused_for="usage_limit", waited=5
    )
    assert rows([run], 80)[0].startswith("port paused: usage limit, 2h left $3.00")
    assert "Outcome    paused: usage limit, 2h left\n" in details(run, [], 80)

    [row] = rows_of({}, {(None, "r1"): run})
    assert re.fullmatch(
        r"port +paused, 2h left +\$3.00 +usage limit *", click.unstyle(lay_out([row], 78)[1])
    )
    assert not row.needs_a_person

    event = run | {"type": "run_paused", "time": to_text(now)}
    assert "  run paused: usage limit, 2h left; $3.00/$20.00" in event_line(event)

    samples = {
        (x.name, *x.labels.values()): x.value for f in metrics._runs([run], 9) for x in f.samples
    }
    assert samples["hydrad_runs_paused", "usage_limit"] == 1
    assert samples["hydrad_runs_paused", "network"] == 0
    assert samples["hydrad_run_paused_until_timestamp_seconds", "r1", "usage_limit"] == now + 7200
    assert samples["hydrad_run_waited_seconds", "r1"] == 5


def test_a_failed_run_says_why():
    run = ended("r1", "port", "failed", error="billing")
    assert rows([run])[0].startswith("port failed (no credit) ")
    assert "Outcome    failed (no credit): it ended" in details(run, [], None)


NIGHTS = [
    ended("n1", "night", "interrupted", 7),
    ended("a1", "lint", "done", 2, parent="n1"),
    ended("b1", "port", "interrupted", 5, parent="n1"),
    ended("n2", "night", "done", 10, resumes="n1"),
    ended("b2", "port", "done", 8, parent="n2", resumes="b1"),
]


def test_a_resumed_night_is_one_task_whose_cost_counts_once():
    assert rows(NIGHTS) == [
        "night done $10.00 2m 2 /src/my shop",
        "└ lint done $2.00 1m /src/my shop",
        "└ port done $8.00 2m 2 /src/my shop",
        "3 runs $10.00",
    ]
    assert "carry it on" not in details(NIGHTS[3], NIGHTS, None) + details(NIGHTS[0], NIGHTS, None)
    assert "Resumed as n2" in details(NIGHTS[0], NIGHTS, None)


def test_a_task_that_is_carried_on_outside_its_night_counts_once():
    assert total_cost([*NIGHTS[:3], ended("b2", "port", "done", 8, resumes="b1")]) == 10


def test_a_night_with_an_unfinished_task_is_carried_on_as_a_whole():
    night, task = ended("n1", "night", "done"), ended("b1", "port", "limited", parent="n1")
    assert details(night, [task], None).endswith(
        "To carry it on under its budget:\n"
        "  cd '/src/my shop' && hydrad run --name night --max-cost 20 --resume -- <your command>"
    )
    assert details(task, [], None).endswith("see `hydrad runs n1`.")


def test_a_spent_run_needs_a_higher_limit_to_go_on():
    run = ended("r1", "port", "spent", 20.1, exceeded="cost")
    assert "To carry it on with a higher --max-cost" in details(run, [], None)
    assert " --max-cost <more than 20> --resume " in details(run, [], None)


@pytest.mark.parametrize("width", [60, 80, 120])
def test_the_table_fits(width):
    run = ended("r1", "a-long-name-" * 5, "failed", 1234, error="overloaded", cwd="/deep" * 30)
    assert max(map(len, click.unstyle(table([run, *NIGHTS], width)).splitlines())) <= width


def test_the_command_that_carries_a_run_on_has_exactly_its_limits(daemon):
    def run(*flags):
        return json.loads(daemon.run("hydrad", "run", "--report", "-", *flags, "false").stdout)

    limits = "--max-cost 0.125 --max-tokens 20M --max-bytes 1GiB --timeout 1h30m1s --max-stall 15m"
    first = run(
        "--name",
        "it's $x",
        *limits.split(),
        "--max-quota",
        "five_hour=90%",
        "--stop-at",
        "70%",
        "--max-wait",
        "8h",
    )
    command = run_words.how_to_carry_on(first)
    assert command in daemon.run("hydrad", "runs", "it's $x").stdout
    words = shlex.split(command)
    again = run(*words[words.index("run") + 1 : words.index("--resume")])
    same = "name", "limits", "quota_window", "stop_at", "max_wait"
    assert [again[key] for key in same] == [first[key] for key in same]
