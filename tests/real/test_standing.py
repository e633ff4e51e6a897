"""A standing budget holds each real client, with nothing done but `hydrad install`."""

import json
import re
from contextlib import closing

import pytest

from tests.rig.api import Step
from tests.rig.clients import Sandbox
from tests.rig.home import eventually
from tests.rig.profiles import PROFILES
from tests.rig.standing import (
    DAILY,
    EXTEND,
    STEP,
    STEPS_TO_SPEND,
    Person,
    endless,
    extend,
    install,
    main_session,
)

STOPPED_BY_HOOKS = "claude-code", "gemini", "opencode", "pi", "qwen"
# Some clients work out from the text how much a compaction would gain.
WORDS = " ".join(f"{number * 7919:x}" for number in range(4000))


@pytest.fixture(params=PROFILES)
def client(request, home):
    with closing(Sandbox(home, request.param)) as sandbox:
        yield sandbox


def said(done):
    return done.stdout + done.stderr


def test_a_headless_turn_ends_at_the_cap_and_the_session_goes_on_once_extended(home, client):
    install(client, DAILY, {"name": "reserve", "per": "session", "max_quota": "90%"})
    profile, api = client.profile, client.api
    api.script(main=endless(profile), refused=[], again=[Step(text="Going on.")])
    stopped = client.run(*profile.command())
    assert len(api.prompts("main")) == STEPS_TO_SPEND
    assert not any("hydrad:" in prompt for prompt in api.prompts("main"))
    assert (EXTEND in said(stopped)) != profile.hides_why_a_turn_ended, said(stopped)

    session, calls = main_session(home), len(api.ledger)
    refused = client.run(*profile.resume(session, "RUN:refused"))
    assert len(api.ledger) == calls
    assert EXTEND in said(refused)

    extend(home)
    resumed = client.run(*profile.resume(session, "RUN:again"))
    assert (resumed.returncode, "Going on." in resumed.stdout) == (0, True), said(resumed)
    [context] = api.prompts("again")
    assert ("RUN:main" in context, "RUN:refused" in context) == (True, False)
    assert home.health()["problems"] == []


@pytest.mark.long
def test_a_run_exits_123_at_the_cap_and_the_next_one_calls_no_model(home, client):
    install(client)
    client.api.script(main=endless(client.profile))
    report = home.path / "report.json"
    for _ in range(2):
        done = client.run("hydrad", "run", "--report", report, "--", *client.profile.command())
        assert (done.returncode, EXTEND in done.stderr) == (123, True), said(done)
        assert json.loads(report.read_text())["exceeded"] == "budget"
        assert len(client.api.prompts("main")) == STEPS_TO_SPEND


@pytest.mark.long
@pytest.mark.parametrize("client", STOPPED_BY_HOOKS, indirect=True)
def test_a_person_is_warned_once_then_stopped_and_goes_on_once_extended(home, client):
    profile, api = client.profile, client.api
    with Person.at(client) as person:
        person.prompt("first", *endless(profile, 1), Step(text="First done.", used=STEP))
        person.is_told("First done.")
        person.prompt("second", Step(text=f"{WORDS[:600]}\n\nSecond done.", used=1000))
        person.is_told("Second done.", "is nearly spent")
        assert person.terminal.screen().count("is nearly spent") == 1

        person.prompt("main", *endless(profile))
        person.is_told("is spent", EXTEND)
        assert len(api.prompts("main")) == 1
        assert not any("nearly spent" in conversation for _, conversation in api.requests)

        extend(home, 1)  # too little, but the next message differs from the last
        person.is_refused("47,001")
        person.compacts()
        extend(home)
        assert "RUN:refused" not in person.goes_on()


@pytest.mark.long
def test_a_compaction_frees_a_session_that_is_too_full(client):
    profile = client.profile
    with Person.at(client, {"name": "full", "per": "session", "stop_at": "45%"}) as person:
        person.prompt("first", Step(text=f"{WORDS}\n\nFirst done."))
        person.is_told("First done.")
        full = profile.window * 45 // 100
        person.prompt("second", Step(text=f"{WORDS[:2000]}\n\nSecond done.", used=full))
        person.is_told("Second done.")
        eventually(lambda: states(client.home) == ["spent"])
        person.compacts()
        person.goes_on()


@pytest.mark.long
def test_a_person_can_leave_a_spent_session_for_a_new_one_and_quit(client):
    with Person.at(client, {"name": "own", "per": "session", "max_tokens": 2 * STEP}) as person:
        terminal = person.terminal
        person.prompt("first", Step(text="First done.", used=3 * STEP))
        person.is_told("First done.")
        eventually(lambda: states(client.home) == ["spent"])
        terminal.enter(client.profile.clear, until=lambda: "First done." not in terminal.screen())
        terminal.press_until("x", lambda: re.search(r"\bx+\b", terminal.screen()))  # it is ready
        terminal.press("C-u")
        person.prompt("second", Step(text="Second done.", used=3 * STEP))
        person.is_told("Second done.")
        eventually(lambda: set(states(client.home)) == {"spent"})
        terminal.enter(client.profile.quit, until=lambda: "exit 0" in terminal.screen())


def states(home):
    return [budget["state"] for budget in home.client.status()["budgets"]]
