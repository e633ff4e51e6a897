"""What /proc and the kernel say of other processes."""

import glob
import os
import socket
import struct
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

_CREDENTIALS = struct.Struct("iII")
_SHELLS = "sh", "bash", "dash", "zsh", "fish"


class Process(NamedTuple):
    """Process ids get reused, so one is known by its start time too."""

    pid: int
    started: int

    def started_at(self, now: float) -> float:
        """On the clock that `now` is from."""
        age = time.clock_gettime(time.CLOCK_BOOTTIME) - self.started / os.sysconf("SC_CLK_TCK")
        return now - age

    def is_alive(self) -> bool:
        stat = stat_of(self.pid)
        return stat is not None and stat.process == self and stat.state != "Z"

    def is_gone(self) -> bool:
        """For certain: /proc may be hidden from us, or we may have no descriptor to read it."""
        if stat := stat_of(self.pid):
            return stat.process != self or stat.state == "Z"
        try:
            os.kill(self.pid, 0)
        except OSError as error:
            return isinstance(error, ProcessLookupError)
        return False


class Stat(NamedTuple):
    process: Process
    state: str
    parent: int
    group: int
    foreground_group: int  # of its terminal; -1 if it has none
    cpu_seconds: float
    session: int = 0  # the pid of its session's leader
    terminal: int = 0  # the device that controls it; 0 if there is none


class Peer(NamedTuple):
    pid: int  # 0 if it is outside our pid namespace
    uid: int


@cache
def boot_id() -> str | None:
    """Return what tells this boot of the machine from any other."""
    with suppress(OSError), open("/proc/sys/kernel/random/boot_id") as file:
        return file.read().strip()
    return None


def process_from(stored: tuple[int, int], boot: str | None) -> Process:
    """Return a stored process. One from another boot is gone, whatever has its numbers now."""
    return Process(*stored) if boot in (None, boot_id()) else Process(stored[0], started=-1)


def stat_of(pid: int) -> Stat | None:
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            fields = file.read().rpartition(b")")[2].split()  # its name may hold anything
    except OSError:
        return None
    state, parent, group, session, terminal, foreground_group = fields[:6]
    process = Process(pid, int(fields[19]))
    cpu = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    groups = int(group), int(foreground_group)
    return Stat(process, state.decode(), int(parent), *groups, cpu, int(session), int(terminal))


def seconds_unstarved(before: Stat | None, after: Stat | None, passed: float) -> float:
    """Return how much of the time between two looks a process has had for its work.

    If it is waiting for a core, that is only the CPU time that it got.
    """
    if before and after and before.process == after.process and "R" in (before.state, after.state):
        return min(after.cpu_seconds - before.cpu_seconds, passed)
    return passed


def process_of(pid: int) -> Process | None:
    return stat.process if (stat := stat_of(pid)) else None


def parent_of(pid: int) -> Process | None:
    return process_of(stat.parent) if (stat := stat_of(pid)) else None


def ancestors_of(pid: int) -> Iterator[Process]:
    """The nearest first."""
    while parent := parent_of(pid):
        yield parent
        pid = parent.pid


def children_of(pid: int) -> list[Process]:
    """Return a process's children, without reading all of /proc where the kernel lists them."""
    if not os.path.exists(f"/proc/{pid}/task/{pid}/children"):
        return [x for x in descendants_of(pid) if (stat := stat_of(x.pid)) and stat.parent == pid]
    numbers: list[str] = []
    for listing in glob.iglob(f"/proc/{pid}/task/*/children"):
        with suppress(OSError), open(listing) as file:
            numbers += file.read().split()
    return [child for number in numbers if (child := process_of(int(number)))]


def descendants_of(*pids: int) -> list[Process]:
    children = defaultdict(list)
    for name in os.listdir("/proc"):
        if name.isdecimal() and (stat := stat_of(int(name))):
            children[stat.parent].append(stat.process)
    found = [child for pid in pids for child in children.pop(pid, [])]
    for process in found:
        found += children.pop(process.pid, [])
    return found


def arguments_of(pid: int) -> list[str]:
    return _words(f"/proc/{pid}/cmdline")


def environment_of(pid: int) -> dict[str, str]:
    """As it was at the start. Empty for another user's process."""
    return dict(entry.partition("=")[::2] for entry in _words(f"/proc/{pid}/environ"))


def reads_terminal(pid: int) -> bool | None:
    """Tell whether a process's standard input is a terminal. None if that cannot be seen."""
    try:
        return os.readlink(f"/proc/{pid}/fd/0").startswith(("/dev/pts/", "/dev/tty", "/dev/cons"))
    except OSError:
        return None


def is_shell(process: Process) -> bool:
    return any(os.path.basename(name) in _SHELLS for name in arguments_of(process.pid)[:1])


def peer_of(connection: socket.socket) -> Peer:
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    return Peer(*_CREDENTIALS.unpack(credentials)[:2])


def _words(path: str) -> list[str]:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read()).split("\0")[:-1]
    except OSError:
        return []
