"""What pi knows of a model: from the user's `models.json`, its updates, and its own package."""

import os
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from hydrad.agents.interface.sizing import SettingsFiles, count_at, table_at, text_at
from hydrad.agents.pi.layout import HOME_DEFAULT, HOME_VARIABLE
from hydrad.agents.settings_files import CURRENT_FILES
from hydrad.agents.shared import free_models
from hydrad.config import paths

_PACKAGED = "node_modules/@earendil-works/pi-ai/dist/providers/data"


class Listing(NamedTuple):
    """One model's entry. A field is empty or None where the entry leaves it out."""

    window: int | None = None
    is_free: bool | None = None
    base_url: str = ""

    def over(self, weaker: "Listing") -> "Listing":
        """Return this entry with its gaps filled from a weaker one."""
        is_free = weaker.is_free if self.is_free is None else self.is_free
        return Listing(self.window or weaker.window, is_free, self.base_url or weaker.base_url)


_UNLISTED = Listing()


def look_up(files: SettingsFiles, home: str, provider: str, model: str) -> Listing:
    """Return a model's entry. The user's file outranks the updates, and those the package."""
    own = files.read(f"{home}/models.json", _own_models, comments=True) or {}
    fetched = files.read(f"{home}/models-store.json", _by_provider_and_model) or {}
    folder = _packaged_folder()
    packaged = (files.read(f"{folder}/{provider}.json", _packaged) if folder else None) or {}
    found = own.get((provider, model)) or own.get((provider, ""), _UNLISTED)
    return found.over(fetched.get((provider, model), _UNLISTED)).over(
        packaged.get(model, _UNLISTED)
    )


def is_free(provider: str, model: str) -> bool:
    """Return whether a response that pi priced at 0 was really free."""
    home = str(paths.home_of(HOME_VARIABLE, HOME_DEFAULT))
    listing = look_up(CURRENT_FILES, home, provider, model)
    return free_models.is_free(provider, model, listing.is_free, listing.base_url)


@cache
def _packaged_folder() -> Path | None:
    """Return the folder of catalogues that came with the `pi` on the PATH, if there is one."""
    program = next(filter(os.path.isfile, (f"{x}/pi" for x in os.get_exec_path())), None)
    above = Path(os.path.realpath(program)).parents if program else ()
    return next((x / _PACKAGED for x in above if os.path.isdir(x / _PACKAGED)), None)


def _own_models(document: dict[str, Any]) -> dict[tuple[str, str], Listing]:
    return _by_provider_and_model(table_at(document, "providers"))


def _by_provider_and_model(providers: dict[str, Any]) -> dict[tuple[str, str], Listing]:
    """Return each model's entry, and under the model "" what its provider sets for all of them."""
    found = {}
    for provider in providers:
        table = table_at(providers, provider)
        found[provider, ""] = shared = Listing(base_url=text_at(table, "baseUrl"))
        listed = table.get("models")
        models = [(text_at(x, "id"), x) for x in (listed if isinstance(listed, list) else ())]
        for name, entry in *models, *table_at(table, "modelOverrides").items():
            if name:
                found[provider, name] = _listing(entry).over(found.get((provider, name), shared))
    return found


def _packaged(apis: dict[str, Any]) -> dict[str, Listing]:
    models = (item for api in apis for item in table_at(apis, api).items())
    return {key.removeprefix("chat:"): _listing(entry) for key, entry in models}


def _listing(entry: object) -> Listing:
    window, base_url = count_at(entry, "contextWindow"), text_at(entry, "baseUrl")
    return Listing(window, free_models.lists_as_free(entry), base_url)
