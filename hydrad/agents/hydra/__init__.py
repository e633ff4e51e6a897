"""Hydra: an orchestrator whose model types its own level into state.json."""

from hydrad.agents.hydra.state import StateFile, StateReader
from hydrad.agents.interface.agent import Agent

AGENT = Agent(
    "hydra",
    "Hydra",
    home_variable="HYDRA_HOME",
    home_default=".hydra",
    layout=StateFile(),
    reader=StateReader,
)
