"""Our hooks as an extension of Gemini CLI, which runs those even in an untrusted folder."""

from collections.abc import Mapping

from hydrad.agents.gemini.hooks import installed_hooks
from hydrad.agents.gemini.launch import FLOOR, MANIFEST
from hydrad.agents.gemini.settings import settings_files, switch_against_hooks
from hydrad.agents.shared import extensions
from hydrad.agents.shared.own_files import OwnFilesInstaller


class ExtensionInstaller(OwnFilesInstaller):
    floor = FLOOR

    def files(self, hook: str) -> Mapping[str, bytes]:
        return extensions.as_files(extensions.extension(MANIFEST, installed_hooks(hook)))

    def switch_against_hooks(self) -> str | None:
        return switch_against_hooks(extensions.layers(settings_files(str(self.home), None)))
