"""The forecast's `calls_left` and `seconds_left`."""

import pytest

from hydrad.sessions.observations import Input
from tests.rig.forecast import Agent


def test_what_the_client_drops_lengthens_the_wait() -> None:
    there_and_back = (20_000 + 500 * n + (0, 3000, 4000)[n % 3] for n in range(100))
    left = Agent().calls(*there_and_back)["calls_left"]
    assert left == pytest.approx((159_000 - 70_000) / 500, rel=0.4)


def test_a_context_that_keeps_falling_still_has_a_wait() -> None:
    forecast = Agent().calls(49_000, *range(50_000, 40_000, -1))
    assert forecast["calls_left"]


def test_the_wait_is_unknown_until_there_is_growth() -> None:
    forecast = Agent().calls(30_000)
    assert (forecast["calls_left"], forecast["seconds_left"]) == (None, None)


def test_the_wait_is_over_at_80_percent() -> None:
    forecast = Agent().calls(150_000, 159_000)
    assert (forecast["calls_left"], forecast["seconds_left"]) == (0, 0)


@pytest.mark.parametrize(("idle", "prompted"), [(90, True), (36_000, True), (900, False)])
def test_idle_time_does_not_distort_seconds_left(idle: int, prompted: bool) -> None:
    agent = Agent()
    agent.calls(50_000, 52_000, 54_000)
    agent.clock += idle
    agent.see(Input(agent.now, 20, prompt=prompted))
    forecast = agent.calls(56_000)
    assert forecast["seconds_left"] == 10 * (forecast["calls_left"] or -1)
