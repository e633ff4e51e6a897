"""Our hooks as an extension of Qwen Code."""

from collections.abc import Mapping

from hydrad.agents.qwen.hooks import installed_hooks
from hydrad.agents.qwen.launch import FLOOR
from hydrad.agents.qwen.settings import settings_files, switch_against_hooks
from hydrad.agents.shared import extensions
from hydrad.agents.shared.own_files import OwnFilesInstaller


class ExtensionInstaller(OwnFilesInstaller):
    floor = FLOOR

    def files(self, hook: str) -> Mapping[str, bytes]:
        documents = extensions.extension("qwen-extension.json", installed_hooks(hook))
        return extensions.as_files(documents)

    def switch_against_hooks(self) -> str | None:
        return switch_against_hooks(extensions.layers(settings_files(str(self.home), None)))
