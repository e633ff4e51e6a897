"""What Claude Code's error rows say of usage limits: a turn that one ended, or a wait for one."""

import re
from typing import NamedTuple

from msgspec import Raw, Struct
from msgspec.json import Decoder

from hydrad.agents.shared.api_errors import LONGEST_THROTTLE, turn_after, turn_ended_by
from hydrad.protocol.bounds import EpochSeconds, Name
from hydrad.sessions.observations import Observation, Quota, Turn
from hydrad.system import jsonl
from hydrad.system.times import to_seconds, to_text

_OLD_MESSAGE = re.compile(r"usage limit reached\|(\d{10})\b")  # the number is the reset
_EARLY = 1.0  # seconds by which the client's timer may fire before its stated time
_LONGEST_WAIT = 400 * 86_400


class QuotaLimits(Struct, gc=False, rename="camel"):
    resets_at: EpochSeconds | None = None
    rate_limit_type: Name | None = None


class _RetriedError(Struct, gc=False, rename="camel"):
    status: int | None = None
    usage_limit_resets_at: EpochSeconds | None = None
    rate_limits: QuotaLimits | None = None


class FinalError(NamedTuple):
    """The fields of an error row that say what ended the turn."""

    name: Raw  # such as "billing_error"
    cause: object  # such as "connection_failed"
    status: object


_RETRIED_ERROR, _TEXT = Decoder(_RetriedError), Decoder(str)


def failure(
    time: str, error: FinalError, limits: QuotaLimits | None, text: str
) -> list[Observation]:
    """Return how an error ended the turn. Old versions and gateways give only `text`."""
    limits = limits or QuotaLimits()
    if old := _OLD_MESSAGE.search(text):
        limits = QuotaLimits(int(old[1]))
    if error.cause == "usage_limit_reached" or limits.resets_at:
        return _limited(time, limits, retries=False)
    if error.cause == "connection_failed":
        return [turn_after(time, "network")]
    name = next(jsonl.readable(_TEXT, [bytes(error.name) or b"0"]), None)
    status = error.status if isinstance(error.status, int) else None
    return [turn_ended_by(time, text, status, name=name)]


class ResetWait(Struct, gc=False):
    """The client's wait for a limit to reset, under `CLAUDE_CODE_RETRY_WATCHDOG`.

    It writes an `api_error` row for each error that it will retry, and again every 30 seconds.
    """

    until: float | None = None  # None if it is not waiting, and 0 if it does not know how long

    def read_error(self, time: str, error: Raw, retry_ms: float) -> list[Observation]:
        """Return `limited` if the client now waits for a reset, and nothing for a passing error."""
        told = next(jsonl.readable(_RETRIED_ERROR, [bytes(error) or b"{}"]), _RetriedError())
        limits, now = told.rate_limits or QuotaLimits(), to_seconds(time) or 0
        wait = min(retry_ms / 1000, _LONGEST_WAIT)
        if reset := told.usage_limit_resets_at:
            limits = QuotaLimits(reset, limits.rate_limit_type)
        elif limits.rate_limit_type and not limits.resets_at:
            self.until = 0
            return _limited(time, limits, retries=True)
        elif told.status == 429 and wait > LONGEST_THROTTLE:
            limits = QuotaLimits(limits.resets_at or now + wait)
        else:
            return []
        self.until = now + wait
        return _limited(time, limits, retries=True)

    def end(self) -> None:
        """Record that the client has stopped waiting: it has retried, or has given up."""
        self.until = None

    def is_over(self, time: str) -> bool:
        """Return whether a request at `time` is the retry, rather than a side call meanwhile."""
        return self.until is not None and 0 < self.until <= (to_seconds(time) or 0) + _EARLY


def _limited(time: str, limits: QuotaLimits, retries: bool) -> list[Observation]:
    resets_at = to_text(limits.resets_at) if limits.resets_at else None
    turn = Turn(time, "limited", resets_at, retries=retries)
    if limits.rate_limit_type:
        return [turn, Quota(time, limits.rate_limit_type, 100.0, resets_at)]
    return [turn]
