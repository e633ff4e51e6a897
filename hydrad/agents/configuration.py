"""The user's settings and registry, and the folders that they have us watch."""

from contextlib import suppress
from pathlib import Path

from hydrad.agents import AGENTS, EXTERNAL, user_registry
from hydrad.agents.interface.agent import Agent
from hydrad.agents.interface.reading import Document
from hydrad.config import paths
from hydrad.config.settings import Settings, load_settings
from hydrad.errors import ConfigError
from hydrad.prices.book import PriceBook
from hydrad.windows import Windows
from hydrad.windows.resolve import own_models


def files() -> list[Path]:
    """Return the files after whose change `read` and `roots` must be called again."""
    clients = (path for x in AGENTS.values() for path in x.layout.settings_files(x.home))
    return [paths.settings_file(), user_registry(), *clients]


def read_settings(path: Path | None = None) -> Settings:
    with_roots = (name for name, agent in AGENTS.items() if not isinstance(agent.layout, Document))
    return load_settings(path or paths.settings_file(), tuple(with_roots), EXTERNAL)


def read(forced_window: int | None = None) -> tuple[Settings, Windows]:
    settings = read_settings()
    return settings, Windows(
        user_registry(), settings.default_window, forced_window, settings.models
    )


def read_copy(path: Path) -> tuple[Settings, Windows]:
    """Read a copy of the settings. A mistake in the registry then only leaves that file out."""
    settings = read_settings(path)
    with suppress(ConfigError):
        return settings, Windows(user_registry(), settings.default_window, None, settings.models)
    return settings, Windows(None, settings.default_window, None, settings.models)


def read_prices(settings: Settings) -> PriceBook:
    """Return the prices of `read`, without the time that it takes over the models' windows."""
    return PriceBook(own_models(settings.models, user_registry()))


def roots(settings: Settings) -> dict[str, Agent]:
    """Each folder that is watched, and the agent that writes there."""
    added = {root: AGENTS[name] for name, folders in settings.roots.items() for root in folders}
    moved = {str(root): x for x in AGENTS.values() for root in x.layout.more_roots(x.home)}
    return moved | {str(agent.root): agent for agent in AGENTS.values()} | added
