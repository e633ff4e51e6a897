"""Every rule that turns a level and a risk into a mode."""

from bisect import bisect_right
from enum import IntEnum
from typing import get_args

from hydrad.protocol.records import ModeName


class Mode(IntEnum):
    """Ordered by urgency. `str(mode)` is the name on the wire, and `Mode("warning")` parses it."""

    NORMAL = 0
    COMPACT = 1
    CAUTION = 2
    WARNING = 3
    CRITICAL = 4
    EMERGENCY = 5

    def __str__(self) -> str:
        return MODE_NAMES[self]

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)

    @classmethod
    def _missing_(cls, value: object) -> "Mode | None":
        return cls.__members__.get(value.strip().upper()) if isinstance(value, str) else None

    @classmethod
    def parse(cls, name: str) -> "Mode":
        if (mode := cls._missing_(name)) is None:
            raise ValueError(f"{name!r} is not a mode; use one of {', '.join(MODE_NAMES)}")
        return mode


MODE_NAMES: tuple[ModeName, ...] = get_args(ModeName)

COMPACT_PCT = 50
EMERGENCY_PCT = 80
_BAND_STARTS = (COMPACT_PCT, 65, 70, 75, EMERGENCY_PCT)
_BANDS = tuple(Mode)

_FLOOR_STARTS = (0.5, 0.8)
_FLOORS = (Mode.NORMAL, Mode.WARNING, Mode.CRITICAL)
RELEASE_RISK = 0.2


def percentage(used: int, window: int) -> int:
    """Rounded half up, as the clients do; `round` would go to even."""
    if used <= 0 or window <= 0:
        return 0
    return (200 * used + window) // (2 * window) if used < window else 100


def mode_for(pct: int) -> Mode:
    return _BANDS[bisect_right(_BAND_STARTS, pct)]


def risk_floor(risk: float) -> Mode:
    return _FLOORS[bisect_right(_FLOOR_STARTS, risk)]


def effective_mode(pct: int, risk: float) -> Mode:
    return max(mode_for(pct), risk_floor(risk))


def held_floor(floor: Mode, risk: float) -> Mode:
    """A floor rises at once and holds until the risk is well down, so the mode does not flap."""
    return _FLOORS[0] if risk < RELEASE_RISK else max(floor, risk_floor(risk))
