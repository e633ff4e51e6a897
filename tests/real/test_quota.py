"""Limits on quota, with the real clients and the quota headers of the mock."""

import json
import time
from contextlib import closing

import pytest

from hydrad.system.times import to_text
from tests.rig.api import Step, providers
from tests.rig.clients import MARK, Sandbox
from tests.rig.home import eventually, put
from tests.rig.profiles import PROFILES

HEADERS = {"claude-code": providers.claude_quota, "codex": providers.chatgpt_quota}
HIDING = sorted(PROFILES.keys() - HEADERS.keys())
RESET = int(time.time()) + 7200


@pytest.fixture(params=HEADERS)
def client(home, request):
    with closing(Sandbox(home, request.param)) as sandbox:
        yield sandbox


def play(client, *levels):
    """Script a step at each level of the five-hour window, and an answer at the last."""
    steps = []
    for number, pct in enumerate(levels):
        headers = {} if pct is None else HEADERS[client.profile.agent]("five_hour", pct, RESET)
        steps.append(Step([client.profile.shell(f"{MARK} # {number}")], headers=headers))
    steps[-1].tools = []
    client.api.script(main=steps)


def subscribe(client):
    client.env |= client.profile.subscribe(client.home.path)


def calls(client):
    return sum(answer.kind == "step" for answer in client.api.ledger)


def governed(client, limit):
    report = client.home.path / "report.json"
    flags = "--max-quota", limit, "--report", report
    done = client.run("hydrad", "run", *flags, "--", *client.profile.command(), timeout=120)
    print(done.stderr)
    return done, json.loads(report.read_text())


def test_a_run_ends_at_its_quota_and_the_next_one_calls_no_model(client):
    subscribe(client)
    play(client, 42, 79, *[85] * 8)
    done, report = governed(client, "five_hour=80%")
    assert (done.returncode, report["exceeded"], report["counters"]["quota"]) == (123, "quota", 85)
    assert "the limit of 80% of the five_hour quota was reached" in done.stderr
    # Codex writes a response's quota only just before its next request.
    assert client.tools_run() == 3 <= (before := calls(client)) <= 4
    [event] = client.home.events("quota")
    assert (event["from"], event["to"], event["resets_at"]) == ("ok", "warning", to_text(RESET))

    done, report = governed(client, "80%")
    assert (done.returncode, report["exceeded"], calls(client)) == (123, "quota", before)


def test_a_run_with_an_api_key_goes_on_and_says_that_it_has_no_quota(client):
    play(client, None, None, None, None, None)
    done, report = governed(client, "80%")
    assert (done.returncode, report["has_quota"], calls(client)) == (0, False, 5)
    assert "an API key has no quota" in done.stderr


@pytest.mark.parametrize(
    ("levels", "limit", "why"),
    [
        ([None] * 9, "80%", "whose quota hydrad cannot see"),
        pytest.param([None], "80%", "whose quota hydrad cannot see", marks=pytest.mark.long),
        pytest.param([5] * 9, "seven_day=80%", "no window seven_day", marks=pytest.mark.long),
    ],
)
def test_a_subscription_whose_quota_is_hidden_is_125(client, levels, limit, why):
    subscribe(client)
    play(client, *levels)
    done, report = governed(client, limit)
    assert (done.returncode, report["outcome"], why in done.stderr) == (125, "ungoverned", True)
    assert calls(client) <= 3


@pytest.mark.long
@pytest.mark.parametrize("agent", HIDING)
def test_a_client_that_shows_no_quota_runs_only_with_an_api_key(home, agent):
    with closing(Sandbox(home, agent)) as client:
        play(client, None, None)
        done, report = governed(client, "80%")
        assert (done.returncode, report["has_quota"], calls(client)) == (0, False, 2)
        if agent not in ("opencode", "pi"):  # the others' logins need their makers' servers
            return
        subscribe(client)
        done, report = governed(client, "80%")
        assert (done.returncode, calls(client)) == (125, 2)
        assert "whose quota hydrad cannot see" in done.stderr


def test_a_standing_budget_holds_every_session_of_the_account(client):
    home = client.home
    put(home.settings, {"budgets": [{"name": "reserve", "per": "session", "max_quota": "90%"}]})
    subscribe(client)
    client.run("hydrad", "install", "--no-service", check=True)
    home.serve()
    play(client, 42, *[95] * 8)
    client.run(*client.profile.command())
    assert client.tools_run() == 2 <= (before := calls(client)) <= 3
    spent = eventually(lambda: [x for x in home.events("budget") if x["to"] == "spent"])[0]
    assert (spent["exceeded"], spent["resets_at"]) == ("quota", to_text(RESET))

    client.run(*client.profile.command())
    assert calls(client) == before

    # The same folder with a key in place of the subscription has no quota.
    keyed = {"ANTHROPIC_API_KEY": "dummy", "CODEX_API_KEY": "dummy"}
    play(client, None)
    client.run(*client.profile.command(), env=keyed)
    assert calls(client) == before + 1
