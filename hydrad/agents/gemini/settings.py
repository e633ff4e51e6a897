"""Gemini CLI's settings files, and what they say of hooks and of compression."""

from hydrad.agents.shared.gemini_family import NAME, Layers, SettingsPlaces, setting

settings_files = SettingsPlaces(
    system_folder="/etc/gemini-cli",
    project_folder=".gemini",
    system_variable="GEMINI_CLI_SYSTEM_SETTINGS_PATH",
    defaults_variable="GEMINI_CLI_SYSTEM_DEFAULTS_PATH",
).files


def switch_against_hooks(settings: Layers) -> str | None:
    disabled = (setting([layer], "hooksConfig.disabled") for layer in settings)  # these add up
    switches = {
        "hooksConfig.enabled": setting(settings, "hooksConfig.enabled") is False,
        "hooksConfig.disabled": any(isinstance(x, list) and NAME in x for x in disabled),
        "security.allowedExtensions": bool(setting(settings, "security.allowedExtensions")),
    }
    return next((f"the setting {name}" for name, is_set in switches.items() if is_set), None)
