"""Codex."""

from hydrad.agents.codex.hooks import Hooks
from hydrad.agents.codex.install import HooksFileInstaller
from hydrad.agents.codex.interrupt import TurnInterrupter
from hydrad.agents.codex.launch import ConfigLauncher
from hydrad.agents.codex.layout import Rollouts
from hydrad.agents.codex.login import CodexLogin
from hydrad.agents.codex.rollout import RolloutReader
from hydrad.agents.codex.service import SharedServer
from hydrad.agents.codex.window import CompactLimit
from hydrad.agents.interface.agent import Agent
from hydrad.agents.interface.support import Support
from hydrad.sessions.coefficients import Coefficients
from hydrad.sessions.forecast import Forecaster

# Written by scripts/fit_forecast.py.
_FITTED = Coefficients(
    steepness=1.796,
    growth_power=0.759,
    pending_power=0.255,
    scales=(1.951, 1.53, 1.205, 1.522),
    usual_growth=1860.0,
)

AGENT = Agent(
    "codex",
    "Codex",
    home_variable="CODEX_HOME",
    home_default=".codex",
    layout=Rollouts(),
    reader=RolloutReader,
    # The overhead is the call's own output, which its count includes.
    forecaster=Forecaster(bytes_per_token=3.7, coefficients=_FITTED, overhead=150.0),
    support=Support("0.177.4", hides="What a web search found; some tools fire no hook"),
    dialect=Hooks(),
    login=CodexLogin(),
    launcher=ConfigLauncher(),
    service=SharedServer(),
    interrupter=TurnInterrupter(),
    installer=HooksFileInstaller,
    windows=CompactLimit(),
)
