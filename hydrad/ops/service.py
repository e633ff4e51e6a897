"""The systemd user units: their text for this installation, and starting and stopping them."""

import json
import os
import re
import shlex
import subprocess
from contextlib import suppress
from pathlib import Path

from hydrad.agents import AGENTS
from hydrad.config import paths
from hydrad.errors import HydradError
from hydrad.system import edits
from hydrad.system.edits import Edit

SOCKET, SERVICE = "hydrad.socket", "hydrad.service"
NOTIFY = "hydrad-notify.service"
COMPANIONS = "hydrad-feed@*.service", "hydrad-forward.service", "hydrad-metrics.service", NOTIFY

Call = tuple[str, ...]  # the arguments of one `systemctl --user`

_TEMPLATE_PROGRAM = "%h/.local/bin/hydrad"
_TEMPLATE_SOCKET = "%t/hydrad.sock"
_HOMES = (
    *(name for agent in AGENTS.values() for name in (agent.home_variable, agent.root_variable)),
    "XDG_CONFIG_HOME",
    "XDG_STATE_HOME",
)


def find_manager(runtime_dir: str | None) -> None:
    """Under cron or `env -i` no variable says where the user's manager is. The daemon may know."""
    if os.environ.get("XDG_RUNTIME_DIR"):
        return
    usual = f"/run/user/{os.getuid()}"
    if runtime_dir or os.path.isdir(usual):
        os.environ["XDG_RUNTIME_DIR"] = runtime_dir or usual
    if not runtime_dir and os.path.isdir(usual) and not _manages_this_home():
        del os.environ["XDG_RUNTIME_DIR"]


def unit_folder() -> Path:
    """Where the manager looks. That goes by its own XDG_CONFIG_HOME, which may not be ours."""
    with suppress(HydradError, ValueError):
        for folder in shlex.split(systemctl("show", "--property=UnitPath", "--value")):
            if folder.endswith("/systemd/user.control"):  # the first is beside the user's own
                return Path(folder).with_name("user")
    return Path.home() / ".config/systemd/user"


def is_installed() -> bool:
    return any((folder / SERVICE).exists() for folder in _usual_folders())


def installing(program: Path) -> list[Edit]:
    folder, units = unit_folder(), []
    for template in _templates():
        path, text = folder / template.name, _fill(template.read_text(), str(program))
        filled = re.findall("^(?:ExecStart|Environment|ListenStream).*", text, re.MULTILINE)
        shown = [f"+ {line}" for line in filled]
        units.append(Edit(path, edits.read(path), os.fsencode(text), shown=shown))
    return units


def uninstalling() -> list[Edit]:
    folders = {folder.resolve() for folder in (unit_folder(), *_usual_folders())}
    units = (folder / template.name for folder in sorted(folders) for template in _templates())
    return [Edit(path, found, None) for path in units if (found := edits.read(path))]


def starting(rewritten: bool, now: bool) -> list[Call]:
    calls: list[Call] = []
    if rewritten:
        # A socket cannot restart under its service. Both stop before the reload, while systemd
        # still knows which socket file to remove.
        if _succeeds("is-active", SOCKET, SERVICE):  # either
            calls.append(("stop", SOCKET, SERVICE))
        calls.append(("daemon-reload",))
    if rewritten or not _succeeds("is-enabled", SERVICE) or (now and not is_active()):
        calls.append(("enable", *["--now"] * now, SOCKET, SERVICE))
    if rewritten and (unit_folder() / SERVICE).exists():  # they still have the old settings
        calls.append(("try-restart", *COMPANIONS))
    return calls


def notifying(is_wanted: bool, now: bool) -> list[Call]:
    """Return the calls that leave the unit of `hydrad notify` enabled only if it is wanted."""
    if not is_wanted:
        is_enabled = (unit_folder() / "default.target.wants" / NOTIFY).is_symlink()
        return [("disable", "--now", NOTIFY)] if is_enabled else []
    if _succeeds("is-enabled", NOTIFY) and (not now or _succeeds("is-active", NOTIFY)):
        return []
    return [("enable", *["--now"] * now, NOTIFY)]


def stopping(units: list[Edit]) -> list[Call]:
    names = sorted({unit.path.name for unit in units})
    return [("stop", *(name.replace("@.", "@*.") for name in names)), ("disable", *names)]


def is_available() -> bool:
    return _succeeds("show-environment")


def is_active() -> bool:
    return _succeeds("is-active", SERVICE)


def systemctl(*arguments: str) -> str:
    command = ["systemctl", "--user", *arguments]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise HydradError(f"systemctl: {error.strerror}") from None
    if done.returncode:
        said = " ".join(done.stderr.split())
        raise HydradError(f"`{' '.join(command)}` failed: {said} See `journalctl --user -u hydrad`")
    return done.stdout


def _manages_this_home() -> bool:
    with suppress(HydradError):
        return f"HOME={Path.home()}" in systemctl("show-environment").splitlines()
    return False


def _succeeds(*arguments: str) -> bool:
    try:
        systemctl(*arguments)
    except HydradError:
        return False
    return True


def _usual_folders() -> list[Path]:
    return [home / "systemd/user" for home in (Path.home() / ".config", paths.config_home())]


def _templates() -> list[Path]:
    return sorted(paths.packaged("systemd").glob("hydrad*"))


def _fill(template: str, program: str) -> str:
    """systemd starts units without the shell's environment, so ours is written into them."""
    environment = {name: str(paths.home_of(name, "")) for name in _HOMES if os.environ.get(name)}
    for name in (name for agent in AGENTS.values() for name in agent.layout.variables):
        environment |= {name: os.environ[name]} if os.environ.get(name) else {}
    text = re.sub(r"# `hydrad install`.*\n", "", template)
    text = text.replace("%E", str(paths.config_home()).replace("%", "%%"))
    if os.environ.get("HYDRAD_SOCKET") or not os.environ.get("XDG_RUNTIME_DIR"):
        environment["HYDRAD_SOCKET"] = socket = str(paths.socket_path())
        text = text.replace(_TEMPLATE_SOCKET, f"{socket.replace('%', '%%')}\nDirectoryMode=0700")
    command = _quote(program)
    if re.search(r"""['"\\]""", program):  # systemd takes these in an argument, not in a program
        command = f"/usr/bin/env {command.replace('$', '$$')}"
    lines = "".join(f"Environment={_quote(f'{k}={v}')}\n" for k, v in environment.items())
    return text.replace(f"ExecStart={_TEMPLATE_PROGRAM}", f"{lines}ExecStart={command}")


def _quote(word: str) -> str:
    """systemd reads C's escapes inside double quotes, and JSON's are among them."""
    plain = re.fullmatch(r"[\w/.=+-]+", word)
    return word if plain else json.dumps(word, ensure_ascii=False).replace("%", "%%")
