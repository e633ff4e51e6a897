"""A client's shared service: a background process that works for all of a user's terminals."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from hydrad.system.processes import Process


class Job(NamedTuple):
    """A session that a service runs."""

    id: str
    process: Process
    stop: Sequence[str]  # the client's arguments that stop it, and keep its conversation


class Service(ABC):
    """Describes a service, so that a run can keep its own work out and leave others' alone.

    The service keeps the environment of whichever command starts it, and gives that to every job.
    """

    # Variables that keep a client from handing its session over.
    switched_off: Mapping[str, str] = MappingProxyType({})
    # Variables that go from a command to the jobs that it starts, and never to the service.
    job_variables: tuple[str, ...] = ()

    @abstractmethod
    def is_process(self, argv: Sequence[str]) -> bool:
        """Tell whether these are the arguments of one of the service's own processes."""

    @abstractmethod
    def is_command(self, argv: Sequence[str]) -> bool:
        """Tell whether a command of the client only starts, shows or drives the service."""

    def hides_work(self, argv: Sequence[str]) -> bool:
        """Tell whether such a command lets the service do work that `jobs_with` cannot find."""
        return False

    def jobs_with(self, folder: Path, home: Path) -> list[Job]:
        """Return the live jobs whose `job_variables` name something in a run's folder.

        `home` is the agent's own folder.
        """
        return []
