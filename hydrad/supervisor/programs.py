"""Finding the program that a command names, past the shims and the wrappers that call them."""

import os
import shutil

from hydrad.system.processes import arguments_of, is_shell, process_of

SHIMS = "hydrad-shims"  # the name of a run's folder of them
STARTED = "HYDRAD_STARTED"  # the process that we last made into a program, and that program


def find(name: str, mode: int = os.F_OK | os.X_OK) -> str | None:
    """Return the file that a shell would run for this name, but never one of our shims."""
    is_shim = os.path.basename(os.path.dirname(name)) == SHIMS
    return shutil.which(os.path.basename(name) if is_shim else name, mode, os.pathsep.join(_path()))


def find_for_shim(name: str) -> str | None:
    """Return the program that a shim stands in for.

    A user's wrapper may call the next program of its own name, and reach the shim. The wrapper is
    then skipped, or it would call itself for ever.
    """
    found = [file for folder in _path() if (file := shutil.which(name, path=folder or "."))]
    pid, _, started = os.environ.get(STARTED, "").partition(" ")
    wrapper = started if pid == str(os.getpid()) else calling_script()
    others = (file for file in found if not (wrapper and is_same(file, wrapper)))
    return next(others, found[0] if found else None)


def calling_script() -> str | None:
    """Return the shell script that started this process, if one did."""
    parent = process_of(os.getppid())
    words = arguments_of(parent.pid)[1:] if parent and is_shell(parent) else ()
    return next((word for word in words if word[:1] != "-"), None) if "-c" not in words else None


def is_same(file: str, other: str) -> bool:
    return os.path.realpath(file) == os.path.realpath(other)


def _path() -> list[str]:
    return [folder for folder in os.get_exec_path() if os.path.basename(folder) != SHIMS]
