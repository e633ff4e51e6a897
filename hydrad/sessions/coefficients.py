"""What scripts/fit_forecast.py fits for each agent. See docs/contributing/forecast.md."""

from msgspec import Struct


class Coefficients(Struct, frozen=True, gc=False):
    """The defaults lie between the fitted agents', and serve one that has no fit of its own."""

    steepness: float = 1.85
    growth_power: float = 0.65
    pending_power: float = 0.25
    scales: tuple[float, float, float, float] = (3.8, 4.0, 2.5, 3.6)  # by stage
    usual_growth: float = 1500.0  # tokens a call, assumed until a session shows its own
