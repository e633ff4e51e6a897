"""A standing budget holds each real client, with nothing done but `hydrad install`."""

import time
from contextlib import closing

import pytest

from tests.rig.api import Step
from tests.rig.clients import Sandbox
from tests.rig.profiles import PROFILES
from tests.rig.standing import (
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


@pytest.fixture(params=PROFILES)
def client(request, home):
    with closing(Sandbox(home, request.param)) as sandbox:
        install(sandbox)
        yield sandbox


def said(done):
    return done.stdout + done.stderr


def test_a_headless_turn_ends_at_the_cap_and_the_session_goes_on_once_extended(home, client):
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


@pytest.fixture(params=STOPPED_BY_HOOKS)
def person(request, home):
    with closing(Sandbox(home, request.param)) as sandbox, Person.at(sandbox) as person:
        yield person


@pytest.mark.long
def test_a_person_is_warned_once_then_stopped_and_can_still_compact(person):
    profile, api, terminal = person.profile, person.api, person.terminal
    person.prompt("first", *endless(profile, 1), Step(text="First done.", used=STEP))
    person.is_told("First done.")
    person.prompt("second", Step(text="Second done.", used=1000))
    person.is_told("Second done.", "is nearly spent")
    assert terminal.screen().count("is nearly spent") == 1

    person.prompt("main", *endless(profile))
    person.is_told("is spent")
    assert len(api.prompts("main")) == 1
    assert not any("nearly spent" in conversation for _, conversation in api.requests)

    terminal.press("-l", "RUN:refused")
    terminal.shows("RUN:refused")
    time.sleep(1)
    terminal.press("Enter")
    time.sleep(3)
    person.is_told("is spent", "RUN:refused")
    terminal.press("C-u")
    terminal.enter(profile.compact, until=lambda: api.served("summary")["output"])
    time.sleep(2)
    person.is_told()
    assert "RUN:refused" not in person.goes_on()
    assert api.prompts("refused") == []
