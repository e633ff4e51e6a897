"""Telling from a client's child processes that a command has been approved."""

from hydrad.agents.interface import Agent
from hydrad.sessions.approvals import Approvals
from hydrad.system.processes import Process, children_of, environment_of


def were_approved(approvals: Approvals, agent: Agent, client: Process, now: float) -> bool:
    """Return True if the last of the commands that waited for approval is now running."""
    variable = agent.dialect.call_variable if agent.dialect else ""
    if not variable:
        return False
    started = {
        call: child.started_at(now)
        for child in sorted(children_of(client.pid), key=lambda child: child.started)
        if (call := environment_of(child.pid).get(variable))
    }
    return approvals.note_running(started)
