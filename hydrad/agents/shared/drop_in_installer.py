"""Installing into a client that takes hooks from files of their own, so that we edit none."""

import re
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import ClassVar

from hydrad.agents.interface.installing import RUN_INSTALL, Finding, Installer
from hydrad.agents.interface.launching import Floor
from hydrad.config import paths
from hydrad.errors import HydradError
from hydrad.system import edits
from hydrad.system.edits import Edit

_OUR_NAME = re.compile(rb"\bhydrad\b")


class DropInInstaller(Installer):
    floor: ClassVar[Floor]

    @abstractmethod
    def files(self, hook: str) -> Mapping[str, bytes]:
        """Return the files' contents by their paths under the agent's home, in writing order.

        Each must contain the word hydrad, by which it is known as ours.
        """

    def switch_against_hooks(self) -> str | None:
        """Return the user's setting that turns the client's hooks off, if there is one."""
        return None

    def installing(self, hook: Path, version_output: str) -> list[Edit]:
        if complaint := self.floor.complaint(version_output):
            self.warnings.append(f"{complaint}. It was given no hooks.")
            return []
        wanted, why = self.files(str(hook)), f"hooks for {self.floor.title}"
        found = self._found()
        if foreign := [name for name, data in found.items() if data and not _OUR_NAME.search(data)]:
            raise HydradError(f"{self.home / foreign[0]} is not hydrad's; move it away")
        shown = [f"+ {hook}"]
        return [Edit(self.home / name, found[name], wanted[name], why, shown) for name in wanted]

    def uninstalling(self) -> list[Edit]:
        return [
            Edit(self.home / name, data, None, tidies_below=self.home)
            for name, data in reversed(self._found().items())
            if data and _OUR_NAME.search(data)
        ]

    def examine(self, version_output: str) -> Iterator[Finding]:
        found, title = self._found(), self.floor.title
        place = self.home / next(iter(found))
        if complaint := self.floor.complaint(version_output):
            yield Finding("problem", "hooks", complaint, f"upgrade it, and {RUN_INSTALL}")
        elif not any(found.values()):
            yield Finding("problem", "hooks", f"{title} has no hooks of hydrad's", RUN_INSTALL)
        elif found != self.files(str(paths.hook_script())):
            text = f"{place} was changed, or is from another installation"
            yield Finding("problem", "hooks", text, RUN_INSTALL)
        elif switch := self.switch_against_hooks():
            yield Finding("problem", "hooks", f"{switch} switches {title}'s hooks off", "remove it")
        else:
            yield Finding("ok", "hooks", str(place))

    def _found(self) -> dict[str, bytes | None]:
        return {name: edits.read(self.home / name) for name in self.files("")}
