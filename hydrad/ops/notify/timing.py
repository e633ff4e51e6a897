"""When a receiver is told, and of what."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple, get_args

from hydrad.config.notify import Entry
from hydrad.ops.notify.needs import Need, Needs
from hydrad.protocol.records import ActivityName

# In seconds.
QUIET = 2.0  # a burst is over once nothing has become due for this long
LONGEST_BURST = 10.0
FIRST_RETRY, LONGEST_RETRY = 2.0, 300.0

_ACTIVITIES = get_args(ActivityName)


class Receiver(NamedTuple):
    """One destination, with all the entries that name it. It hears of each need only once."""

    id: str  # a digest, so that no URL is stored
    entries: Sequence[Entry]


def receivers_of(entries: Iterable[Entry]) -> list[Receiver]:
    by_id: dict[str, list[Entry]] = {}
    for entry in entries:
        by_id.setdefault(hashlib.sha256(entry.to.encode()).hexdigest()[:16], []).append(entry)
    return [Receiver(*item) for item in by_id.items()]


def unsent(needs: Needs, receiver: Receiver) -> dict[Need, float]:
    """Return the needs that a receiver wants and has not had, with the time when each is due."""
    due: dict[Need, float] = {}
    for need in needs.by_key.values():
        if receiver.id in need.told:
            continue
        for entry in receiver.entries:
            is_wanted = (need.topic in entry.when) if entry.when else needs.needs_a_person(need)
            if is_wanted:
                at = need.since + (entry.after if need.topic in _ACTIVITIES else 0)
                due[need] = min(at, due.get(need, at))
    return due


def send_at(due: Iterable[float]) -> float:
    """Return when to send the next message: at the end of the burst that the first need starts."""
    if not (times := sorted(due)):
        return math.inf
    last = times[0]
    for at in times:
        if at <= last + QUIET:
            last = at
    return min(last + QUIET, times[0] + LONGEST_BURST)


def retry_after(failures: int) -> float:
    """Return the seconds to wait after so many failures in a row. Each failure doubles them."""
    return min(FIRST_RETRY * 2.0 ** min(failures - 1, 20), LONGEST_RETRY)
