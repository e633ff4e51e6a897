"""The rules of quota: how a limit on it is written, which figure counts, and when it runs out."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from hydrad.budget.limits import WARNING_FROM
from hydrad.errors import quoted
from hydrad.protocol.records import BudgetStateName
from hydrad.system.times import to_seconds

FULL = 100  # percent
# A figure with no stated reset holds sessions back for only so many seconds. Nothing else would
# free them, as a newer figure needs a model call.
UNDATED_READING_LIFETIME = 3600

_MINUTES = {"five_hour": 300, "seven_day": 10_080}
# A window of one model has that model's name before a colon, or after its length.
_WINDOW = re.compile(
    r"(?P<scope>[\w.-]{1,100}:)?(?:(?P<length>five_hour|seven_day)(?P<model>_\w{1,50})?"
    r"|(?P<minutes>\d{1,7})_minute|primary|secondary|spend_limit|overage)"
)
_PERCENT = re.compile(r"(\d{1,3}(?:\.\d{1,9})?)\s*(%?)")


class QuotaLimit(NamedTuple):
    """A value of `--max-quota`: a percentage, and the window that it applies to."""

    pct: float
    window: str | None = None  # None is whichever window is fullest

    @classmethod
    def parse(cls, typed: object) -> "QuotaLimit":
        """Read `80%`, `80` or `five_hour=80%`. Raises ValueError."""
        text = str(typed) if isinstance(typed, str | int | float) else ""
        name, has_window, share = (part.strip() for part in text.rpartition("="))
        found = _PERCENT.fullmatch(share)
        if not found or (pct := float(found[1])) > FULL:
            wanted = "a percentage up to 100, such as 80% or five_hour=80%"
            raise ValueError(f"{quoted(typed)} is not {wanted}")
        if 0 < pct < 1 and not found[2]:
            raise ValueError(f"{share} could be {share}% or {pct * 100:g}%; write one of those")
        if has_window and not _WINDOW.fullmatch(name):
            fix = "use five_hour, seven_day, or another that `hydrad status` shows"
            raise ValueError(f"no window is called {quoted(name)}; {fix}")
        return cls(int(pct) if pct.is_integer() else pct, name or None)

    def __str__(self) -> str:
        return f"{self.window}={self.pct:.15g}%" if self.window else f"{self.pct:.15g}%"


class Reading(NamedTuple):
    """How much of one window was used, when it was last seen."""

    window: str
    used_pct: float
    resets_at: str | None
    seen_at: float

    @property
    def holds_until(self) -> float:
        """The time at which the reading expires, which is the window's reset if that is known."""
        return to_seconds(self.resets_at or "") or self.seen_at + UNDATED_READING_LIFETIME


def quota_state(used_pct: float) -> BudgetStateName:
    """Return the state of a quota window, by the same thresholds as a budget's."""
    if used_pct >= FULL:
        return "spent"
    return "warning" if used_pct >= WARNING_FROM * FULL else "ok"


def fullest(
    readings: Iterable[Reading], window: str | None, shown: Collection[str], now: float
) -> Reading | None:
    """Return the reading of an account that a limit on `window` is compared with.

    With no window named, that is the fullest one. A window for a single model then counts only if
    it is in `shown`, the windows that the session's own responses have reported.
    """

    def counts(name: str) -> bool:
        return name == window if window else name in shown or not _is_for_one_model(name)

    current = (x for x in readings if now < x.holds_until and counts(x.window))
    return max(current, key=lambda x: (x.used_pct, x.holds_until), default=None)


def runs_out_at(reading: Reading, now: float) -> float | None:
    """Return when a window will be used up, at its mean pace since it began.

    Returns None if it lasts until its reset, or if the window's start is not known.
    """
    if reading.used_pct >= FULL:
        return reading.seen_at
    reset, length = to_seconds(reading.resets_at or ""), _length_of(reading.window)
    if not (reset and length and reading.used_pct) or reading.seen_at <= reset - length:
        return None
    began, growth = reset - length, FULL / reading.used_pct
    at = began + (reading.seen_at - began) * growth
    if at <= now:  # that time has passed with no newer figure, so the account has been idle
        at = began + (now - began) * growth
    return at if at < reset else None


def _length_of(window: str) -> int:
    """Return a window's length in seconds, or 0 if its name does not tell."""
    found = _WINDOW.fullmatch(window)
    return 60 * (_MINUTES.get(found["length"]) or int(found["minutes"] or 0)) if found else 0


def _is_for_one_model(window: str) -> bool:
    found = _WINDOW.fullmatch(window)
    return bool(found and (found["scope"] or found["model"]))
