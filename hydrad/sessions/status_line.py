"""Whether to believe a status line whose level differs from the transcript's.

Only the status line shows a rewind. But a payload can also arrive after the transcript has moved
on, and then shows a lower level too. The client's running cost and duration tell the two apart:
a rewind takes neither of them back.
"""

from msgspec import Struct

from hydrad.protocol.hooks import Sighting
from hydrad.sessions.activity import Activity

_ROUNDING = 0.999  # the client adds up its dollars in another order


class Agreement(Struct, frozen=True, gc=False):
    """The latest payload that showed the session's level as it then was."""

    used: int = 0
    seconds: float = 0.0  # the client's running duration
    total_usd: float = 0.0  # the client's running cost
    counted_usd: float = 0.0  # what the transcripts added up to

    @classmethod
    def of(cls, payload: Sighting, counted_usd: float) -> "Agreement":
        return cls(payload.used, payload.total_seconds, payload.total_usd or 0.0, counted_usd)


def is_out_of_step(
    payload: Sighting, used: int | None, counted_usd: float, agreed: Agreement, activity: Activity
) -> bool:
    """Return whether `payload` must not replace `used`, the level from the transcript.

    `counted_usd` is the cost of the responses in the session's and its subagents' transcripts.
    """
    if used is None or payload.total_usd is None:
        return False
    if payload.used > used and activity.is_in_turn and not activity.may_be_over:
        return True  # rows are on their way, and the first of them may be lower than this
    if payload.total_seconds < agreed.seconds or payload.total_usd < agreed.total_usd:
        return True  # it was made before one that has already arrived
    if payload.used > used:  # it may repeat the level from before a compaction
        return (payload.used, payload.total_usd) == (agreed.used, agreed.total_usd)
    if agreed.used == used:
        return False
    # No payload has shown the present level yet, so this one must have paid for the calls since.
    paid_since, counted_since = (
        payload.total_usd - agreed.total_usd,
        counted_usd - agreed.counted_usd,
    )
    is_busy = activity.name in ("working", "looping") and not activity.may_be_over
    return is_busy or paid_since < counted_since * _ROUNDING
