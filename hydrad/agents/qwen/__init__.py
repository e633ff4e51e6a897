"""Qwen Code."""

from hydrad.agents.interface.agent import Agent
from hydrad.agents.interface.support import Support
from hydrad.agents.qwen.chat import ChatReader
from hydrad.agents.qwen.hooks import Hooks
from hydrad.agents.qwen.install import ExtensionInstaller
from hydrad.agents.qwen.launch import DefaultsLauncher
from hydrad.agents.qwen.layout import Projects
from hydrad.agents.qwen.login import QwenLogin
from hydrad.agents.qwen.service import DetachedServer
from hydrad.agents.qwen.window import AutoCompact
from hydrad.sessions.forecast import Forecaster

AGENT = Agent(
    "qwen",
    "Qwen Code",
    home_variable="QWEN_HOME",
    home_default=".qwen",
    root_variable="QWEN_RUNTIME_DIR",
    layout=Projects(),
    reader=ChatReader,
    forecaster=Forecaster(bytes_per_token=3.7),
    dialect=Hooks(),
    login=QwenLogin(),
    launcher=DefaultsLauncher(),
    service=DetachedServer(),
    installer=ExtensionInstaller,
    windows=AutoCompact(),
    support=Support(
        "0.35.1",
        hides="The calls that suggest a prompt or pick memories; "
        "cache writes; when it stops retrying",
    ),
)
