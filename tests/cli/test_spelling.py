"""What a flag takes works in the settings, on the socket and in the Python client too."""

import asyncio
import json

import pytest

from hydrad.budget.limits import LIMITS
from hydrad.client import AsyncClient, Client, RequestError
from hydrad.client.amounts import LimitAmounts
from hydrad.config.settings import load_settings
from tests.rig.home import put

TYPED = {"count": "2k", "size": "10MB", "duration": "31d", "dollars": "$1,500", "percent": "80%"}
MEANT = {"count": 2000, "size": 10**7, "duration": 31 * 86_400, "dollars": 1500, "percent": 80}
LIMITS_MEANT = {limit.field: MEANT[limit.kind] for limit in LIMITS}
NAMES = {
    "flag": lambda limit: limit.flag[2:],
    "keyword": lambda limit: limit.flag[2:].replace("-", "_"),
    "field": lambda limit: limit.field,
}


def typed_as(spelling):
    return {NAMES[spelling](limit): TYPED[limit.kind] for limit in LIMITS}


@pytest.mark.parametrize("spelling", NAMES)
def test_every_limit_is_taken_by_the_command_line_the_socket_and_the_client(daemon, spelling):
    typed = typed_as(spelling)
    assert daemon.client.request("run.start", limits=typed)["limits"] == LIMITS_MEANT
    assert daemon.client.run_start(name="port", **typed)["limits"] == LIMITS_MEANT

    flags = [f"--{name}={amount}" for name, amount in typed.items()]
    done = daemon.run("hydrad", "run", *flags, "--report", "-", "true")
    assert json.loads(done.stdout)["limits"] == LIMITS_MEANT

    more = {name: amount for name, amount in typed.items() if "%" not in amount}
    daemon.run("hydrad", "extend", "port", *(x for x in flags if "%" not in x), check=True)
    tripled = {field: 3 * amount for field, amount in LIMITS_MEANT.items()} | {"max_quota": 80}
    assert daemon.client.run_extend("port", **more)["limits"] == tripled


def test_a_run_in_a_with_block_takes_the_flags_names(daemon):
    source = """from hydrad.client import Client
with Client().run(max_calls="1k", max_bytes="1MB", max_depth=2, max_tokens=2e6): pass"""
    daemon.run("python", "-c", source, check=True)
    limits = daemon.events("run_ended")[0]["limits"]
    assert {field: amount for field, amount in limits.items() if amount} == {
        "max_capability_calls": 1000,
        "max_value_bytes": 10**6,
        "max_recursion_depth": 2,
        "max_tokens": 2_000_000,
    }


def test_the_settings_take_the_same(home):
    budget = "{name: a, per: session, max-cost: '$1,500', max_tokens: 2k, max-quota: 80%}"
    settings = load_settings(put(home.settings, f"idle_timeout: 31d\nbudgets: [{budget}]"), ())
    assert settings.idle_timeout == MEANT["duration"]
    assert settings.budgets[0].limits == {"max_cost": 1500, "max_tokens": 2000, "max_quota": 80}


def test_charges_and_records_take_units(daemon):
    client = Client(daemon.client.path, timeout="1m")
    client.run_start(name="loop")
    client.run_charge("loop", calls="1k", bytes="1MB", cost="$0.50", tokens="2M")
    counters = asyncio.run(AsyncClient(client.path).run_charge("loop", calls=1))["counters"]
    names = "capability_calls", "value_bytes", "cost", "tokens"
    assert [counters[name] for name in names] == [1001, 10**6, 0.5, 2_000_000]

    record = client.record("s", "mine", "24k", window="32k", spend={"input": "24k", "usd": "$1"})
    assert (record["pct"], record["spend"]["input"], record["spend"]["usd"]) == (75, 24_000, 1)
    assert [x["type"] for x in client.subscribe(timeout="10ms")] == ["status"]


@pytest.mark.parametrize(
    ("limits", "complaint"),
    [
        ({"max_calls": 1, "max_capability_calls": 9}, "given twice"),
        ({"max_calls": "lots"}, "'lots' is not a whole number"),
        ({"max_calls": 1.5}, "max_capability_calls"),
        ({"max_cals": 1}, "unknown field `max_cals`"),
    ],
)
def test_a_limit_that_is_unclear_is_refused(daemon, limits, complaint):
    with pytest.raises(RequestError, match=complaint):
        daemon.client.run_start(**limits)


@pytest.mark.parametrize("command", ["runs", "spend"])
def test_since_is_the_same_for_runs_and_spend(daemon, command):
    daemon.client.run_start(name="port")
    daemon.client.record("s", "mine", 10, spend={"usd": 1}, run="port")
    daemon.client.run_end("port")

    def found(since):
        done = daemon.run("hydrad", command, "--since", since, "--json")
        return done.returncode, len(done.stdout.splitlines())

    assert [found(x) for x in ("1w", "yesterday", "2020-01-01", "all")] == [(0, 1)] * 4
    assert (found("2999-01-01"), found("soon")) == ((0, 0), (2, 0))


def test_a_type_checker_knows_both_names_of_each_limit():
    assert set(LimitAmounts.__annotations__) == {*typed_as("keyword"), *typed_as("field")}
