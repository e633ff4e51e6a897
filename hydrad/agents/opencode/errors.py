"""Tells the kinds of OpenCode's API errors apart, both when it gives up and when it waits."""

from msgspec import Raw, Struct
from msgspec.json import Decoder

from hydrad.agents.shared import api_errors
from hydrad.protocol.bounds import EpochMilliseconds
from hydrad.sessions.observations import Turn
from hydrad.system import jsonl
from hydrad.system.times import to_text

# Unless the provider states a delay, OpenCode waits up to this many seconds before its first retry,
# and twice as long before each later one.
_FIRST_BACKOFF = 2.5


class _ApiError(Struct, rename="camel"):
    message: str = ""
    status_code: int | None = None
    response_body: str | None = None
    response_headers: dict[str, str] | None = None


_API_ERROR = Decoder(_ApiError)


def turn_after(time: str, name: str, data: Raw) -> Turn:
    """Return the state of a turn that has ended with the error that `data` describes."""
    error = next(jsonl.readable(_API_ERROR, [bytes(data)]), _ApiError())
    text = f"{error.message} {error.response_body or ''}"
    return api_errors.turn_ended_by(time, text, error.status_code, error.response_headers, name)


class Retry(Struct):
    """OpenCode is waiting to repeat a failed request. Only a plugin hears of that."""

    at: EpochMilliseconds  # when the wait began
    next: EpochMilliseconds  # when it will end
    attempt: int = 1
    message: str = ""

    @property
    def is_for_a_limit(self) -> bool:
        is_long = self._wait > api_errors.LONGEST_THROTTLE
        return is_long or api_errors.classify(self.message) == "usage_limit"

    @property
    def resets_at(self) -> str | None:
        """The end of the wait if the provider chose its length, or else what the message says."""
        if self._wait > _FIRST_BACKOFF * 2 ** min(self.attempt - 1, 6):
            return to_text(self.next / 1000)
        return api_errors.reset_time(self.message, to_text(self.at / 1000))

    @property
    def _wait(self) -> float:
        return (self.next - self.at) / 1000
