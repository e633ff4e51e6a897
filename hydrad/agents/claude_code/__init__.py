"""Claude Code."""

from hydrad.agents.claude_code.hooks import Hooks
from hydrad.agents.claude_code.install import SettingsInstaller
from hydrad.agents.claude_code.launch import PluginLauncher
from hydrad.agents.claude_code.layout import Projects
from hydrad.agents.claude_code.login import ClaudeLogin
from hydrad.agents.claude_code.processes import SessionFiles
from hydrad.agents.claude_code.service import BackgroundService
from hydrad.agents.claude_code.transcript import TranscriptReader
from hydrad.agents.claude_code.window import AutoCompactRules
from hydrad.agents.interface.agent import Agent
from hydrad.agents.interface.support import Support
from hydrad.sessions.coefficients import Coefficients
from hydrad.sessions.forecast import Forecaster

# Written by scripts/fit_forecast.py.
_FITTED = Coefficients(
    steepness=1.899,
    growth_power=0.621,
    pending_power=0.226,
    scales=(5.379, 6.098, 3.54, 5.28),
    usual_growth=1280.0,
)

AGENT = Agent(
    "claude-code",
    "Claude Code",
    home_variable="CLAUDE_CONFIG_DIR",
    home_default=".claude",
    layout=Projects(),
    reader=TranscriptReader,
    forecaster=Forecaster(bytes_per_token=3.0, coefficients=_FITTED),
    support=Support("2.1.358", hides="The tokens of compactions and other side calls"),
    dialect=Hooks(),
    login=ClaudeLogin(),
    launcher=PluginLauncher(),
    service=BackgroundService(),
    installer=SettingsInstaller,
    windows=AutoCompactRules(),
    process_files=SessionFiles(),
    totals_at_list_price="claude-",
)
