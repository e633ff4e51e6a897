"""Telling which process is an agent's client."""

from typing import NamedTuple

from hydrad.agents.interface.agent import Agent
from hydrad.agents.recognition import runs
from hydrad.agents.services import service_running
from hydrad.system.panes import pane_of
from hydrad.system.processes import (
    Process,
    ancestors_of,
    arguments_of,
    is_shell,
    parent_of,
)


class Client(NamedTuple):
    """The process behind a session."""

    process: Process
    is_agent: bool  # if not, it only calls the hooks, and its end says nothing of the session


def client_behind(agent: Agent, hook: int) -> Client | None:
    """Return the process that has started a hook, be it through shells.

    That is the agent's client if the first process that is no shell is one. Otherwise it is the
    nearest that does not just pass on a command: whatever calls the hooks may itself be a script.
    """
    nearest = None
    for process in ancestors_of(hook):
        if not is_shell(process):
            is_agent = runs(process.pid, agent)
            return Client(process if is_agent else nearest or process, is_agent)
        if nearest is None and not _only_runs_a_command(process):
            nearest = process
    return nearest and Client(nearest, is_agent=False)


def place_of(agent: Agent, client: Client | None) -> tuple[int | None, str | None]:
    """Return the `pid` and the `pane` for the record of a session that has this client.

    A shared service is no one session's process, and a server's pane shows none of its sessions.
    """
    if not (client and client.is_agent and client.process.is_alive()):
        return None, None
    pid = client.process.pid
    if service_running(argv := arguments_of(pid)):
        return None, None
    pane = None if agent.launcher and agent.launcher.is_server(argv) else pane_of(pid)
    return pid, pane.id if pane else None


def _only_runs_a_command(shell: Process) -> bool:
    """Tell whether a shell was given its command as an argument, or is a subshell."""
    argv, parent = arguments_of(shell.pid), parent_of(shell.pid)
    return bool({"-c", "-lc"} & {*argv[1:3]} or (parent and arguments_of(parent.pid) == argv))
