"""The agents' clients on this machine."""

import os
import shutil
import subprocess
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor

from hydrad.agents import AGENTS, DEFAULT
from hydrad.agents.interface.agent import Agent

TIMEOUT = 10.0


def present(names: Collection[str] = ()) -> dict[Agent, str]:
    """The named agents, or else those that are here, each with what it prints for `--version`.

    On a machine that has none yet, the default one stands in.
    """
    chosen = [AGENTS[name] for name in names] or list(filter(_is_here, AGENTS.values()))
    with ThreadPoolExecutor() as pool:  # some take seconds to start
        return dict(pool.map(lambda agent: (agent, _version_output(agent)), chosen or [DEFAULT]))


def _is_here(agent: Agent) -> bool:
    if agent.launcher is None:
        return False
    folders = agent.home, agent.root
    return any(map(os.path.exists, folders)) or bool(shutil.which(agent.launcher.programs[0]))


def _version_output(agent: Agent) -> str:
    """Empty if its client is not on the PATH, or says nothing."""
    if agent.launcher is None:
        return ""
    command = agent.launcher.programs[0], "--version"
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=TIMEOUT
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.decode(errors="replace")
