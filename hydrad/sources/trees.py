"""Changes anywhere below the watched folders, from watchfiles. They lead to files not yet live."""

import os
import threading
from collections.abc import Callable
from itertools import islice

import anyio
import anyio.lowlevel
from watchfiles._rust_notify import RustNotify  # documented; `awatch` cannot be cancelled at once

from hydrad.system.files import as_text

STEP = 500  # milliseconds between two of its looks, each of which wakes an idle daemon
AGAIN_AFTER = 0.2
PROVEN_AFTER = 1.5
PATHS_A_TURN = 64

IsNews = Callable[[str], bool]  # of a path; it is called in a thread
OnChanges = Callable[[dict[str, bool]], None]  # each path, and whether it is a folder


def can_name(folder: str) -> bool:
    """watchfiles takes only UTF-8."""
    return as_text(folder) == folder


async def watch_trees(
    folders: list[str], is_news: IsNews, on_changes: OnChanges, on_missed: Callable[[], None]
) -> None:
    """Until it is cancelled. Raises OSError if the folders cannot be watched at all."""
    skips_closed = False  # that would hide a lack of watches as well, so it is not the default
    while True:
        started = anyio.current_time()
        try:
            with RustNotify(
                folders,
                debug=False,
                force_polling=False,  # its polling misses appends; our sweep does not
                poll_delay_ms=0,
                recursive=True,
                ignore_permission_denied=skips_closed,
            ) as watcher:
                on_missed()
                await _pass_on(watcher, is_news, on_changes)
        except FileNotFoundError:  # a folder went while its watch was being added
            on_missed()
        except PermissionError:  # the sweep reports that folder; the other trees need a watch
            skips_closed = True
        except (OSError, RuntimeError) as error:
            # One that has worked is set again: a single name that is not UTF-8 ends it.
            if anyio.current_time() - started < PROVEN_AFTER:
                raise OSError(None, str(error)) from None
        await anyio.sleep(AGAIN_AFTER)


async def _pass_on(watcher: RustNotify, is_news: IsNews, on_changes: OnChanges) -> None:
    stop = threading.Event()

    def next_paths() -> set[str]:
        # With no timeout, which can drop events. It gives a word once it is stopped.
        while not isinstance(changes := watcher.watch(0, STEP, 0, stop), str):
            if paths := {path for _, path in changes if is_news(path)}:
                return paths
        return set()

    try:
        while True:
            paths = iter(await anyio.to_thread.run_sync(next_paths, abandon_on_cancel=True))
            while some := {path: os.path.isdir(path) for path in islice(paths, PATHS_A_TURN)}:
                on_changes(some)
                await anyio.lowlevel.checkpoint()
    finally:
        stop.set()
