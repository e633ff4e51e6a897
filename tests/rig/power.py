"""A power cut, as far as processes can be given one."""

import signal
from contextlib import suppress

import psutil


def cut_power(*pids):
    """End these processes and their descendants, so that none of them can react."""
    stopped = {}
    while new := [process for process in _trees(pids) if process not in stopped]:
        _send(signal.SIGSTOP, new)  # one of them may have started another meanwhile
        stopped |= dict.fromkeys(new)
    _send(signal.SIGKILL, reversed(stopped))  # the kernel wakes a stopped group that is orphaned


def _trees(pids):
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            top = psutil.Process(pid)
            yield from (top, *top.children(recursive=True))


def _send(number, processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
