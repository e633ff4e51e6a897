"""Telling the agents' clients from other programs. A name only makes a program a candidate."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hydrad.agents import AGENTS
from hydrad.agents.interface.agent import Agent
from hydrad.agents.interface.launching import Launcher
from hydrad.system.files import settings_in
from hydrad.system.processes import arguments_of, environment_of

LAUNCHERS: dict[Agent, Launcher] = {x: x.launcher for x in AGENTS.values() if x.launcher}

_BY_NAME = {name: agent for agent, x in LAUNCHERS.items() for name in x.programs}
_BY_INNER_SCRIPT = {name: x for x in LAUNCHERS if x.dialect for name in x.dialect.callers}
_INTERPRETERS = "node", "nodejs", "bun"
_DEEPEST_IN_A_PACKAGE = 4  # folders, as in vendor/<platform>/bin/
_LONGEST_WRAPPER = 1 << 16  # bytes


class Candidate(NamedTuple):
    """A running program that has the name of an agent's client."""

    agent: Agent
    argv: Sequence[str]  # without an interpreter and its options
    file: str  # the binary, or the script that the interpreter runs
    is_script: bool

    @property
    def is_renamed(self) -> bool:
        """Tell whether it is a script that has taken the client's name, which hides its file."""
        return not self.is_script and os.path.basename(self.file) in _INTERPRETERS


def agent_named(program: str) -> Agent | None:
    """Return the agent whose client has this file's name, or that of the file that it links to."""
    return _by_name(program) or _by_name(os.path.realpath(program))


def candidate_in(pid: int) -> Candidate | None:
    """Return what a process runs, if that has the name of a client."""
    argv = arguments_of(pid)
    if is_script := bool(argv) and os.path.basename(argv[0]) in _INTERPRETERS:
        argv = argv[next((i for i, x in enumerate(argv) if i and x[:1] != "-"), len(argv)) :]
    if not argv or (agent := _by_name(argv[0])) is None:
        return None
    file = os.path.join(f"/proc/{pid}/cwd", argv[0]) if is_script else f"/proc/{pid}/exe"
    try:
        file = os.path.realpath(file)
    except OSError:  # it has exited, or is another user's, as under sudo
        file = os.path.realpath(argv[0]) if os.path.isabs(argv[0]) else ""
    return Candidate(agent, argv, file, is_script)


def runs(pid: int, agent: Agent) -> bool:
    """Tell whether a process runs a program with the name of an agent's client."""
    return (found := candidate_in(pid)) is not None and found.agent is agent


def is_in_package(agent: Agent, file: str) -> bool:
    """Tell whether a file is part of one of the npm packages of an agent's client."""
    return _package_of(agent, file) is not None


def release_running(agent: Agent, pid: int) -> str | None:
    """Return the version of a running client, if its npm package states one.

    A client may hide its command line, so the program on its PATH is the second choice.
    """
    candidate, folders = candidate_in(pid), environment_of(pid).get("PATH", "").split(os.pathsep)
    on_path = (f"{folder}/{LAUNCHERS[agent].programs[0]}" for folder in folders if folder)
    for file in (candidate.file if candidate else "", *filter(os.path.exists, on_path)):
        if package := _package_of(agent, file):
            return str(package.get("version"))[:40]
    return None


def is_client(agent: Agent, file: str, prints: Callable[[Sequence[str], str], bool]) -> bool:
    """Tell whether a file that has the name of an agent's client is that client, or starts it.

    Its npm package shows that. Otherwise it is asked, as a wrapper passes the question on.
    `prints` runs a command, and tells whether it prints some text.
    """
    if is_in_package(agent, file):
        return True
    if not _may_start(LAUNCHERS[agent].programs[0], file):
        return False
    flag, text = LAUNCHERS[agent].signature
    return prints([file, flag], text)


def _package_of(agent: Agent, file: str) -> dict[str, Any] | None:
    for folder in Path(os.path.realpath(file)).parents[:_DEEPEST_IN_A_PACKAGE] if file else ():
        package = settings_in(f"{folder}/package.json")
        if isinstance(name := package.get("name"), str):
            return package if name.partition("-linux")[0] in LAUNCHERS[agent].packages else None
    return None


def _may_start(name: str, file: str) -> bool:
    """Return False for a script that neither mentions a client nor passes its arguments on."""
    try:
        with open(file, "rb") as opened:
            start = opened.read(_LONGEST_WRAPPER)
    except OSError:
        return True
    is_small_script = len(start) < _LONGEST_WRAPPER and not start.startswith(b"\x7fELF")
    signs = rf"\b{re.escape(name)}\b|\$\{{?@|\bargv\b|\bexec\b"
    return not is_small_script or re.search(signs.encode(), start, re.IGNORECASE) is not None


def _by_name(path: str) -> Agent | None:
    *folders, name = path.split("/")
    if name.startswith("."):  # Nix moves `x` to `.x-wrapped`, and puts a wrapper in its place
        name = name[1:].removesuffix("-wrapped")
    return _BY_NAME.get(name) or _BY_INNER_SCRIPT.get("/".join([*folders[-1:], name]))
