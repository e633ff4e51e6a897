"""Reading `models.yaml`: ours, or a Hydra user's."""

import os
from functools import cache
from pathlib import Path

from msgspec import Struct

from hydrad.config import paths, yamlfile
from hydrad.config.models import Model, read_models
from hydrad.config.yamlfile import Tokens
from hydrad.errors import ConfigError

REGISTRY = "registry/models.yaml"


class RegistryFile(Struct, frozen=True):
    models: list[Model]
    long_window: Tokens | None = None


def load_windows(home: str | os.PathLike[str]) -> dict[str, int]:
    """Model id to window, from `home/registry/models.yaml` if it exists, else from our copy."""
    registry = read_registry(Path(home, REGISTRY)) or packaged_registry()
    return {model.id: model.window for model in registry.models}


@cache
def packaged_registry() -> RegistryFile:
    """Return our own list. It is read once, as an upgrade takes the file away for a moment."""
    if (registry := read_registry(paths.packaged(REGISTRY), is_ours=True)) is None:
        raise ConfigError(f"{paths.packaged(REGISTRY)} is missing; install hydrad again")
    return registry


def read_registry(path: Path, is_ours: bool = False) -> RegistryFile | None:
    if (document := yamlfile.load(path, is_ours)) is None:
        return None
    lacks_list = document and "models" not in document
    models = read_models(None if lacks_list else document.get("models") or [], path)
    fields = {"models": models, "long_window": document.get("long_window")}
    return yamlfile.convert(fields, RegistryFile, str(path))
