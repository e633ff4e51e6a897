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
    """Blocks every signal without changing its handler, so a child can inherit both unchanged."""

    def __init__(self) -> None:
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, CATCHABLE)
        self._on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # or no status could be had

    def release(self) -> None:
        """Restore the signal mask and the handler of SIGCHLD."""
        signal.signal(signal.SIGCHLD, self._on_child)
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)

    def release_for_exec(self) -> None:
        """Do as `release` does, and also undo the handlers that Python sets at its start."""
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
        """Return the numbers of the signals that have come since the last call."""
        try:
            infos = os.read(self.fd, 64 * _SIGINFO_SIZE)
        except BlockingIOError:
            return []
        return list(memoryview(infos).cast("I")[:: _SIGINFO_SIZE // 4])

    def close(self) -> None:
        os.close(self.fd)


def memory_file() -> int:
    """Return a file that lives only in memory. conda-forge's Python lacks `os.memfd_create`."""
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
    """Consume a blocked signal, and return whether it was pending."""
    return signal.sigtimedwait({number}, 0) is not None


def readable(fds: Iterable[int], seconds: float = _LONGEST_POLL) -> set[int]:
    """Wait until any of the descriptors can be read, and return those that can."""
    poller = select.poll()
    for fd in fds:
        poller.register(fd, select.POLLIN)
    return {fd for fd, _ in poller.poll(min(max(seconds, 0), _LONGEST_POLL) * 1000)}


def adopt_orphans() -> None:
    """Become the parent of each descendant whose own parent exits.

    A process group would not do: an agent's shell has a session of its own.
    """
    _LIBC.prctl(_PR_SET_CHILD_SUBREAPER, 1)


def end_with_parent() -> None:
    """Have the kernel send this process SIGTERM when its parent dies."""
    _LIBC.prctl(_PR_SET_PDEATHSIG, int(signal.SIGTERM))


def send(pid: int, *numbers: int) -> None:
    """Send signals to a process, unless it is gone or is another user's."""
    with suppress(ProcessLookupError, PermissionError):
        for number in numbers:
            os.kill(pid, number)


def open_descriptors() -> list[int]:
    """Return this process's open descriptors.

    A closed stdin, stdout or stderr is first opened on /dev/null, or one of our own pipes would get
    its number. The command does not inherit that.
    """
    while (filler := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(filler)
    listed = map(int, os.listdir("/proc/self/fd"))
    return [fd for fd in listed if os.path.lexists(f"/proc/self/fd/{fd}")]


def release_descriptors(fds: Iterable[int]) -> None:
    """Point descriptors at /dev/null, so that nobody waits for our copy of a pipe or a lock."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for fd in fds:
        os.dup2(nothing, fd, inheritable=False)
    os.close(nothing)
