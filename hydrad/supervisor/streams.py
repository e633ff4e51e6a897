"""The input and output of a run's attempts, which are kept in memory and never on a disk."""

import fcntl
import math
import os
import shutil
import stat
import time
from contextlib import suppress

from hydrad.protocol.display import printable
from hydrad.supervisor import kernel
from hydrad.supervisor.link import Wait


def say(notice: str) -> None:
    """Tell the user something on standard error, unless that is closed or full."""
    with suppress(OSError):
        os.write(2, f"hydrad: {printable(notice)}\n".encode())


def read_input(wait: Wait, timeout: float) -> str:
    """Return all of standard input, or nothing if none has come within the timeout."""
    pieces, give_up_at = [], time.monotonic() + timeout
    while (left := give_up_at - time.monotonic()) > 0:
        if wait(0, left):
            if not (piece := os.read(0, 1 << 16)):
                break
            pieces.append(piece)
            give_up_at = math.inf
    return b"".join(pieces).decode(errors="surrogateescape")


def as_input(text: str) -> int:
    """Return a descriptor from which the text can be read.

    It is a pipe if the text fits in one: a client that waits only briefly may miss a file.
    """
    data = text.encode(errors="surrogateescape")
    reading, writing = os.pipe()
    with open(writing, "wb") as pipe, suppress(OSError):
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, len(data))
        pipe.write(data)
        return reading
    os.close(reading)
    with open(file := kernel.memory_file(), "wb", closefd=False) as filling:
        filling.write(data)
        filling.seek(0)
    return file


def emptied(file: int) -> int:
    """Empty a file in memory, and return it."""
    os.ftruncate(file, 0)
    os.lseek(file, 0, os.SEEK_SET)
    return file


def text_in(file: int) -> str:
    return os.pread(file, os.fstat(file).st_size, 0).decode(errors="replace")


def save_output(output: int) -> None:
    """If standard output is a file, put the last attempt's output on its disk now.

    Anything else could block, and is left to `print_output` at the very end.
    """
    with suppress(OSError):
        if stat.S_ISREG(os.fstat(1).st_mode):
            print_output(os.dup(output))
            emptied(output)
            os.fsync(1)


def print_output(output: int) -> None:
    """Print the last attempt's output as the run's. Two JSON results, say, would be no JSON."""
    with (
        open(output, "rb") as held,
        suppress(OSError),
        open(1, "wb", closefd=False) as stdout,
    ):
        held.seek(0)
        shutil.copyfileobj(held, stdout)
