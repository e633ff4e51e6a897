"""Putting hydrad's hooks into a client's own settings for good, and checking on them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from hydrad.system.edits import Edit

RUN_INSTALL = "run `hydrad install`"


class Finding(NamedTuple):
    """One line of `hydrad doctor`."""

    verdict: Literal["ok", "note", "problem"]
    subject: str
    text: str
    fix: str = ""


class Installer(ABC):
    """Works out the edits that install or remove our hooks, and writes nothing itself.

    The constructor raises HydradError if the client's settings cannot be used.
    """

    next_step = ""  # what the user must do before new hooks run, if a restart is not enough

    def __init__(self, home: Path) -> None:
        self.home = home
        self.warnings: list[str] = []

    @abstractmethod
    def installing(self, hook: Path, version_output: str) -> list[Edit]:
        """Return the edits that install the hooks.

        `version_output` is what the client prints for `--version`, if it is on the PATH.
        """

    @abstractmethod
    def uninstalling(self) -> list[Edit]: ...

    @abstractmethod
    def examine(self, version_output: str) -> Iterator[Finding]: ...
