"""Giving OpenCode hydrad's plugin for good."""

import os
from collections.abc import Mapping

from hydrad.agents.opencode.launch import PLUGIN, is_pure
from hydrad.agents.opencode.layout import FLOOR
from hydrad.agents.shared import plugins
from hydrad.agents.shared.drop_in_installer import DropInInstaller


class PluginInstaller(DropInInstaller):
    floor = FLOOR

    def files(self, hook: str) -> Mapping[str, bytes]:
        return {"plugins/hydrad.js": plugins.script(PLUGIN, hook, "install")}

    def switch_against_hooks(self) -> str | None:
        return "OPENCODE_PURE" if is_pure(os.environ) else None
