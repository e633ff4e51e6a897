"""A power cut, as far as processes can be given one."""

import signal
from contextlib import suppress

import psutil


def cut_power(*pids):
    """End these processes and their descendants, so that none of them can react."""
    tops = [psutil.Process(pid) for pid in pids]
    trees = [process for top in tops for process in (top, *top.children(recursive=True))]
    for number in signal.SIGSTOP, signal.SIGKILL:
        for process in trees:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
