"""The point at which a run stops for its context: a mode, or a level."""

import re
from collections.abc import Mapping
from typing import Any, get_args

from hydrad.protocol.records import ModeName, compacts_early

_MODES: tuple[str, ...] = get_args(ModeName)
NEAR = 0.8  # of a level


def stop_point(typed: str) -> str:
    """In its one spelling. Raises ValueError."""
    text = typed.strip().lower()
    if (level := re.fullmatch(r"([0-9]{1,3}) ?%", text)) and 0 < int(level[1]) <= 100:
        return f"{int(level[1])}%"
    if text not in _MODES:
        raise ValueError(f"{typed!r} is not a level, such as 70%, or a mode: {', '.join(_MODES)}")
    return text


def has_reached(session: Mapping[str, Any], point: str) -> bool:
    """A client that is about to compact early has run out of room, and would reach no level."""
    if point != "critical" and compacts_early(session) and has_reached(session, "critical"):
        return True
    if point in _MODES:
        return _MODES.index(session["mode"]) >= _MODES.index(point)
    return bool(session["pct"] >= int(point[:-1]))


def why_reached(pct: int | None, point: str) -> str:
    if pct is None:
        return f"the context reached {in_words(point)}"
    level = 80 if point == "emergency" else 0 if point in _MODES else int(point[:-1])
    if pct < level:
        return f"the context reached {pct}%, and its client compacts before {in_words(point)}"
    return f"the context reached {pct}%, and the run stops at {in_words(point)}"


def is_near(session: Mapping[str, Any], point: str) -> bool:
    if point in _MODES:
        return _MODES.index(session["mode"]) >= max(_MODES.index(point) - 1, 1)
    return bool(session["pct"] >= NEAR * int(point[:-1]))


def could_reach(session: Mapping[str, Any], point: str, more_tokens: int) -> bool:
    """Tell whether a session might reach a point with so many more tokens.

    A mode can rise on its forecast alone, so any mode is in reach once half the room is gone.
    """
    window = session["window"] or 0
    room = session.get("compacts_at") or window
    level = room / 2 if point in _MODES else min(window * int(point[:-1]) / 100, NEAR * room)
    return bool((session["used"] or 0) + more_tokens >= level) or is_near(session, point)


def in_words(point: str) -> str:
    return f"mode {point}" if point in _MODES else point
