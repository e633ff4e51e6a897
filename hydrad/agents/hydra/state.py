"""Hydra's state.json: one document that is replaced whole, in which a model types its level."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, ClassVar

from msgspec import Struct, ValidationError, convert
from msgspec.json import Decoder

from hydrad.agents.interface.reading import LevelFile, Reader
from hydrad.agents.interface.seen import SeenIds
from hydrad.context import MAX_PCT_HISTORY, Snapshot, append_pct_history
from hydrad.context.tracker import Source
from hydrad.protocol.bounds import Count
from hydrad.protocol.hooks import Identity
from hydrad.sessions.observations import Levels, Observation
from hydrad.system.times import to_seconds


class StateFile(LevelFile):
    folder = "logs"
    file_name = "state.json"

    def owner(self, path: str, head: Iterable[bytes]) -> Identity:
        return Identity("hydra")

    def fields(self, pct: int, history: list[int]) -> dict[str, Any]:
        return {"claude_pct": pct, "claude_pct_history": append_pct_history(history, pct)}


class StateReader(Reader):
    decoder: ClassVar[Decoder[Any]] = Decoder(dict[str, Any])

    def read(self, row: dict[str, Any], seen: SeenIds) -> Sequence[Observation]:
        """Raises ValueError if its level is no level."""
        budget = row.get("budget")
        budgets = budget.items() if isinstance(budget, dict) else ()
        models = [found for name, entry in budgets if (found := _snapshot(name, entry))]
        history = _history(row.get("claude_pct_history"))
        return (Levels(_level(row.get("claude_pct")), history, models),)


class _Budget(Struct):
    used: Count
    window: Count
    source: str = "real"
    updated_at: str = ""


def _history(history: object) -> list[int]:
    """The entries that are levels: one slip must not cost the current level."""
    levels = []
    for entry in history[-MAX_PCT_HISTORY:] if isinstance(history, list) else ():
        try:
            levels.append(_level(entry))
        except ValueError:
            continue
    return [level for level in levels if level]


def _level(value: object) -> int | None:
    """None for unknown, which Hydra writes as 0 or leaves out."""
    if value is None or value == "":
        return None
    try:
        number = float(str(value).strip().removesuffix("%"))
    except ValueError:
        number = -1
    if number == 0:
        return None
    if not 1 <= number <= 100:  # 0.72 may mean 72% or 1%
        raise ValueError(f"claude_pct is {str(value)[:40]!r}; write a percentage from 1 to 100")
    return int(number + 0.5)


def _snapshot(model: str, entry: object) -> Snapshot | None:
    try:
        budget = convert(entry, _Budget, strict=False)
    except ValidationError:
        return None
    seconds = to_seconds(budget.updated_at)
    at = datetime.fromtimestamp(seconds, UTC) if seconds else None
    source: Source = "estimate" if budget.source == "estimate" else "real"
    return Snapshot.of(model[:512], budget.used, budget.window, source, at)
