"""How far a client is supported. The table in docs/reference/agents.md is checked against this."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from hydrad.errors import CannotGovern


class Support(NamedTuple):
    tested: str  # the version of the client that the conformance suite runs
    hides: str  # what the client does not show us, and so is missing from our figures
    refuses: Mapping[str, str] = {}  # the flags of `hydrad run` that it cannot be held to, and why

    def check(self, flags: Iterable[str]) -> None:
        for flag in flags:
            if flag in self.refuses:
                raise CannotGovern(f"{flag} cannot be held: {self.refuses[flag]}")
