"""Finds the models for which Codex records the fast tier but does not ask for it.

Codex sends `priority` only if its catalogue offers that tier for the model. Its rollout has the
user's setting either way.
"""

import re
from typing import Any

from hydrad.agents.interface.launching import is_older
from hydrad.agents.interface.sizing import table_at, text_at
from hydrad.agents.settings_files import CURRENT_FILES

FAST = "priority"

# The catalogue in this release has no fast tier for these. Earlier ones had it for some of them.
_RELEASE = "0.177.4"
_WITHOUT_FAST = re.compile(r"gpt-(?:4|5(?:\.[1-4])?(?:-|$)|daybreak)|o\d|codex-mini")


def omits_fast(model: str, release: str, home: str) -> bool:
    """Return whether this release is known to leave the fast tier out for this model."""
    if not release or is_older(release, than=_RELEASE) or not _WITHOUT_FAST.match(model):
        return False
    downloaded = CURRENT_FILES.read(f"{home}/models_cache.json", _models_with_fast)
    return not model.startswith(downloaded or ())


def _models_with_fast(catalogue: dict[str, Any]) -> tuple[str, ...]:
    return tuple(
        slug
        for model in _list_at(catalogue, "models")
        if (slug := text_at(model, "slug"))
        and any(text_at(tier, "id") == FAST for tier in _list_at(model, "service_tiers"))
    )


def _list_at(document: object, key: str) -> list[object]:
    value = table_at(document).get(key)
    return value if isinstance(value, list) else []
