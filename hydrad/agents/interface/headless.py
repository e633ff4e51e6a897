"""A client's headless command, taken apart so that its task can go on in another process."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Invocation(NamedTuple):
    """A command as a user would type it. `Launcher.launch` adds the hooks afterwards."""

    argv: Sequence[str]
    stdin: str = ""  # the only place for a prompt: `ps` shows an argument to every user
    env: Mapping[str, str] = {}


class Headless(ABC):
    task: str  # as far as the command line gives it; what comes on stdin is added to it
    input_timeout = math.inf  # seconds that it waits for stdin to begin; 0 if it reads none
    streams = False  # it prints events as they come, so no session's output may be held back

    @abstractmethod
    def afresh(self, prompt: str) -> Invocation:
        """Return a command for a new session: the user's, less flags that name or resume one."""

    @abstractmethod
    def resumed(self, session: str, prompt: str) -> Invocation:
        """Return a command that goes on with a session: the user's, with all its other flags.

        Attachments to the first prompt are left out, as the session holds them. Ask
        `hydrad.sources.has_session` first: a client may silently start a new session instead.
        """

    @abstractmethod
    def without_tools(self, session: str, prompt: str) -> Invocation:
        """Return a command for one more turn of a session, on the same model and without tools.

        Hooks refuse any tool that the command cannot turn off.
        """

    def with_bounded_retries(self, invocation: Invocation) -> Invocation:
        """Return a command whose client gives up on an outage in the end, so that a run can pause.

        A client that retries for ever, and writes nothing of it, looks like one that has stalled.
        """
        return invocation

    def input_variables(self, environ: Mapping[str, str]) -> Mapping[str, str]:
        """Return the variables to add to `environ`, so that the client cannot miss its stdin."""
        return {}

    def answer_in(self, output: str) -> str:
        """Return the model's words from the output of `without_tools`; empty if there are none."""
        return output
