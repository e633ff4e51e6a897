"""The checks of `hydrad doctor`. They change nothing."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from hydrad import hook
from hydrad.agents import configuration, user_registry
from hydrad.agents.interface.installing import RUN_INSTALL, Finding
from hydrad.client import Client, DaemonUnavailable
from hydrad.config import paths
from hydrad.config.settings import Settings
from hydrad.errors import HydradError
from hydrad.ops import service
from hydrad.ops.clients import present
from hydrad.protocol import PROTOCOL
from hydrad.protocol.records import Status, is_measured
from hydrad.sources import watched
from hydrad.system.files import as_text
from hydrad.windows.registry import packaged_registry, read_registry

TIMEOUT = 5.0
INOTIFY_WATCHES = Path("/proc/sys/fs/inotify/max_user_watches")


_NOTHING_TO_DO = "daemon", "check `hydrad status`; what was lost cannot be had back"
_FIXES = {
    "format_changed": ("transcripts", "use the tested release, as these figures may be too low"),
    "old_client": ("transcripts", "update that client; docs/agents.md names the oldest releases"),
    **dict.fromkeys(("log_gap", "log_unreadable", "store_lost", "entry_lost"), _NOTHING_TO_DO),
}


def examine() -> Iterator[Finding]:
    status, roots = None, configuration.roots(Settings())
    try:
        status = Client(timeout=TIMEOUT).status()
    except HydradError as error:
        yield _no_daemon(error)
    else:
        yield from _daemon(status)
        yield _socket()
    file = paths.settings_file()
    try:
        roots = configuration.roots(configuration.read_settings())
    except HydradError as error:
        yield Finding("problem", "settings", str(error), "mend the file; it is read again at once")
    else:
        yield Finding("ok", "settings", str(file) if file.exists() else "the defaults")
    yield _registry()
    folders = list(roots)
    yield from (_root(folder, status) for folder in folders)
    yield _inotify(watched(roots), status)
    yield from _hooks()
    if status:
        yield from _windows(status)
        yield from _transcripts(status)


def _no_daemon(error: HydradError) -> Finding:
    path = paths.socket_path()
    if service.is_installed():
        fix = (
            "run `systemctl --user restart hydrad`; if it fails, see `journalctl --user -u hydrad`"
        )
    else:
        fix = f"{RUN_INSTALL}, or `hydrad serve &`"
    if not os.path.exists(path):
        return Finding("problem", "daemon", f"not running: there is no socket at {path}", fix)
    if not path.is_socket():
        return _not_a_socket(path)
    text = error.problem if isinstance(error, DaemonUnavailable) else str(error)
    return Finding("problem", "daemon", text, fix)


def _not_a_socket(path: Path) -> Finding:
    fix = "move it away, or set HYDRAD_SOCKET to another path"
    return Finding("problem", "socket", f"{path} is not a socket", fix)


def _daemon(status: Status) -> Iterator[Finding]:
    health = status["health"]
    if status["protocol"] != PROTOCOL:
        text = f"it speaks protocol {status['protocol']}, and this command {PROTOCOL}"
        yield Finding("problem", "daemon", text, "restart it from this installation")
        return
    yield Finding("ok", "daemon", f"pid {health['pid']}, {len(status['sessions'])} session(s)")
    if "problem_codes" not in health:
        yield Finding("problem", "daemon", "it is of an earlier release", "restart it")
        return
    for code, problem in zip(health["problem_codes"], health["problems"], strict=True):
        subject, fix = _FIXES.get(code, ("daemon", "mend what it names; the daemon keeps trying"))
        yield Finding("problem", subject, problem, fix)
    if incidents := ", ".join(f"{count} {code}" for code, count in health["incidents"].items()):
        yield Finding("note", "daemon", f"since its start it has got over: {incidents}")
    if health["catching_up"]:
        yield Finding("note", "daemon", "it is still reading transcripts, so figures may lag")


def _socket() -> Finding:
    named = paths.socket_path()
    if named.exists() and not named.is_socket():
        return _not_a_socket(named)
    path = next((path for path in map(Path, hook.socket_paths()) if path.is_socket()), named)
    if (mode := stat.S_IMODE(path.stat().st_mode)) & 0o077:
        text = f"{path} has mode {mode:o}, so other users can reach it"
        return Finding("problem", "socket", text, "give it mode 600 with chmod")
    return Finding("ok", "socket", str(path))


def _registry() -> Finding:
    own = user_registry()
    try:
        text = f"{len(packaged_registry().models)} packaged models"
        if registry := read_registry(own):
            text += f", and {len(registry.models)} in {own}"
    except HydradError as error:
        return Finding("problem", "registry", str(error), "mend the file; it is read again at once")
    return Finding("ok", "registry", text)


def _root(folder: str, status: Status | None) -> Finding:
    if status and as_text(folder) not in status["health"]["roots"]:
        text = f"the daemon does not watch {folder}: it was started with another environment"
        return Finding(
            "problem", "roots", text, f"{RUN_INSTALL}, or `hydrad serve`, from this shell"
        )
    if not os.path.exists(folder):
        return Finding("note", "roots", f"{folder} does not exist; it is watched once it does")
    if not (os.path.isdir(folder) and os.access(folder, os.R_OK | os.X_OK)):
        text = f"{folder} is not a folder that you can read"
        return Finding("problem", "roots", text, "mend its owner and mode, or move it away")
    return Finding("ok", "roots", folder)


def _inotify(roots: list[str], status: Status | None) -> Finding:
    needed = sum(1 for root in roots for _ in os.walk(root))
    try:
        limit = int(INOTIFY_WATCHES.read_text())
    except OSError:
        return Finding("note", "inotify", "its limits cannot be read on this system")
    text = f"{needed:,} folder(s) to watch, and a limit of {limit:,} for all your programs"
    if needed > limit or (status and not status["health"]["watching"]):
        limits = f"fs.inotify.max_user_watches={2 * max(limit, needed)}"
        fix = f"run `sudo sysctl {limits} fs.inotify.max_user_instances=1024`"
        return Finding("problem", "inotify", f"no file events: {text}", fix)
    return Finding("ok", "inotify", text)


def _hooks() -> Iterator[Finding]:
    for agent, version in present().items():
        try:
            yield from agent.installer(agent.home).examine(version) if agent.installer else ()
        except HydradError as error:
            yield Finding("problem", "hooks", str(error), f"then {RUN_INSTALL}")
        if agent.launcher and (complaint := agent.launcher.floor.complaint(version)):
            yield Finding("note", "runs", f"`hydrad run` cannot govern it: {complaint}")


def _windows(status: Status) -> Iterator[Finding]:
    measured = filter(is_measured, status["sessions"])
    assumed = {s["model"]: s for s in measured if s["window_source"] == "assumed"}
    for model, session in assumed.items():
        text = f"{session['window']:,} tokens is only assumed for {model or session['session']}"
        entry = f"{{id: {model or 'MODEL'}, context_window: TOKENS}}"
        fix = f"add `{entry}` to the `models:` list in {paths.settings_file()}"
        yield Finding("problem", "windows", text, fix)
    if not assumed:
        yield Finding("ok", "windows", "none is assumed")


def _transcripts(status: Status) -> Iterator[Finding]:
    health = status["health"]
    skipped = health["skipped_lines"]
    if skipped and not health["unreadable_transcripts"]:  # rows of another format are skipped too
        text = f"{skipped:,} damaged line(s) skipped, the last at {health['last_skipped']}"
        yield Finding("note", "transcripts", f"{text}; a crash leaves one or two")
    if not (health["unreadable_transcripts"] or skipped or "old_client" in health["problem_codes"]):
        yield Finding("ok", "transcripts", "every line was read")
