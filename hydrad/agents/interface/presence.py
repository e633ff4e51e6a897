"""For a client that keeps a small file about each of its running processes."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from hydrad.sessions.observations import Turn
from hydrad.system.processes import Process


class Presence(NamedTuple):
    """What one such file says."""

    session: str
    turn: Turn | None
    process: Process | None  # None where its pid is not one that we can look up


class ProcessFiles(ABC):
    """The client removes the file when it exits, so one that outlasts its process shows a death."""

    folder: str  # under the agent's home

    @abstractmethod
    def matches(self, file_name: str) -> bool: ...

    @abstractmethod
    def read(self, content: bytes) -> Presence:
        """Raises one of `jsonl.UNREADABLE`."""

    @abstractmethod
    def find_transcript(self, root: str, session: str) -> str | None:
        """For a session that has been silent so long that no sweep would open its file."""
