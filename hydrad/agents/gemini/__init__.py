"""Gemini CLI."""

from hydrad.agents.gemini.chat import ChatReader
from hydrad.agents.gemini.hooks import Hooks
from hydrad.agents.gemini.install import ExtensionInstaller
from hydrad.agents.gemini.launch import FLOOR, HOME_VARIABLE, PreloadLauncher
from hydrad.agents.gemini.layout import Chats
from hydrad.agents.gemini.login import GeminiLogin
from hydrad.agents.gemini.window import Compression
from hydrad.agents.interface.agent import Agent
from hydrad.agents.interface.support import Support
from hydrad.sessions.forecast import Forecaster

AGENT = Agent(
    "gemini",
    "Gemini CLI",
    home_variable=HOME_VARIABLE,
    home_default="",
    home_inside=".gemini",
    layout=Chats(),
    reader=ChatReader,
    forecaster=Forecaster(bytes_per_token=3.7),
    dialect=Hooks(),
    login=GeminiLogin(),
    launcher=PreloadLauncher(),
    installer=ExtensionInstaller,
    windows=Compression(),
    support=Support(
        FLOOR.version,
        hides="The calls that pick a model or compress; API errors when headless; "
        "a usage limit while its dialog is open",
    ),
)
