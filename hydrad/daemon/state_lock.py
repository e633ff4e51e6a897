"""One daemon for each state directory."""

import os
import socket
import time
from contextlib import suppress
from pathlib import Path

import orjson

from hydrad import hook
from hydrad.errors import HydradError
from hydrad.protocol import encode
from hydrad.system.locks import is_at, try_lock

HANDOVER_TIMEOUT = 5.0


class StateDirLock:
    """The lock on a state directory."""

    def __init__(self, folder: Path, lock: int) -> None:
        self.folder, self._lock = folder, lock

    @classmethod
    def claim(cls, folder: Path) -> "StateDirLock":
        """Take the lock, after asking a daemon that was only started on demand to make way."""
        deadline = time.monotonic() + HANDOVER_TIMEOUT
        try:
            while (lock := try_lock(folder)) is None:
                if time.monotonic() > deadline or _refuses_to_yield(folder):
                    raise HydradError(f"another daemon is already running on {folder}")
                time.sleep(0.01)
        except OSError as error:
            fix = "Set XDG_STATE_HOME to a folder of yours"
            raise HydradError(f"cannot use {folder}: {error.strerror}. {fix}") from None
        return cls(folder, lock)

    def renew(self) -> None:
        """Make the folder again if it was deleted. Until that works, the store reports it."""
        with suppress(OSError):
            if not is_at(self._lock, self.folder):
                if (lock := try_lock(self.folder)) is None:
                    raise HydradError(f"{self.folder} was replaced, and another daemon has it now")
                os.close(self._lock)
                self._lock = lock

    def close(self) -> None:
        os.close(self._lock)


def _refuses_to_yield(folder: Path) -> bool:
    """Ask the folder's daemon to leave. No answer is no refusal: it may be starting or stopping."""
    with suppress(OSError, ValueError), socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(1)
        hook.connect(connection, [str(folder / hook.SOCKET_NAME)])
        connection.sendall(encode({"op": "yield"}))
        return bool(orjson.loads(connection.recv(1 << 16))["type"] == "error")
    return False
