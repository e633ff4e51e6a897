"""Running the engine from the event loop, when something is due and no caller is waiting on it."""

import asyncio
import math
from collections.abc import Callable

from hydrad.system import clock


class LoopAlarm:
    def __init__(self, ring: Callable[[], None]) -> None:
        self._ring = ring
        self._is_ringing_soon = False
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = math.inf

    def soon(self) -> None:
        """Run the engine at the event loop's next turn."""
        if not self._is_ringing_soon:
            self._is_ringing_soon = True
            asyncio.get_running_loop().call_soon(self._ring_now)

    def at(self, steady: float) -> None:
        """Run the engine at this time, unless the alarm is set for an earlier one."""
        if steady < self._timer_at:
            if self._timer:
                self._timer.cancel()
            delay, self._timer_at = steady - clock.now().steady, steady
            self._timer = asyncio.get_running_loop().call_later(delay, self._ring_on_time)

    def stop(self) -> None:
        self._ring = lambda: None

    def _ring_now(self) -> None:
        try:
            self._ring()  # which deals with whatever it makes due itself
        finally:
            self._is_ringing_soon = False

    def _ring_on_time(self) -> None:
        self._timer, self._timer_at = None, math.inf
        self._ring()
