"""One daemon for each state directory, also where several hosts share it.

That takes two locks. The one on the folder keeps out this host's other daemons, even on a
read-only disk. NFS never tells its server of a lock on a folder, so other hosts are kept out by a
second one, on a file that names the host that has it.
"""

import fcntl
import os
import socket
import time
from contextlib import suppress
from pathlib import Path

import orjson

from hydrad import hook
from hydrad.errors import HydradError
from hydrad.protocol import encode
from hydrad.system.locks import has_local_locks, is_at, try_lock

HANDOVER_TIMEOUT = 5.0
HOST_FILE = "host.lock"
_OWN_FOLDER = "Give each host its own: set XDG_STATE_HOME to a folder on a local disk"


class StateDirLock:
    """The locks on a state directory."""

    def __init__(self, folder: Path, lock: int) -> None:
        """`lock` holds the folder's own lock. Raises HydradError if another host has the folder."""
        self.folder, self._lock = folder, lock
        self._host = _HostLock(folder / HOST_FILE)
        self._host.take()

    @classmethod
    def claim(cls, folder: Path) -> "StateDirLock":
        """Take the locks, after asking a daemon that was only started on demand to make way."""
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
            if not self._host.is_held():
                self._host.take()

    def close(self) -> None:
        self._host.release()
        os.close(self._lock)


class _HostLock:
    """The lock that other hosts see. Take it only while this host's lock on the folder is held."""

    def __init__(self, path: Path) -> None:
        self._path, self._name = path, socket.gethostname()
        self._fd: int | None = None

    def is_held(self) -> bool:
        """Tell whether the file is still ours. A host that is cut off from NFS loses its locks."""
        return (
            self._fd is not None
            and is_at(self._fd, self._path)
            and self._holder() in ("", self._name)
        )

    def take(self) -> None:
        """Raise HydradError if another host has it. A disk that takes no write needs no lock."""
        self._close()
        try:
            # NFS gives an exclusive lock only on a file that is open for writing.
            self._fd = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
        except OSError:
            return
        if why := self._lock(self._fd):
            self._close()
            raise HydradError(why)
        with suppress(OSError):
            os.ftruncate(self._fd, 0)
            os.write(self._fd, os.fsencode(self._name))
            os.fsync(self._fd)

    def release(self) -> None:
        with suppress(OSError):
            if self._fd is not None and self.is_held():
                os.ftruncate(self._fd, 0)
        self._close()

    def _lock(self, fd: int) -> str | None:
        """Lock the file. Returns why another host's daemon is in the way, if one is."""
        folder = self._path.parent
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not has_local_locks(fd):
                return None
        except BlockingIOError:
            return f"a daemon on {self._holder() or 'another host'} uses {folder}. {_OWN_FOLDER}"
        except OSError:  # the server has no lock service
            pass
        # No other host sees our lock, nor we theirs, so the name in the file has to do.
        if (holder := self._holder()) in ("", self._name):
            return None
        return (
            f"a daemon on {holder} uses {folder}, or has crashed there. {_OWN_FOLDER}. "
            f"If none runs there, delete {self._path}"
        )

    def _holder(self) -> str:
        """Return the host that the file names. It is opened anew, which bypasses NFS's cache."""
        with suppress(OSError), open(self._path, "rb") as file:
            return os.fsdecode(file.read(255)).strip()
        return ""

    def _close(self) -> None:
        if self._fd is not None:
            with suppress(OSError):
                os.close(self._fd)
            self._fd = None


def _refuses_to_yield(folder: Path) -> bool:
    """Ask the folder's daemon to leave. No answer is no refusal: it may be starting or stopping."""
    with suppress(OSError, ValueError), socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(1)
        hook.connect(connection, [str(folder / hook.SOCKET_NAME)])
        connection.sendall(encode({"op": "yield"}))
        return bool(orjson.loads(connection.recv(1 << 16))["type"] == "error")
    return False
