"""Giving pi hydrad's extension for good."""

from collections.abc import Mapping

from hydrad.agents.pi.launch import EXTENSION, FLOOR
from hydrad.agents.shared import plugins
from hydrad.agents.shared.drop_in_installer import DropInInstaller


class ExtensionInstaller(DropInInstaller):
    floor = FLOOR

    def files(self, hook: str) -> Mapping[str, bytes]:
        return {"extensions/hydrad.js": plugins.script(EXTENSION, hook, "install")}
