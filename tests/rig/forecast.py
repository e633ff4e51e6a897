"""A session to feed observations and transcript rows, and read the forecast of."""

import json
from typing import Any

from hydrad.agents import AGENTS
from hydrad.agents.interface.seen import SeenIds
from hydrad.context.risk import RiskModel
from hydrad.prices.book import PriceBook
from hydrad.protocol.hooks import Identity
from hydrad.protocol.records import Forecast
from hydrad.sessions.observations import Call, Input, Observation, Setup
from hydrad.sessions.pipeline import Pipeline
from hydrad.sources.interface import parse
from hydrad.system.times import Now, to_text


class Agent:
    """One session, driven through the pipeline on a clock of its own."""

    def __init__(
        self, window: int = 200_000, risk_model: RiskModel = "combined", name: str = "claude-code"
    ) -> None:
        self.pipeline = Pipeline(
            lambda session: (window, "config"), PriceBook().price_of, risk_model
        )
        self.session, self.reader = AGENTS[name].new_session(Identity("s")), AGENTS[name].reader()
        self.clock = 1_800_000_000.0
        self.see(Setup("model"))

    @property
    def now(self) -> str:
        return to_text(self.clock)

    @property
    def forecast(self) -> Forecast:
        assert self.session.forecast
        return self.session.forecast

    def see(self, *observations: Observation) -> Forecast | None:
        self.pipeline.observe(self.session, observations, Now(self.clock, 0))
        return self.session.forecast

    def calls(self, *sizes: int, seconds: float = 10) -> Forecast:
        for used in sizes:
            self.clock += seconds
            self.see(Call(self.now, used))
        return self.forecast

    def result(self, tokens: int) -> Forecast:
        self.see(Input(self.now, round(tokens * 3.0)))
        return self.forecast

    def adds(self, row: dict[str, Any]) -> int:
        """The tokens that a transcript row adds to `next_used`."""
        before = self.forecast["next_used"]
        for _, observations in parse(self.reader, SeenIds(), [json.dumps(row).encode()], 1):
            self.see(*observations or ())
        return self.forecast["next_used"] - before
