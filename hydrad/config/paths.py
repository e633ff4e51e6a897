"""Where things are. Read from the environment at each call."""

import os
from collections.abc import Mapping
from pathlib import Path

from hydrad import hook


def home_of(variable: str, default: str) -> Path:
    """The folder that `variable` names, else `default` under the user's home."""
    return folder_in(os.environ, variable, default).absolute()


def folder_in(environ: Mapping[str, str], variable: str, default: str) -> Path:
    """Return what `home_of` would in another environment. A relative path stays relative."""
    folder = Path(environ.get(variable) or f"~/{default}")
    if folder.parts[:1] == ("~",) and environ.get("HOME"):
        return Path(environ["HOME"], *folder.parts[1:])
    return Path(os.path.expanduser(folder))


def home_as_tilde(path: str) -> str:
    home = os.path.expanduser("~")
    return f"~{path[len(home) :]}" if f"{path}/".startswith(f"{home}/") else path


def socket_path() -> Path:
    """The one that the environment names. The daemon listens in its state directory too."""
    return Path(hook.socket_paths()[0])


def state_dir() -> Path:
    return Path(hook.state_dir())


def config_home() -> Path:
    return home_of("XDG_CONFIG_HOME", ".config")


def cache_dir() -> Path:
    return home_of("XDG_CACHE_HOME", ".cache") / "hydrad"


def data_dir() -> Path:
    return home_of("XDG_DATA_HOME", ".local/share") / "hydrad"


def settings_file() -> Path:
    return config_home() / "hydrad" / "config.yaml"


def packaged(name: str) -> Path:
    """`registry/…` or `systemd/…`: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parents[1]
    return (package / "data" if (package / "data").is_dir() else package.parent) / name


def script(name: str) -> Path:
    """This installation's `hydrad` or `hydrad-hook`, whatever PATH says."""
    from importlib.metadata import files

    installed = (f for f in files("hydrad") or () if f.name == name and f.parts[0] != "hydrad")
    return Path(os.path.normpath(next(installed).locate()))


def hook_script() -> Path:
    """The program that agents call.

    `hydrad-hook` starts fastest, but pip gives it a bare `#!` line, which the kernel cannot run if
    the interpreter's path is long or has a space. An entry point gets a wrapper that copes.
    """
    fast = script("hydrad-hook")
    with fast.open("rb") as file:
        interpreter = file.readline().strip()
    return (
        fast
        if b" " not in interpreter and len(interpreter) < 128
        else script("hydrad-hook-portable")
    )
