"""A person at Claude Code's terminal, under a standing budget."""

import threading

import pytest

from tests.rig.api import Step
from tests.rig.profiles.profile import hooks, merge_into
from tests.rig.standing import STEP, STEPS_TO_SPEND, Person, endless, extend

pytestmark = pytest.mark.long


@pytest.fixture
def person(real_claude):
    with Person.at(real_claude) as person:
        yield person


def test_a_subagent_is_stopped_and_its_parent_with_it(person):
    profile, api, released = person.profile, person.api, threading.Event()
    api.script(helper=[Step([profile.shell()], held_until=released), *endless(profile)])
    start, wait = Step(profile.delegate("helper")), Step(text="It is under way.", used=100)
    person.prompt("main", start, wait, *endless(profile))
    person.terminal.shows("It is under way.")
    released.set()
    person.is_told("is spent")
    assert (len(api.prompts("main")), len(api.prompts("helper"))) == (2, STEPS_TO_SPEND - 1)
    extend(person.home)
    person.goes_on()


def test_the_result_of_a_background_subagent_is_kept_and_wakes_no_model(person):
    profile, api, released = person.profile, person.api, threading.Event()
    api.script(helper=[Step(text="The answer is 42.", held_until=released)])
    start = Step([profile.subagent("helper", run_in_background=True)])
    person.prompt("main", start, Step(text="It is under way."))
    person.terminal.shows("It is under way.")
    released.set()
    person.is_told("is spent")
    assert len(api.prompts("main")) == 2
    extend(person.home)
    assert "The answer is 42." in person.goes_on()


def test_a_queued_prompt_is_kept_and_costs_at_most_one_call(person):
    profile, api, released = person.profile, person.api, threading.Event()
    last = Step([profile.shell()], 3 * STEP, held_until=released)
    person.prompt("main", last)
    api.script(queued=endless(profile))
    person.terminal.enter("RUN:queued", until=lambda: "queued messages" in person.terminal.screen())
    released.set()
    person.is_told("is spent")
    extend(person.home)
    assert "RUN:queued" in person.goes_on()
    assert len(api.prompts("queued")) <= 1
    assert person.sandbox.tools_run() <= 1


def test_a_stop_hook_that_never_lets_the_turn_end_is_overruled(home, real_claude):
    again = """echo '{"decision": "block", "reason": "Go on."}'"""
    merge_into(home.claude_settings, hooks("Stop", again))
    with Person.at(real_claude) as person:
        person.prompt("main", *[Step(used=STEP)] * 8)
        person.is_told("is spent")
        assert len(person.api.prompts("main")) == STEPS_TO_SPEND
