"""Locks on folders. These work on a read-only disk too, but only among one host's processes."""

import errno
import fcntl
import os
from contextlib import suppress
from pathlib import Path

_LOCAL_LOCKS = {"nolock", "local_lock=flock", "local_lock=all"}  # options of an NFS mount


def try_lock(folder: Path) -> int | None:
    """The descriptor that holds the lock, or None if it is taken. Makes the folder if need be."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(fd)
        return None
    return fd


def is_at(fd: int, path: Path) -> bool:
    """False once the open file or folder has been moved, deleted or replaced."""
    try:
        return os.path.samestat(os.fstat(fd), os.stat(path))
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ESTALE):  # the last: by another host
            return False
        raise


def has_local_locks(fd: int) -> bool:
    """Tell whether a file is on an NFS mount that keeps its locks from the server."""
    with suppress(OSError):
        mounts = Path("/proc/self/mountinfo").read_text(errors="replace")
        return is_mounted_with_local_locks(os.fstat(fd).st_dev, mounts)
    return False


def is_mounted_with_local_locks(device: int, mountinfo: str) -> bool:
    number = f"{os.major(device)}:{os.minor(device)}"
    mounts = (line.split(" ") for line in mountinfo.splitlines())
    return any(x[2:3] == [number] and _LOCAL_LOCKS & {*x[-1].split(",")} for x in mounts)


def holds(pid: int, folder: Path) -> bool:
    """Is this the process that has the folder locked?"""
    with suppress(OSError):
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(OSError):
                if descriptor.samefile(folder):
                    return "FLOCK" in Path(f"/proc/{pid}/fdinfo/{descriptor.name}").read_text()
    return False
