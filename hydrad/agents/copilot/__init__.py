"""GitHub Copilot CLI."""

from hydrad.agents.copilot.events import EventReader
from hydrad.agents.copilot.hooks import Hooks
from hydrad.agents.copilot.install import HookFileInstaller
from hydrad.agents.copilot.interrupt import TurnInterrupter
from hydrad.agents.copilot.launch import PluginLauncher
from hydrad.agents.copilot.layout import HOME_VARIABLE, SessionState
from hydrad.agents.copilot.login import CopilotLogin
from hydrad.agents.copilot.window import BackgroundCompaction
from hydrad.agents.interface.agent import Agent
from hydrad.agents.interface.support import Support
from hydrad.sessions.forecast import Forecaster

AGENT = Agent(
    "copilot",
    "Copilot CLI",
    home_variable=HOME_VARIABLE,
    home_default=".copilot",
    layout=SessionState(),
    reader=EventReader,
    # The overhead is the call's own output, which its count includes.
    forecaster=Forecaster(bytes_per_token=3.5, overhead=150.0),
    support=Support(
        "1.0.102",
        hides="The calls that a rewind drops; premium requests",
    ),
    dialect=Hooks(),
    login=CopilotLogin(),
    launcher=PluginLauncher(),
    interrupter=TurnInterrupter(),
    installer=HookFileInstaller,
    windows=BackgroundCompaction(),
)
