"""Claude Code's settings files, whole, as the launcher needs them."""

import glob
from typing import Any

from msgspec.json import Decoder

from hydrad.agents.claude_code.layers import MANAGED, MANAGED_FOLDER
from hydrad.system import jsonl
from hydrad.system.files import settings_in


def own_files(home: str, cwd: str | None) -> list[str]:
    """The user's, the project's and the local one."""
    return [f"{home}/settings.json", *(project_files(cwd) if cwd else [])]


def project_files(folder: str) -> list[str]:
    return [f"{folder}/.claude/settings.json", f"{folder}/.claude/settings.local.json"]


def managed_files() -> list[str]:
    return [MANAGED, *sorted(glob.glob(f"{MANAGED_FOLDER}/*.json"))]


def inline_or_file(given: str | None) -> dict[str, Any]:
    """Return the settings that a flag gives, as JSON or as a path."""
    if not given:
        return {}
    inline = jsonl.readable(Decoder(dict[str, Any]), [given.encode(errors="replace")])
    return next(inline, {}) or settings_in(given)


def setting(settings: list[dict[str, Any]], name: str) -> Any:
    """A null does not undo a weaker layer."""
    return next((x[name] for x in reversed(settings) if x.get(name) is not None), None)


def merged(settings: list[dict[str, Any]], table: str) -> dict[str, Any]:
    return {name: value for layer in settings for name, value in _table(layer, table).items()}


def _table(document: dict[str, Any], name: str) -> dict[str, Any]:
    value = document.get(name)
    return value if isinstance(value, dict) else {}
