"""`Client.run`. tests/real/test_recipes.py shows it with real agents."""

import json

import pytest

from hydrad.client.runs import parse_limits
from tests.rig.fakes import fake_client
from tests.rig.home import eventually


def test_limits_take_the_forms_of_the_flags():
    typed = {"timeout": "30m", "max_cost": "$5", "max_tokens": "20M", "max_steps": 3}
    parsed = {"timeout": 1800, "max_cost": 5, "max_tokens": 20_000_000, "max_steps": 3}
    assert parse_limits(typed) == parsed


@pytest.mark.parametrize(
    "typed", [{"max_cots": 5}, {"timeout": "soon"}, {"max_steps": -1}, {"max_cost": True}]
)
def test_a_bad_limit_is_named(typed):
    with pytest.raises((TypeError, ValueError), match=next(iter(typed))):
        parse_limits(typed)


def python(home, source):
    imports = "import asyncio, json, os, subprocess\nfrom hydrad.client import *\n"
    return home.run("python", "-W", "error", "-c", imports + source, env={"TMPDIR": str(home.path)})


BLOCKING = """
with Client().run(name="port", max_cost=5) as run:
    Client().run_charge(run.id, cost=1)
    {body}
print(json.dumps(run.record))
"""
ASYNC = """
async def main():
    async with asyncio.timeout(None) as timeout, AsyncClient().run(name="port", max_cost=5) as run:
        await AsyncClient().run_charge(run.id, cost=1)
        {body}
    print(json.dumps(run.record))
asyncio.run(main())
"""


@pytest.mark.parametrize(
    ("program", "body", "outcome"),
    [
        (BLOCKING, "pass", "done"),
        (BLOCKING, "1 / 0", "failed"),
        (ASYNC, "pass", "done"),
        (ASYNC, "timeout.reschedule(0); await asyncio.sleep(60)", "failed"),
    ],
    ids=["blocking", "raising", "async", "cancelled"],
)
def test_leaving_the_block_ends_the_run_and_leaves_nothing(home, program, body, outcome):
    done = python(home, program.format(body=body))
    [ended] = home.events("run_ended")
    assert (ended["name"], ended["outcome"], ended["counters"]["cost"]) == ("port", outcome, 1)
    if outcome == "done":
        assert (json.loads(done.stdout)["outcome"], done.stderr) == ("done", "")
    else:
        assert done.returncode == 1
    assert not list(home.path.glob("hydrad-*"))
    eventually(lambda: not home.processes())


def test_a_run_inside_the_block_is_its_child_and_has_each_hook_once(home):
    fake_client(home.path / "bin/claude", '#!/bin/sh\necho "$CLAUDE_CODE_PLUGIN_DIRS"')
    inner = 'subprocess.run(["hydrad", "run", "bin/claude"], env={**os.environ, **run.env})'
    plugins, record = python(home, BLOCKING.format(body=inner)).stdout.splitlines()
    assert [x.rpartition("/")[2] for x in plugins.split(":")] == ["quota", "claude-code"]
    assert home.events("run_ended")[0]["parent"] == json.loads(record)["run"]


def test_the_run_ends_though_its_daemon_was_killed(daemon):
    kill = "os.kill(Client().status()['health']['pid'], 9)"
    record = json.loads(python(daemon, BLOCKING.format(body=kill)).stdout)
    assert (record["outcome"], record["counters"]["cost"]) == ("done", 1)


@pytest.mark.parametrize(("status", "outcome"), [(0, "done"), (2, "failed")])
def test_a_program_may_exit_inside_the_block(home, status, outcome):
    done = python(home, BLOCKING.format(body=f"raise SystemExit({status})"))
    assert (done.returncode, home.events("run_ended")[0]["outcome"]) == (status, outcome)
