"""The rules of `--max-wait`: what a run waits for, until when, and how long it has waited."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from hydrad.protocol.display import span
from hydrad.protocol.records import OUTAGES, ErrorName, PauseReason
from hydrad.runs.phases import Pause
from hydrad.system.times import to_seconds

FIRST_DELAY, LONGEST_DELAY = 5.0, 300.0  # seconds before another attempt in an outage
SHORTEST_PAUSE = 1.0

_CAUSES: dict[PauseReason, str] = {
    "usage_limit": "a usage limit",
    "quota": "--max-quota",
    "budget": "a spent budget",
    "overloaded": "an API outage",
    "network": "a network fault",
    "rate_limit": "a rate limit",
}


class Waiting(Struct, gc=False):
    """How long a run, or a run inside it, has been paused, and what the current pause needs.

    Times are on the wall clock, which goes on while a laptop is suspended.
    """

    finished: float = 0.0  # seconds, without the pause that is under way
    since: float | None = None  # when the pause that is under way began
    failures: int = 0  # attempts in a row that an API error has ended with no response
    budget: tuple[str, str | None] | None = None  # the awaited budget's name and session
    has_refused: bool = False  # in this pause, a hook has kept an agent from going on

    def total(self, now: float) -> float:
        """Return the seconds waited so far, with the pause that is under way."""
        return self.finished + (0 if self.since is None else max(now - self.since, 0))

    def set_waiting(self, is_waiting: bool, now: float) -> bool:
        """Start or stop counting the time. Returns False if that changes nothing."""
        if is_waiting == (self.since is not None):
            return False
        self.finished, self.since = self.total(now), now if is_waiting else None
        return True

    def begin_pause(self, budget: tuple[str, str | None] | None) -> None:
        self.budget, self.has_refused = budget, False

    def note_refusal(self) -> None:
        self.has_refused = True

    def note_failure(self) -> None:
        self.failures += 1

    def note_response(self) -> None:
        self.failures = 0


def pause_after(
    error: ErrorName | None, resets_at: float | None, failures: int, time_left: float, now: float
) -> Pause | None:
    """Return the pause that an API error calls for, or None if no wait would help.

    `time_left` is what remains of `--max-wait`. The last delay of an outage is cut to fit it.
    """
    delay = min(FIRST_DELAY * 2 ** min(failures, 10), LONGEST_DELAY)
    until = now + max(min(delay, time_left), SHORTEST_PAUSE)
    if error == "usage_limit" and resets_at is not None:
        # A reset that has passed means that our clock is ahead of the provider's.
        return Pause(error, resets_at if resets_at > now else until)
    if error and error in OUTAGES:
        return Pause(error, until)
    return None


def pause_in_words(run: Mapping[str, Any], now: float) -> str:
    """Return why a run is paused and for how long, from its record."""
    left = max((to_seconds(run["paused_until"]) or now) - now, 0)
    return f"paused for {_CAUSES[run['paused_for']]}; going on in {span(left)}"
