"""A client's headless command, taken apart so that its task can go on in a fresh session."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Invocation(NamedTuple):
    """As a user would start the client. `Launcher.launch` adds the hooks afterwards."""

    argv: Sequence[str]
    stdin: str = ""  # the better place for a prompt: an argument is short, and `ps` shows it
    env: Mapping[str, str] = {}


class Headless(ABC):
    task: str  # as far as the command line gives it; what comes on stdin is added to it
    input_patience = math.inf  # seconds that it waits for stdin to begin; 0 if it reads none
    streams = False  # it prints events as they come, so no session's output may be held back

    @abstractmethod
    def afresh(self, prompt: str) -> Invocation:
        """A new session with the user's flags, less those that name or resume a session."""

    @abstractmethod
    def without_tools(self, session: str, prompt: str) -> Invocation:
        """One more turn of that session, on the same model. Hooks refuse any tool that is left."""

    def answer_in(self, output: str) -> str:
        """The model's words in what `without_tools` printed; empty if there are none."""
        return output
