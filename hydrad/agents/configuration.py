"""The user's settings and registry, and the folders that they have us watch."""

from pathlib import Path

from hydrad.agents import AGENTS, user_registry
from hydrad.agents.interface import Agent
from hydrad.agents.reading import Document
from hydrad.config import paths
from hydrad.config.settings import Settings, load_settings
from hydrad.windows import Windows


def files() -> tuple[Path, Path]:
    return paths.settings_file(), user_registry()


def read_settings() -> Settings:
    with_roots = (name for name, agent in AGENTS.items() if not isinstance(agent.layout, Document))
    return load_settings(paths.settings_file(), tuple(with_roots))


def read(forced_window: int | None = None) -> tuple[Settings, Windows]:
    settings = read_settings()
    return settings, Windows(user_registry(), settings.default_window, forced_window)


def roots(settings: Settings) -> dict[str, Agent]:
    """Each folder that is watched, and the agent that writes there."""
    added = {root: AGENTS[name] for name, folders in settings.roots.items() for root in folders}
    return {str(agent.root): agent for agent in AGENTS.values()} | added
