"""Qwen Code's settings and `.env` files, and what they say of hooks."""

import os
from pathlib import Path

from hydrad.agents.interface.launching import Host
from hydrad.agents.shared import env_files
from hydrad.agents.shared.env_files import Environment
from hydrad.agents.shared.gemini_family import Layers, SettingsPlaces, layers, setting

DEFAULTS_VARIABLE = "QWEN_CODE_SYSTEM_DEFAULTS_PATH"
_SYSTEM_VARIABLE = "QWEN_CODE_SYSTEM_SETTINGS_PATH"
_HOME_VARIABLE = "QWEN_HOME"
# Of the variables that we look at, the client takes these from no file of a project.
_NOT_FROM_A_PROJECT = "QWEN_SANDBOX", _HOME_VARIABLE, _SYSTEM_VARIABLE, DEFAULTS_VARIABLE
_NOT_FROM_ANY_FILE = ("SANDBOX",)

settings_files = SettingsPlaces(
    system_folder="/etc/qwen-code",
    project_folder=".qwen",
    system_variable=_SYSTEM_VARIABLE,
    defaults_variable=DEFAULTS_VARIABLE,
).files


def switch_against_hooks(settings: Layers) -> str | None:
    names = "disableAllHooks", "tools.executionSandbox"
    return next((f"the setting {name}" for name in names if setting(settings, name)), None)


def loaded(host: Host) -> tuple[Layers, Environment]:
    """Return the client's settings, and its variables once it has loaded its files.

    The first value wins: that of the process, of the project's nearest `.env` file, of those in the
    user's home, and then of the setting `env`.
    """
    users_home = Path(host.environ.get("HOME") or Path.home())
    home = _home(host, users_home)
    settings = layers(settings_files(str(home), host.cwd, host.environ))
    at_home = home / ".env", users_home / ".qwen/.env", users_home / ".env"
    nearest = next(env_files.upwards(host.cwd, ".qwen", up_to=users_home), None)
    environ, excluded = Environment(host.environ), setting(settings, "advanced.excludedEnvVars")

    def load(name: str, value: str, source: object) -> None:
        is_barred = name in _NOT_FROM_A_PROJECT and source not in at_home
        if not (environ.get(name) or is_barred or name in _NOT_FROM_ANY_FILE):
            environ.load(name, value, source)

    if nearest:
        for name, value in env_files.variables_in(nearest).items():
            if not env_files.is_excluded(name, nearest, ".qwen", excluded):
                load(name, value, nearest)
    for file in at_home:
        for name, value in env_files.variables_in(file).items():
            load(name, value, file)
    for layer in reversed(settings):
        for name, value in (table if isinstance(table := layer.get("env"), dict) else {}).items():
            if isinstance(value, str):
                load(name, value, "the setting env")
    # It starts itself again with those variables, which may name other settings files.
    return layers(settings_files(str(home), host.cwd, environ)), environ


def _home(host: Host, users_home: Path) -> Path:
    """Return the client's own folder, which a `.env` file in the user's home can move."""
    if _HOME_VARIABLE not in host.environ:
        for file in users_home / ".qwen/.env", users_home / ".env":
            if moved := env_files.variables_in(file).get(_HOME_VARIABLE):
                return Path(host.cwd, os.path.expanduser(moved))
    return Path(host.home)
