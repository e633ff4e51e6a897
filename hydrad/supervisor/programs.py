"""Telling the agents' clients from other programs."""

import os
import shutil
from collections.abc import Sequence

from hydrad.agents import AGENTS
from hydrad.agents.interface.agent import Agent
from hydrad.agents.interface.launching import Launcher
from hydrad.system.processes import arguments_of, is_shell, process_of

SHIMS = "hydrad-shims"  # the name of a run's folder of them
STARTED = "HYDRAD_STARTED"  # the process that we last made into a program, and that program
LAUNCHERS: dict[Agent, Launcher] = {x: x.launcher for x in AGENTS.values() if x.launcher}

_BY_PROGRAM = {name: agent for agent, x in LAUNCHERS.items() for name in x.programs}
_INTERPRETERS = "node", "nodejs", "bun"


def find(name: str, mode: int = os.F_OK | os.X_OK) -> str | None:
    """As a shell would, but never a shim."""
    is_shim = os.path.basename(os.path.dirname(name)) == SHIMS
    return shutil.which(os.path.basename(name) if is_shim else name, mode, os.pathsep.join(_path()))


def find_for_shim(name: str) -> str | None:
    """A wrapper that calls the next program of its name gets the shim, and must not get itself."""
    found = [file for folder in _path() if (file := shutil.which(name, path=folder or "."))]
    pid, _, started = os.environ.get(STARTED, "").partition(" ")
    wrapper = started if pid == str(os.getpid()) else calling_script()
    others = (file for file in found if not (wrapper and is_same(file, wrapper)))
    return next(others, found[0] if found else None)


def calling_script() -> str | None:
    """The shell script that started this process."""
    parent = process_of(os.getppid())
    words = arguments_of(parent.pid)[1:] if parent and is_shell(parent) else ()
    return next((word for word in words if word[:1] != "-"), None) if "-c" not in words else None


def is_same(file: str, other: str) -> bool:
    return os.path.realpath(file) == os.path.realpath(other)


def _path() -> list[str]:
    return [folder for folder in os.get_exec_path() if os.path.basename(folder) != SHIMS]


def agent_of(program: str) -> Agent | None:
    name = os.path.basename(program)
    return _BY_PROGRAM.get(name) or _BY_PROGRAM.get(os.path.basename(os.path.realpath(program)))


def agent_running(argv: Sequence[str]) -> tuple[Agent, Sequence[str]] | None:
    """From a process's arguments. Also returns those, less an interpreter and its options."""
    if argv and os.path.basename(argv[0]) in _INTERPRETERS:
        argv = argv[next((i for i, x in enumerate(argv) if i and x[:1] != "-"), len(argv)) :]
    agent = _BY_PROGRAM.get(os.path.basename(argv[0])) if argv else None
    return (agent, argv) if agent else None
