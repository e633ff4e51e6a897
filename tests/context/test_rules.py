import dataclasses
import itertools
import math
import statistics
from concurrent.futures import ThreadPoolExecutor

import mpmath
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from hydrad.context import (
    Mode,
    Registry,
    append_pct_history,
    effective_mode,
    first_passage_prob,
    mode_for,
    percentage,
    risk_from_history,
)


def test_modes_are_ordered_and_lower_case_as_text():
    names = ["normal", "compact", "caution", "warning", "critical", "emergency"]
    assert [f"{mode}" for mode in sorted(Mode)] == names
    assert Mode("Warning") is Mode.WARNING
    with pytest.raises(ValueError, match="use one of normal"):
        Mode.parse("panic")


@pytest.mark.parametrize(("start", "mode"), [(50, 1), (65, 2), (70, 3), (75, 4), (80, 5)])
def test_each_band_starts_at_its_level(start, mode):
    assert (mode_for(start - 1), mode_for(start)) == (Mode(mode - 1), Mode(mode))


@pytest.mark.parametrize(
    ("used", "window", "pct"),
    [(60_999, 200_000, 30), (61_000, 200_000, 31), (1, 200, 1), (9, 5, 100), (5, 0, 0), (0, 5, 0)],
)
def test_percentage_rounds_half_up(used, window, pct):
    assert percentage(used, window) == pct


@pytest.mark.parametrize(
    ("pct", "risk", "mode"),
    [(10, 0.49, "normal"), (10, 0.5, "warning"), (10, 0.8, "critical"), (80, 0.9, "emergency")],
)
def test_risk_sets_a_floor(pct, risk, mode):
    assert effective_mode(pct, risk) is Mode(mode)


def test_history_skips_unknowns_and_repeats_and_keeps_twelve():
    history = list(range(1, 13))
    assert append_pct_history(history, 0) == append_pct_history(history, 12) == history
    assert append_pct_history(history, 13) == list(range(2, 14))
    assert append_pct_history(history, 13, max_len=2) == [12, 13]
    assert append_pct_history(history, 0) is not history
    assert history == list(range(1, 13))


@pytest.mark.parametrize(
    ("arguments", "chance"),
    [((0, 1, 1, 0), 1), ((5, 1, 1, 0), 0), ((6, 2, 0, 3), 1), ((7, 2, 0, 3), 0)],
)
def test_first_passage_edges(arguments, chance):
    assert first_passage_prob(*arguments) == chance


def exact(d, mu, sigma, horizon):
    with mpmath.workdps(60):
        d, mu, sigma, horizon = map(mpmath.mpf, (d, mu, sigma, horizon))
        spread = sigma * mpmath.sqrt(horizon)
        reflected = mpmath.exp(2 * mu * d / sigma**2) * mpmath.ncdf((-mu * horizon - d) / spread)
        return float(mpmath.ncdf((mu * horizon - d) / spread) + reflected)


@given(st.floats(1e-3, 100), st.floats(-50, 50), st.floats(1e-3, 50), st.floats(0.1, 20))
@example(55, 1.25, 0.433, 3)  # 20, 21, 22, 23, 25: exp() overflows
@example(30, 10, 0.9, 3)  # at the barrier, where a one-term tail is off
@example(30, 10, 0.98, 3)
def test_first_passage_is_within_1e_9_of_exact(d, mu, sigma, horizon):
    assert abs(first_passage_prob(d, mu, sigma, horizon) - exact(d, mu, sigma, horizon)) < 1e-9


@given(st.floats(), st.floats(), st.floats(), st.floats())
@example(1.0, -1e308, 5e-324, 1.0)
def test_first_passage_never_raises_and_is_never_nan(d, mu, sigma, horizon):
    assert 0 <= first_passage_prob(d, mu, sigma, horizon) <= 1


@given(st.lists(st.integers(1, 100), min_size=3, max_size=12))
def test_risk_uses_the_mean_and_sample_deviation_of_the_increments(history):
    steps = [after - before for before, after in itertools.pairwise(history)]
    mu, sigma = statistics.mean(steps), statistics.stdev(steps)
    burn_rate, risk = risk_from_history(history)
    assert math.isclose(burn_rate, mu)
    assert math.isclose(risk, first_passage_prob(80 - history[-1], mu, sigma, 3), abs_tol=1e-9)


def test_one_increment_has_no_deviation():
    assert risk_from_history([40, 50]) == (10, 1)
    assert risk_from_history([41, 50]) == (9, 0)


def test_fewer_than_two_points_are_no_risk():
    assert risk_from_history([]) == risk_from_history([99]) == (0, 0)


def test_a_registry_keeps_one_frozen_snapshot_a_model():
    registry = Registry({"small": 1000})
    snapshot = registry.record("small", 750, "estimate")
    assert (snapshot.pct, snapshot.mode, snapshot.source) == (75, Mode.CRITICAL, "estimate")
    assert registry.record("unlisted", 61_000, "real").window == 200_000
    assert (registry.get("small"), registry.get("unused").used) == (snapshot, 0)
    with pytest.raises(ValueError, match="used must be"):
        registry.record("refused", -1, "real")
    assert [s.model_id for s in registry.all()] == ["small", "unlisted"]
    with pytest.raises(dataclasses.FrozenInstanceError):
        snapshot.pct = 1


def test_a_registry_is_safe_across_threads():
    registry = Registry({})

    def work(n):
        registry.record(f"m{n % 500}", n, "real")
        return all(s.pct == percentage(s.used, s.window) for s in registry.all())

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(1000)))
    assert len(registry.all()) == 500
