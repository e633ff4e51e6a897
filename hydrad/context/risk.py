"""Hydra's risk: the chance that a drifting random walk reaches 80% within the horizon."""

import math
from collections.abc import Sequence
from operator import mul, sub
from typing import Literal

from hydrad.context.mode import EMERGENCY_PCT

RiskModel = Literal["first-passage", "forecast", "combined"]

MAX_PCT_HISTORY = 12
RISK_HORIZON = 3.0
RESTART_FALL = 10

_SQRT_2 = math.sqrt(2)
_SQRT_PI = math.sqrt(math.pi)


def append_pct_history(hist: Sequence[int], pct: int, max_len: int = MAX_PCT_HISTORY) -> list[int]:
    """A new list that ends in `pct`, unless that is unknown (0) or a repeat."""
    if pct <= 0 or (hist and hist[-1] == pct):
        return list(hist)
    return [*hist, pct][-max_len:] if max_len > 0 else [*hist, pct]


def since_last_fall(hist: Sequence[int]) -> list[int]:
    """The model assumes a climb, so what came before a real fall says nothing."""
    falls = (i for i in range(len(hist) - 1, 0, -1) if hist[i - 1] - hist[i] >= RESTART_FALL)
    return list(hist[next(falls, 0) :])


def first_passage_prob(dist: float, mu: float, sigma: float, horizon: float) -> float:
    """The chance that a walk of drift `mu` and deviation `sigma` climbs `dist` by `horizon`."""
    if dist <= 0:
        return 1.0
    if not horizon > 0:
        return 0.0
    drift, spread = mu * horizon, sigma * math.sqrt(horizon) * _SQRT_2
    if spread > 0:
        short, mirror = (dist - drift) / spread, (dist + drift) / spread
        if mirror < 25:
            reflected = math.exp(min(2 * (mu / sigma) * (dist / sigma), 625)) * math.erfc(mirror)
        else:
            # exp(2μd/σ²) overflows here, but equals exp(mirror² - short²).
            reflected = math.exp(-short * short) * _scaled_erfc(mirror)
        chance = (math.erfc(short) + reflected) / 2
        if not math.isnan(chance):
            return min(chance, 1.0)
    return 1.0 if drift >= dist else 0.0


def risk_from_history(hist: Sequence[int]) -> tuple[float, float]:
    """`(burn_rate_pct, risk)` of a history of percentages."""
    if len(hist) < 2:
        return 0.0, 0.0
    return _walk(hist[-1], list(map(sub, hist[1:], hist)))


def risk_without_largest_step(hist: Sequence[int]) -> float:
    """One jump is not a trend: this is the risk had the largest increment not happened."""
    if len(hist) < 3:
        return 0.0
    steps = list(map(sub, hist[1:], hist))
    steps.remove(max(steps))
    return _walk(hist[-1], steps)[1]


def _walk(level: int, steps: list[int]) -> tuple[float, float]:
    mu, sigma = sum(steps) / len(steps), _sample_deviation(steps)
    return mu, first_passage_prob(EMERGENCY_PCT - level, mu, sigma, RISK_HORIZON)


def _sample_deviation(steps: list[int]) -> float:
    """Return the standard deviation with the divisor n - 1, or 0 for a single step.

    This runs for every model call, and `statistics.stdev` is many times slower.
    """
    count, total = len(steps), sum(steps)
    if count < 2:
        return 0.0
    scatter = max(count * sum(map(mul, steps, steps)) - total * total, 0)
    return math.sqrt(scatter / (count * (count - 1)))


def _scaled_erfc(x: float) -> float:
    """exp(x²)·erfc(x) by its asymptotic series: good to 1e-12 from 25 up."""
    t = 1 / (2 * x * x)
    return (1 - t * (1 - 3 * t * (1 - 5 * t * (1 - 7 * t)))) / (x * _SQRT_PI)
