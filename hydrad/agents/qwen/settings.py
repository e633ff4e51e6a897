"""Qwen Code's settings files, and what they say of hooks and of compaction."""

from hydrad.agents.shared.gemini_family import Layers, SettingsPlaces, setting

DEFAULTS_VARIABLE = "QWEN_CODE_SYSTEM_DEFAULTS_PATH"

settings_files = SettingsPlaces(
    system_folder="/etc/qwen-code",
    project_folder=".qwen",
    system_variable="QWEN_CODE_SYSTEM_SETTINGS_PATH",
    defaults_variable=DEFAULTS_VARIABLE,
).files


def switch_against_hooks(settings: Layers) -> str | None:
    names = "disableAllHooks", "tools.executionSandbox"
    return next((f"the setting {name}" for name in names if setting(settings, name)), None)
