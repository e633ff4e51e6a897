"""Telling from a client's child processes that a command has been approved."""

from hydrad.agents import AGENTS
from hydrad.sessions.approvals import ANY_CALL
from hydrad.sessions.session import Session
from hydrad.system.processes import Process, children_of, environment_of


def was_approved(session: Session, client: Process, now: float) -> bool:
    """Return True if the last of the commands that waited for approval is now running."""
    if (dialect := AGENTS[session.agent].dialect) is None:
        return False
    started: dict[str, float] = {}
    for child in sorted(children_of(client.pid), key=lambda child: child.started):
        variables = environment_of(child.pid)
        if variables.get(dialect.session_variable) == session.id:
            started[variables.get(dialect.call_variable, ANY_CALL)] = child.started_at(now)
    return session.activity.approvals.note_running(started)
