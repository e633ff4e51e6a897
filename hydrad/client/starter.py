"""Starting the one daemon of a state directory, for whoever needs it and finds it gone."""

import os
import subprocess
import sys
import time
from pathlib import Path

from hydrad.errors import HydradError
from hydrad.hook import RESTART_AFTER
from hydrad.system.locks import try_lock

DIAGNOSTICS = "daemon.log"
_DAEMON = "-Pm", "hydrad.daemon"
_LARGEST_DIAGNOSTICS = 1 << 20
_NOT_INHERITED = ("HYDRAD_RUN", "HYDRAD_SUPERVISED", "NOTIFY_SOCKET", "LISTEN_", "WATCHDOG_")


class CannotStart(HydradError):
    """The state directory cannot be used, or the daemon that was started has failed."""


class Starter:
    """Call `start_if_due` between the tries to connect. It starts one daemon at a time."""

    def __init__(self, state_dir: Path) -> None:
        self._state_dir = state_dir
        self._daemon: subprocess.Popen[bytes] | None = None
        self._due_at = 0.0

    def hold_off(self) -> None:
        """Give a daemon that has just gone the time to come back by itself."""
        self._due_at = time.monotonic() + RESTART_AFTER

    def start_if_due(self, resuming: bool) -> subprocess.Popen[bytes] | None:
        """Start a daemon unless one is on its way, and return its process. Raises CannotStart."""
        if self._daemon:
            if (status := self._daemon.poll()) is None:
                return None
            self._daemon = None
            if status > 0:
                self.hold_off()
                raise CannotStart(_last_diagnostic(self._state_dir))
        if time.monotonic() < self._due_at:
            return None
        try:
            self._daemon = _start_daemon(self._state_dir, resuming)
        except OSError as error:
            raise CannotStart(f"cannot use {self._state_dir}: {error.strerror}") from None
        if self._daemon:
            self.hold_off()
        return self._daemon


def _start_daemon(state_dir: Path, resuming: bool) -> subprocess.Popen[bytes] | None:
    """Start a daemon. Returns None if one has the folder already, and raises OSError.

    The lock is taken here and handed on, so that of many who find the daemon gone only one starts
    it. With `resuming`, runs are under way, and a mistake in the settings must not end them.
    """
    if (lock := try_lock(state_dir)) is None:
        return None
    env = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
    try:
        with open(state_dir / DIAGNOSTICS, "ab", opener=_for_owner) as diagnostics:
            if diagnostics.tell() > _LARGEST_DIAGNOSTICS:
                diagnostics.truncate(0)
            return subprocess.Popen(
                [sys.executable, *_DAEMON, state_dir, str(lock), str(int(resuming))],
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=diagnostics,
                pass_fds=[lock],
                start_new_session=True,
            )
    finally:
        os.close(lock)


def is_daemon_of(pid: int, state_dir: Path) -> bool:
    """Tell whether a process is a daemon that was started on demand for this folder."""
    try:
        words = Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")
    except OSError:
        return False
    return words[1:4] == list(map(os.fsencode, (*_DAEMON, str(state_dir))))


def _last_diagnostic(state_dir: Path) -> str:
    """Return why a daemon that was started here has exited."""
    try:
        lines = (state_dir / DIAGNOSTICS).read_text(errors="replace").splitlines()
    except OSError:
        lines = []
    return lines[-1].removeprefix("hydrad: ") if lines else "it gave no reason"


def _for_owner(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
