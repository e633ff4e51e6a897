"""The small files that some clients keep about each of their running processes."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from hydrad.sessions.observations import Turn
from hydrad.system.processes import Process


class Presence(NamedTuple):
    """The content of one process's file."""

    session: str
    turn: Turn | None
    process: Process | None  # None where its pid is not one that we can look up


class ProcessFiles(ABC):
    """Finds and reads the files that a client keeps about its running processes.

    The client removes its file when it exits, so a file that outlasts its process shows a death.
    """

    folder: str  # under the agent's home

    @abstractmethod
    def matches(self, file_name: str) -> bool: ...

    @abstractmethod
    def read(self, content: bytes) -> Presence:
        """Parse one file. Raises one of `jsonl.UNREADABLE`."""

    @abstractmethod
    def find_transcript(self, root: str, session: str) -> str | None:
        """Find the transcript of a session that has been silent too long for a sweep to open it."""
