"""The Linux calls that the supervisor's processes share."""

import ctypes
import os
import select
import signal
from collections.abc import Iterable
from contextlib import suppress

_LIBC = ctypes.CDLL(None, use_errno=True)
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_MFD_CLOEXEC = 1
_SIGINFO_SIZE = 128
_LONGEST_POLL = 86_400.0

_FAULTS = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL}
CATCHABLE = frozenset(signal.valid_signals() - _FAULTS - {signal.SIGKILL, signal.SIGSTOP})
OUR_OWN = frozenset({signal.SIGCHLD, signal.SIGPIPE})  # about us, and not for the command


class HeldSignals:
    """Blocks every signal, and leaves its handling alone, so that a child can have it as it was."""

    def __init__(self) -> None:
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, CATCHABLE)
        self._on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # or no status could be had

    def release(self) -> None:
        signal.signal(signal.SIGCHLD, self._on_child)
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)

    def release_for_exec(self) -> None:
        """Also undoes what Python does to signals when it starts."""
        for number in signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT:
            if number != signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, signal.SIG_DFL)
        self.release()


class SignalQueue:
    """Blocked signals, as a descriptor that can be waited on."""

    def __init__(self, numbers: Iterable[int] = CATCHABLE) -> None:
        mask = ctypes.create_string_buffer(128)
        for number in numbers:
            _LIBC.sigaddset(mask, int(number))
        self.fd: int = _LIBC.signalfd(-1, mask, os.O_CLOEXEC | os.O_NONBLOCK)
        if self.fd < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    def take(self) -> list[int]:
        try:
            infos = os.read(self.fd, 64 * _SIGINFO_SIZE)
        except BlockingIOError:
            return []
        return list(memoryview(infos).cast("I")[:: _SIGINFO_SIZE // 4])

    def close(self) -> None:
        os.close(self.fd)


def memory_file() -> int:
    """Python from conda-forge has no `os.memfd_create`."""
    fd: int = _LIBC.memfd_create(b"hydrad", _MFD_CLOEXEC)
    if fd < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return fd


def sync_file_system(folder: str) -> None:
    """Wait until all that was written to the folder's file system is on the disk."""
    with suppress(OSError):  # the command may have removed the folder
        fd = os.open(folder, os.O_RDONLY)
        _LIBC.syncfs(fd)
        os.close(fd)


def take_pending(number: int) -> bool:
    """True if this blocked signal had been sent to us."""
    return signal.sigtimedwait({number}, 0) is not None


def readable(fds: Iterable[int], seconds: float = _LONGEST_POLL) -> set[int]:
    poller = select.poll()
    for fd in fds:
        poller.register(fd, select.POLLIN)
    return {fd for fd, _ in poller.poll(min(max(seconds, 0), _LONGEST_POLL) * 1000)}


def adopt_orphans() -> None:
    """An agent's shell has a session of its own, so a process group would miss it."""
    _LIBC.prctl(_PR_SET_CHILD_SUBREAPER, 1)


def end_with_parent() -> None:
    _LIBC.prctl(_PR_SET_PDEATHSIG, int(signal.SIGTERM))


def send(pid: int, *numbers: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        for number in numbers:
            os.kill(pid, number)


def open_descriptors() -> list[int]:
    """Any of the first three that is closed is filled, for us alone: else ours would land there."""
    while (filler := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(filler)
    listed = map(int, os.listdir("/proc/self/fd"))
    return [fd for fd in listed if os.path.lexists(f"/proc/self/fd/{fd}")]


def let_go_of(fds: Iterable[int]) -> None:
    """Whoever reads a pipe, or waits for a lock, must not have to wait for us as well."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for fd in fds:
        os.dup2(nothing, fd, inheritable=False)
    os.close(nothing)
