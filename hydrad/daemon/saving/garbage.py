"""Keeping the garbage collector's pauses short, however many sessions there are."""

import gc
import time

CHANGES_A_COLLECTION = 300
LONG_PAUSE = 0.001


class Collector:
    """Collects early and often, and takes what survives out of sight once there is much of it.

    Frozen objects are still freed by their reference counts; sessions are in no cycle by then.
    """

    def __init__(self) -> None:
        self._changes = 0

    def note_changes(self, count: int) -> None:
        self._changes += count
        if self._changes >= CHANGES_A_COLLECTION:
            self._changes, started = 0, time.thread_time()
            gc.collect()
            if time.thread_time() - started > LONG_PAUSE:
                gc.freeze()
