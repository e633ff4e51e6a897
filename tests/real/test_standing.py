"""A standing budget holds each real client, with nothing done but `hydrad install`."""

from contextlib import closing

import pytest

from tests.rig.api import Step
from tests.rig.clients import Sandbox
from tests.rig.profiles import PROFILES
from tests.rig.standing import EXTEND, STEPS_TO_SPEND, endless, extend, install, main_session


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
