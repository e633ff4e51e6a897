"""The forecast's risk, and the mode that it raises."""

from itertools import cycle

import pytest

from hydrad.agents import AGENTS
from hydrad.context.mode import Mode
from hydrad.protocol.hooks import Identity
from hydrad.protocol.records import Forecast
from hydrad.sessions.forecast import Forecaster
from hydrad.sessions.observations import Call, Compaction, Level, Observation
from tests.rig.forecast import Agent


def test_a_large_result_warns_before_the_call_that_carries_it() -> None:
    agent = Agent()
    assert agent.calls(100_000, 101_000)["risk"] < 0.05
    forecast = agent.result(65_000)
    assert (forecast["risk"] > 0.99, forecast["calls_left"]) == (True, 1)
    assert (agent.session.mode, agent.session.reason) == (Mode.CRITICAL, "forecast")


def test_codex_web_searches_warn_before_the_count_that_includes_them() -> None:
    agent = Agent(name="codex")
    agent.calls(120_000, 121_000)
    search = {"type": "response_item", "payload": {"type": "web_search_call"}}
    for _ in range(10):
        assert 3000 < agent.adds(search) < 5000
    assert agent.session.mode is Mode.CRITICAL


@pytest.mark.parametrize("pcts", [[10], [60], [10, 33], [20, 55], [10, 50], [8, 9, 10, 45]])
def test_one_jump_is_no_alarm(pcts: list[int]) -> None:
    agent, used = Agent(), 0
    for pct in pcts:
        if used:
            assert agent.result(pct * 2000 - used)["risk"] < 0.2
        used = pct * 2000
        assert agent.calls(used)["risk"] < 0.2
        assert agent.session.mode is agent.session.band


def test_two_unlike_jumps_are_no_alarm() -> None:
    agent = Agent()
    agent.calls(20_000, 42_000, 96_000)
    assert agent.session.sustained_risk > 0.8
    assert agent.session.mode is Mode.NORMAL


@pytest.mark.parametrize("kind", [Call, Level])
@pytest.mark.parametrize("climb", [(60_000, 84_000, 110_000), (60_000, 86_000, 106_000)])
def test_a_steady_climb_is_critical_under_combined(
    kind: type[Call | Level], climb: tuple[int, ...]
) -> None:
    agent = Agent()
    for used in climb:
        agent.see(kind(agent.now, used))
    assert agent.session.mode is Mode.CRITICAL


def test_one_small_step_does_not_end_the_alarm_of_a_steady_climb() -> None:
    agent = Agent()
    agent.calls(60_000, 84_000, 110_000, 110_500)
    assert agent.session.mode is Mode.CRITICAL


@pytest.mark.parametrize("steps", [(4000, 16_000), (500, 500, 30_000), (25_000, 10_000)])
def test_an_uneven_climb_is_warned_of_before_the_line(steps: tuple[int, ...]) -> None:
    agent, used = Agent(), 20_000
    for step in cycle(steps):
        agent.calls(used)
        agent.result(step)
        if (used := used + step) >= 159_000:
            break
    assert agent.session.mode is Mode.CRITICAL


@pytest.mark.parametrize("window", [200_000, 400_000, 1_000_000])
@pytest.mark.parametrize("pct_a_call", [2, 5, 10])
@pytest.mark.parametrize("with_results", [False, True])
def test_keeps_up_with_a_steady_climb(window: int, pct_a_call: int, with_results: bool) -> None:
    agent, step = Agent(window, "forecast"), window * pct_a_call // 100
    climb = range(window * 14 // 100, window * 795 // 1000, step)
    for done, used in enumerate(climb):
        forecast, left = agent.calls(used), len(climb) - done
        if with_results:
            forecast = agent.result(step)
        if done >= 4:
            assert forecast["calls_left"] == pytest.approx(left, abs=1, rel=0.1)
            assert forecast["seconds_left"] == 10 * (forecast["calls_left"] or 0)
            assert forecast["risk"] > 0.5 if left <= 2 else left == 3 or forecast["risk"] < 0.5


@pytest.mark.parametrize("window", [400_000, 1_000_000])
def test_in_a_large_window_only_the_tokens_left_count(window: int) -> None:
    def near_the_line(window: int, short: int) -> Forecast:
        return Agent(window).calls(*(window * 795 // 1000 - short - n for n in (2300, 800, 0)))

    for short in 500, 5000, 50_000:
        large, small = near_the_line(window, short), near_the_line(200_000, short)
        assert large["risk"] == pytest.approx(small["risk"])
        assert large["calls_left"] == small["calls_left"]
    far = near_the_line(window, window // 10)
    assert far["risk"] < 0.01
    assert far["calls_left"] == pytest.approx(window / 10 / 1150, rel=0.2)


def test_the_forecast_aims_at_the_line_that_it_is_given() -> None:
    forecaster = Forecaster(3.0)
    for used in 86_000, 88_000, 89_500:
        forecaster.call(Call("", used))
    assert forecaster.forecast(159_000)["risk"] < 0.05
    assert forecaster.forecast(90_000)["risk"] > 0.8
    assert forecaster.forecast(89_500)["calls_left"] == 0


def test_each_agent_is_forecast_with_its_own_coefficients() -> None:
    for name, client in AGENTS.items():
        forecaster = client.new_session(Identity(name)).forecaster
        assert forecaster == client.forecaster
        assert forecaster is None or forecaster is not client.forecaster


@pytest.mark.parametrize(
    "fall", [Compaction("", 100_000), Call("", 100_000), Level("", 100_000)], ids=repr
)
def test_growth_before_a_restart_never_keeps_the_mode_raised(fall: Observation) -> None:
    agent = Agent()
    agent.calls(30_000, 60_000, 90_000, 120_000, 150_000)
    assert agent.session.mode is Mode.CRITICAL
    agent.see(fall)
    assert (agent.session.mode, agent.forecast["calls_left"]) == (Mode.COMPACT, None)
    assert agent.calls(101_000)["risk"] < 0.05
