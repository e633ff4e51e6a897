"""Gemini CLI's settings and `.env` files, and what they say of hooks."""

import os
from pathlib import Path

from hydrad.agents.interface.launching import Host
from hydrad.agents.shared import env_files
from hydrad.agents.shared.env_files import Environment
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


def loaded_environment(host: Host, settings: Layers) -> Environment:
    """Return the client's variables in a trusted folder, where it loads the nearest `.env` file."""
    at_home = Path(host.home, ".env"), Path(host.home).with_name(".env")
    files = [*env_files.upwards(host.cwd, ".gemini"), *filter(os.path.exists, at_home)]
    if setting(settings, "advanced.ignoreLocalEnv"):
        files = [file for file in files if file.parent.name == ".gemini" or file in at_home]
    excluded = setting(settings, "advanced.excludedEnvVars")
    environ = Environment(host.environ)
    for file in files[:1]:
        for name, value in env_files.variables_in(file).items():
            if name not in environ and not env_files.is_excluded(name, file, ".gemini", excluded):
                environ.load(name, value, file)
    return environ
