"""OpenCode."""

from hydrad.agents.interface.agent import Agent
from hydrad.agents.interface.support import Support
from hydrad.agents.opencode.events import EventReader
from hydrad.agents.opencode.hooks import Hooks
from hydrad.agents.opencode.install import PluginInstaller
from hydrad.agents.opencode.launch import PluginLauncher
from hydrad.agents.opencode.layout import EventLog
from hydrad.agents.opencode.login import OpenCodeLogin
from hydrad.agents.opencode.window import Limits
from hydrad.sessions.forecast import Forecaster

AGENT = Agent(
    "opencode",
    "OpenCode",
    home_variable="XDG_CONFIG_HOME",
    home_default=".config",
    home_inside="opencode",
    layout=EventLog(),
    reader=EventReader,
    # The overhead is the call's own output, which its count includes.
    forecaster=Forecaster(bytes_per_token=3.3, overhead=150.0),
    support=Support(
        "1.19.5",
        hides="A response's usage until its tools have ended; titles and aborted requests; "
        "which cache writes last an hour; without its plugin, a wait for a limit's reset",
    ),
    dialect=Hooks(),
    login=OpenCodeLogin(),
    launcher=PluginLauncher(),
    installer=PluginInstaller,
    windows=Limits(),
)
