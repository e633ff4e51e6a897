"""Pressing Ctrl-C for a headless client, and telling its user why."""

import os
import signal
import stat
from contextlib import suppress

from hydrad.system.processes import Process


class HeadlessClients:
    """Does each thing once to a process. A second SIGINT would cut its orderly exit short."""

    def __init__(self) -> None:
        self._told: set[Process] = set()
        self._interrupted: set[Process] = set()

    def tell(self, client: Process, why: str) -> None:
        """Add a line to a client's standard error, unless that is a socket or is closed."""
        if _is_new_to(self._told, client):
            with suppress(OSError):
                _write_to_stderr(client, f"{why}\n".encode())

    def interrupt(self, client: Process) -> None:
        if _is_new_to(self._interrupted, client):
            with suppress(ProcessLookupError), open(_handle_on(client), "rb", 0) as handle:
                signal.pidfd_send_signal(handle.fileno(), signal.SIGINT)


def _is_new_to(known: set[Process], client: Process) -> bool:
    """Add a process to a set, and drop those that have ended. Returns False if it was there."""
    if client in known:
        return False
    known.difference_update([each for each in known if each.is_gone()])
    known.add(client)
    return True


def _handle_on(client: Process) -> int:
    """Return a descriptor for this very process, whose id another may have by now."""
    handle = os.pidfd_open(client.pid)
    if not client.is_alive():
        os.close(handle)
        raise ProcessLookupError(client.pid)
    return handle


def _write_to_stderr(client: Process, line: bytes) -> None:
    import asyncio  # slow to import, and only the daemon gets here

    loop, handle = asyncio.get_running_loop(), _handle_on(client)
    flags = os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK | os.O_NOCTTY
    try:
        stderr = os.open(f"/proc/{client.pid}/fd/2", flags)
    except OSError:
        os.close(handle)
        raise

    def write() -> None:
        loop.remove_reader(handle)
        os.close(handle)
        with suppress(OSError), open(stderr, "wb", 0) as file:
            file.write(line)

    # In a file the client keeps its own place, and would write over the line. So that waits for
    # its exit.
    if stat.S_ISREG(os.fstat(stderr).st_mode):
        loop.add_reader(handle, write)
    else:
        write()
