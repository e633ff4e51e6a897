"""Telling whether a client is on a subscription, which has a quota, or uses an API key."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from hydrad.sessions.login import Login


class ClientSetup(NamedTuple):
    """How a running client was started."""

    args: Sequence[str]  # after the program
    environ: Mapping[str, str]
    home: str  # the agent's own folder
    cwd: str | None
    provider: str  # where its hooks name one


class LoginRules(ABC):
    """These look only at which kind of credential is set. None is ever used, kept or sent."""

    shows_quota = False  # whether the client passes a subscription's quota on
    why_hidden = "it does not pass that on"  # completes "hydrad cannot see its quota: ..."

    @abstractmethod
    def login_of(self, client: ClientSetup) -> Login | None:
        """Return how the client pays. None if that depends on a provider that is not known yet."""
