"""pi."""

from hydrad.agents.interface.agent import Agent
from hydrad.agents.interface.support import Support
from hydrad.agents.pi.entries import EntryReader
from hydrad.agents.pi.hooks import Hooks
from hydrad.agents.pi.install import ExtensionInstaller
from hydrad.agents.pi.launch import ExtensionLauncher
from hydrad.agents.pi.layout import HOME_DEFAULT, HOME_VARIABLE, SessionFiles
from hydrad.agents.pi.login import PiLogin
from hydrad.agents.pi.window import Catalogues
from hydrad.sessions.forecast import Forecaster

AGENT = Agent(
    "pi",
    "pi",
    home_variable=HOME_VARIABLE,
    home_default=HOME_DEFAULT,
    layout=SessionFiles(),
    reader=EntryReader,
    # The overhead is the call's own output, which its count includes.
    forecaster=Forecaster(bytes_per_token=3.3, overhead=150.0),
    support=Support(
        "1.12.0",
        hides="A rewind until the next prompt; outside a budgeted run, the subagents that an "
        "extension starts",
    ),
    dialect=Hooks(),
    login=PiLogin(),
    launcher=ExtensionLauncher(),
    installer=ExtensionInstaller,
    windows=Catalogues(),
)
