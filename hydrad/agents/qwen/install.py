"""Our hooks as an extension of Qwen Code."""

from collections.abc import Mapping

from hydrad.agents.qwen.hooks import installed_hooks
from hydrad.agents.qwen.launch import FLOOR
from hydrad.agents.qwen.settings import settings_files, switch_against_hooks
from hydrad.agents.shared import gemini_family
from hydrad.agents.shared.drop_in_installer import DropInInstaller


class ExtensionInstaller(DropInInstaller):
    floor = FLOOR

    def files(self, hook: str) -> Mapping[str, bytes]:
        documents = gemini_family.extension("qwen-extension.json", installed_hooks(hook))
        return gemini_family.as_files(documents)

    def switch_against_hooks(self) -> str | None:
        return switch_against_hooks(gemini_family.layers(settings_files(str(self.home), None)))
