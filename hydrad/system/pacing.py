"""How long to wait before asking again, so that polling costs a small share of a core."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

LONGEST_PAUSE = 60.0


class Pace:
    def __init__(self, shortest: float, share: float) -> None:
        """Pauses last at least `shortest` seconds. The work is to take that `share` of the time."""
        self._shortest, self._share = shortest, share
        self._took = deque([0.0], maxlen=5)  # one slow round says nothing of the next

    @property
    def pause(self) -> float:
        return max(self._shortest, min(min(self._took) / self._share, LONGEST_PAUSE))

    @contextmanager
    def working(self) -> Iterator[None]:
        started = time.monotonic()
        yield
        self._took.append(time.monotonic() - started)
