"""Keeping the garbage collector's pauses short, however many sessions there are."""

import gc
import time

CHANGES_PER_COLLECTION = 300
LONG_PAUSE = 0.001


class Collector:
    """Collects often, and freezes the survivors once a collection has become slow.

    Later collections skip frozen objects. Those are still freed by their reference counts, as a
    forgotten session is in no cycle.
    """

    def __init__(self) -> None:
        self._changes = 0

    def note_changes(self, count: int) -> None:
        self._changes += count
        if self._changes >= CHANGES_PER_COLLECTION:
            self._changes, started = 0, time.thread_time()
            gc.collect()
            if time.thread_time() - started > LONG_PAUSE:
                gc.freeze()
