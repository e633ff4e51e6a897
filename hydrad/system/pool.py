"""Sharing long jobs out among the cores, with the results in their first order."""

import fcntl
import multiprocessing
import os
import signal
import sys
import termios
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from multiprocessing.connection import Connection
from typing import TypeVar

from msgspec.msgpack import Decoder, encode

from hydrad.errors import HydradError

T = TypeVar("T")

MOST_WORKERS = 16
PIPE_SIZE = 1 << 20  # the most that Linux allows
LEAD = 8 << 20  # bytes by which a worker can be ahead of a busy reader, which bounds the memory


@contextmanager
def in_pool(jobs: Sequence[tuple[int, Iterator[T]]], decoder: Decoder[T]) -> Iterator[Iterator[T]]:
    """The items of one job after the other. A job is its size, and a generator not yet started."""
    context = multiprocessing.get_context("fork")
    loads = [0] * min(len(os.sched_getaffinity(0)), len(jobs), MOST_WORKERS)
    workers_of_jobs = []
    for size, _ in jobs:
        workers_of_jobs.append(worker := loads.index(min(loads)))
        loads[worker] += size
    receivers: list[Connection] = []
    processes = []

    def work(worker: int, sender: Connection) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        for receiver in receivers:
            receiver.close()
        with suppress(BrokenPipeError):
            own = (job for owner, job in zip(workers_of_jobs, jobs, strict=True) if owner == worker)
            _send_all(sender, (x for _, items in own for x in chain(map(encode, items), [b""])))

    def results() -> Iterator[T]:
        try:
            for worker in workers_of_jobs:
                yield from map(decoder.decode, iter(receivers[worker].recv_bytes, b""))
        except (EOFError, OSError):
            raise HydradError("a process that was reading the files died") from None

    try:
        for worker in range(len(loads)):
            receiver, sender = context.Pipe(duplex=False)
            receivers.append(receiver)
            with suppress(OSError):
                fcntl.fcntl(sender, fcntl.F_SETPIPE_SZ, PIPE_SIZE)
            with sender:
                (process := context.Process(target=work, args=(worker, sender))).start()
            processes.append(process)
        yield results()
    finally:
        for process in processes:
            process.kill()
            process.join()
        for receiver in receivers:
            receiver.close()


def _send_all(sender: Connection, messages: Iterable[bytes]) -> None:
    """Send each message once the pipe has room for it, and go on making the next meanwhile."""
    room = fcntl.fcntl(sender, fcntl.F_GETPIPE_SZ) // 2  # its pages are seldom full
    backlog, ahead = deque[bytes](), 0
    for message in messages:
        backlog.append(message)
        ahead += len(message)
        while backlog and (ahead > LEAD or _unread(sender) <= max(room - len(backlog[0]), 0)):
            ahead -= len(backlog[0])
            sender.send_bytes(backlog.popleft())
    for message in backlog:
        sender.send_bytes(message)


def _unread(pipe: Connection) -> int:
    return int.from_bytes(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)), sys.byteorder)
