"""Telling the clients' shared services, and other people's work in them, from a run's own."""

from collections.abc import Sequence
from itertools import chain

from hydrad.agents import AGENTS
from hydrad.agents.interface.agent import Agent
from hydrad.agents.interface.serving import Service
from hydrad.system.processes import ancestors_of, arguments_of, environment_of

SERVICES: dict[Agent, Service] = {x: x.service for x in AGENTS.values() if x.service}
# Marks a service's command, and all that it starts. The value is the id of that command's session.
OUTSIDE = "HYDRAD_OUTSIDE"


def service_running(argv: Sequence[str]) -> Agent | None:
    """Return the agent whose shared service a process with these arguments is part of."""
    return next((agent for agent, service in SERVICES.items() if service.is_process(argv)), None)


def is_from_service(run: str, pid: int) -> bool:
    """Tell whether a process has its HYDRAD_RUN, `run`, only by way of a shared service.

    A service that was started inside a run passes that run's id to everyone's jobs for as long as
    it lives. Those jobs are in no run.
    """
    for each in chain([pid], (ancestor.pid for ancestor in ancestors_of(pid))):
        if environment_of(each).get("HYDRAD_RUN") != run:
            break
        if service_running(arguments_of(each)):
            return True
    return False
