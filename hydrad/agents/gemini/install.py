"""Our hooks as an extension of Gemini CLI, which runs those even in an untrusted folder."""

from collections.abc import Mapping

from hydrad.agents.gemini.hooks import installed_hooks
from hydrad.agents.gemini.launch import FLOOR, MANIFEST
from hydrad.agents.gemini.settings import settings_files, switch_against_hooks
from hydrad.agents.shared import gemini_family
from hydrad.agents.shared.drop_in_installer import DropInInstaller


class ExtensionInstaller(DropInInstaller):
    floor = FLOOR

    def files(self, hook: str) -> Mapping[str, bytes]:
        return gemini_family.as_files(gemini_family.extension(MANIFEST, installed_hooks(hook)))

    def switch_against_hooks(self) -> str | None:
        return switch_against_hooks(gemini_family.layers(settings_files(str(self.home), None)))
