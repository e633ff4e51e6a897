"""Giving pi hydrad's extension for good."""

from collections.abc import Mapping

from hydrad.agents.pi.launch import EXTENSION, FLOOR
from hydrad.agents.shared import plugins
from hydrad.agents.shared.own_files import OwnFilesInstaller


class ExtensionInstaller(OwnFilesInstaller):
    floor = FLOOR

    def files(self, hook: str) -> Mapping[str, bytes]:
        return {"extensions/hydrad.js": plugins.script(EXTENSION, hook, "install")}
