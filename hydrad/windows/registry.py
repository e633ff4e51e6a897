"""Reading `models.yaml`: ours, or a Hydra user's."""

import os
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from hydrad.config import paths, yamlfile
from hydrad.config.yamlfile import Dollars, Tokens
from hydrad.context import DEFAULT_WINDOW
from hydrad.errors import ConfigError
from hydrad.spend.rates import Rates

REGISTRY = "registry/models.yaml"
OLLAMA_WINDOW = 32_768


class OwnPrice(Struct, frozen=True, forbid_unknown_fields=True):
    """Dollars a million tokens. A kind that is left out costs as much as input."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None

    @property
    def rates(self) -> Rates:
        read, write = (self.input if x is None else x for x in (self.cache_read, self.cache_write))
        return Rates(*map(float, (self.input, write, read, self.output, write)))


class Model(Struct, frozen=True):
    id: str
    provider: str = ""
    context_window: Tokens | None = None
    long_window: Tokens | None = None
    price: OwnPrice | None = None

    @property
    def window(self) -> int:
        default = OLLAMA_WINDOW if self.provider.strip().lower() == "ollama" else DEFAULT_WINDOW
        return int(self.context_window or default)


class RegistryFile(Struct, frozen=True):
    models: list[Model]
    long_window: Tokens | None = None


def load_windows(home: str | os.PathLike[str]) -> dict[str, int]:
    """Model id to window, from `home/registry/models.yaml` if it exists, else from our copy."""
    registry = read_registry(Path(home, REGISTRY)) or packaged_registry()
    return {model.id: model.window for model in registry.models}


def packaged_registry() -> RegistryFile:
    if (registry := read_registry(paths.packaged(REGISTRY), is_ours=True)) is None:
        raise ConfigError(f"{paths.packaged(REGISTRY)} is missing; install hydrad again")
    return registry


def read_registry(path: Path, is_ours: bool = False) -> RegistryFile | None:
    if (document := yamlfile.load(path, is_ours)) is None:
        return None
    entries = document.get("models") or []
    if not isinstance(entries, list) or (document and "models" not in document):
        raise ConfigError(f"{path}: needs a `models:` list, with a `- id: …` entry for each model")
    models: dict[str, Model] = {}
    for number, entry in enumerate(entries, 1):
        where = f"{path}: entry {number}"
        if isinstance(entry, dict):
            where += f" ({entry['id']})" if isinstance(entry.get("id"), str) else ""
            if entry.get("context_window") == "0":  # Hydra's way of leaving it out
                entry = {**entry, "context_window": None}
            entry = {key: value for key, value in entry.items() if value is not None}
        model = yamlfile.convert(entry, Model, where)
        if (first := models.setdefault(model.id, model)).window != model.window:
            raise ConfigError(f"{where}: listed twice with different windows; keep one")
        if first.price and model.price and first.price.rates != model.price.rates:
            raise ConfigError(f"{where}: listed twice with different prices; keep one")
        models[model.id] = replace(first, price=first.price or model.price)
    fields = {"models": list(models.values()), "long_window": document.get("long_window")}
    return yamlfile.convert(fields, RegistryFile, str(path))
