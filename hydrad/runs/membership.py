"""Which run a session was in, and when. A charge belongs to the run that covers its time."""

from collections.abc import Iterable, Sequence

from msgspec import Struct


class Membership(Struct, frozen=True, gc=False):
    """A stretch of time that a session spent in a run. It covers the session's subagents too."""

    session: str
    start: float
    run: str
    agent: str
    path: str | None = None  # of its transcript, to read its charges again if the store is lost
    end: float | None = None  # None while it lasts

    def covers(self, at: float) -> bool:
        return self.start <= at and (self.end is None or at <= self.end)


def covering(lineage: Iterable[Sequence[Membership]], at: float) -> Membership | None:
    """Return the membership that covers a time, or None if the session was in no run then.

    `lineage` has a session's memberships, oldest first, then its parent's, and so on upwards.
    """
    for memberships in lineage:
        for membership in reversed(memberships):
            if membership.covers(at):
                return membership
    return None


def start_of(earliest: float, earlier: Sequence[Membership], now: float) -> float:
    """Return when a new membership starts: at `earliest`, unless it would overlap the last one.

    Clients date their rows to the millisecond, so the start is rounded down to one.
    """
    start = min(earliest, now) // 0.001 / 1000
    if not earlier:
        return start
    last = earlier[-1]
    return max(start, last.start + 0.001, now if last.end is None else min(last.end, now))
