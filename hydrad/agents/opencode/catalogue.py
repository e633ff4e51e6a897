"""What OpenCode knows of a model: from the user's settings, and from its copy of models.dev."""

import os
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from msgspec import Struct

from hydrad.agents.interface.sizing import SettingsFiles, count_at, table_at, text_at
from hydrad.agents.settings_files import CURRENT_FILES
from hydrad.agents.shared import free_models
from hydrad.config import paths
from hydrad.protocol.bounds import Count

EXTRA_FILE, EXTRA_FOLDER = "OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR"  # variables; more settings

_FILES = "opencode.json", "opencode.jsonc"


class Limit(Struct, frozen=True, gc=False):
    context: Count = 0
    input: Count | None = None
    output: Count | None = None


class Listing(Struct, frozen=True, gc=False):
    """One model's entry. A field is None where the entry leaves it out."""

    limit: Limit | None = None
    is_free: bool | None = None


class Settings(NamedTuple):
    """One of the user's settings files."""

    models: dict[str, Listing]  # by `provider/model`
    base_urls: dict[str, str]  # by provider
    compaction: dict[str, Any]
    has_plugins: bool


def fetched_models(files: SettingsFiles) -> dict[str, Listing]:
    """Return the catalogue that OpenCode has downloaded; empty if it has never been online."""
    return files.read(str(paths.cache_dir().parent / "opencode/models.json"), _models) or {}


def user_settings(files: SettingsFiles, home: str, cwd: str | None) -> list[Settings]:
    """Return the settings, weakest first. A project's are sought up to its repository's root."""
    folders = []
    if cwd:
        top, here = files.repository(cwd) or "/", PurePosixPath(cwd)
        folders = [here, *(above for above in here.parents if above.is_relative_to(top))]
    places = [*reversed(folders), *(f"{x}/.opencode" for x in folders)]
    found = [f"{home}/{name}" for name in ("config.json", *_FILES)]
    if extra_file := os.environ.get(EXTRA_FILE):
        found.append(os.path.join(cwd or "/", extra_file))
    if extra_folder := os.environ.get(EXTRA_FOLDER):
        places.append(PurePosixPath(cwd or "/", extra_folder))
    found += [f"{x}/{name}" for x in places for name in _FILES]
    return [layer for path in found if (layer := files.read(path, _settings, comments=True))]


def is_free(provider: str, model: str, cwd: str | None) -> bool:
    """Return whether a response that OpenCode priced at 0 was really free."""
    asked, base_url = f"{provider}/{model}", ""
    listed = fetched_models(CURRENT_FILES).get(asked, Listing()).is_free
    for layer in user_settings(CURRENT_FILES, str(paths.config_home() / "opencode"), cwd):
        if (own := layer.models.get(asked)) and own.is_free is not None:
            listed = own.is_free
        base_url = layer.base_urls.get(provider) or base_url
    return free_models.is_free(provider, model, listed, base_url)


def _settings(document: dict[str, Any]) -> Settings:
    providers = table_at(document, "provider")
    base_urls = {x: text_at(table_at(providers, x, "options"), "baseURL") for x in providers}
    compaction = table_at(document, "compaction")
    return Settings(_models(providers), base_urls, compaction, bool(document.get("plugin")))


def _models(providers: dict[str, Any]) -> dict[str, Listing]:
    found = {}
    for provider in providers:
        for name, entry in table_at(providers, provider, "models").items():
            listing = Listing(_limit(table_at(entry, "limit")), free_models.lists_as_free(entry))
            found[f"{provider}/{name}"] = listing
            # OpenCode offers each mode, such as `fast`, as a model of its own.
            for mode in table_at(entry, "experimental", "modes"):
                found.setdefault(f"{provider}/{name}-{mode}", listing)
    return found


def _limit(table: dict[str, Any]) -> Limit | None:
    context = count_at(table, "context")
    return Limit(context, count_at(table, "input"), count_at(table, "output")) if context else None
