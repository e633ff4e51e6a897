"""Watching the machine's processes for a program, at little cost for each old one."""

import heapq
import os

LONGEST_PAUSE = 5.0  # seconds between two looks at one process


class ProcessScan:
    """Says which processes are worth a look: the new ones, and the others now and then.

    A process can become another program at any time, by `exec`. Most do so early in their life,
    so the pause between two looks grows with a process's age.
    """

    def __init__(self) -> None:
        self._listed: set[str] = set()
        self._first_seen: dict[int, float] = {}  # of those that are still worth a look
        self._queue: list[tuple[float, int, float]] = []  # a heap: when, the pid, when first seen

    def due(self, now: float) -> list[int]:
        """Return the processes to look at now. `now` is from a steady clock."""
        listed = set(os.listdir("/proc"))
        for pid in map(int, filter(str.isdecimal, listed ^ self._listed)):
            if str(pid) in listed:
                self._first_seen[pid] = now
                heapq.heappush(self._queue, (now, pid, now))
            else:
                self.ignore(pid)
        self._listed = listed
        due = []
        while self._queue and self._queue[0][0] <= now:
            _, pid, first_seen = heapq.heappop(self._queue)
            if self._first_seen.get(pid) == first_seen:  # or else its number has been used again
                due.append(pid)
        for pid in due:
            first_seen = self._first_seen[pid]
            pause = min((now - first_seen) / 2, LONGEST_PAUSE)
            heapq.heappush(self._queue, (now + pause, pid, first_seen))
        return due

    def everything(self, now: float) -> list[int]:
        """Return every process that is not ignored, whether it is due or not."""
        self.due(now)
        return list(self._first_seen)

    def ignore(self, pid: int) -> None:
        """Leave a process out for the rest of its life."""
        self._first_seen.pop(pid, None)
