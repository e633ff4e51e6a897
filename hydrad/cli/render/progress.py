"""One line of progress on a terminal's stderr, for work that turns out to be slow."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from hydrad.protocol.display import bar

QUIET_FOR = 0.2  # seconds; quicker work shows nothing
REDRAW_EVERY = 0.1


@contextmanager
def progress_line(title: str) -> Iterator[Callable[[int, int], None]]:
    """Give a function that takes the bytes done and the bytes in all. The line goes afterwards."""
    due, drawn, is_terminal = time.monotonic() + QUIET_FOR, "", sys.stderr.isatty()

    def draw(done: int, total: int) -> None:
        nonlocal due, drawn
        if is_terminal and total and time.monotonic() >= due:
            pct, due = min(100 * done // total, 100), time.monotonic() + REDRAW_EVERY
            drawn = f"{title} {bar(pct, 20)} {pct:3}% of {total / 1e6:,.0f} MB".ljust(len(drawn))
            print(f"\r{drawn}", end="", file=sys.stderr, flush=True)

    try:
        yield draw
    finally:
        if drawn:
            print(f"\r{' ' * len(drawn)}\r", end="", file=sys.stderr, flush=True)
