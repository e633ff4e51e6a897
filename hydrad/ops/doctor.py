"""The checks of `hydrad doctor`. They change nothing."""

import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from hydrad import hook
from hydrad.agents import configuration, user_registry
from hydrad.agents.interface.agent import Agent
from hydrad.agents.interface.installing import RUN_INSTALL, Finding
from hydrad.budget.standing import StandingBudget
from hydrad.client import Client, DaemonUnavailable
from hydrad.config import paths
from hydrad.config.settings import Settings
from hydrad.errors import HydradError
from hydrad.ops import service
from hydrad.ops.clients import present
from hydrad.ops.notify.notifier import open_channels
from hydrad.protocol import PROTOCOL
from hydrad.protocol.records import SessionRecord, Status, is_measured
from hydrad.sources import watched
from hydrad.system.files import as_text
from hydrad.windows.registry import packaged_registry, read_registry

TIMEOUT = 5.0
INOTIFY_WATCHES = Path("/proc/sys/fs/inotify/max_user_watches")


_NOTHING_TO_DO = "daemon", "check `hydrad status`; what was lost cannot be had back"
_FIXES = {
    "format_changed": ("transcripts", "use the tested release, as these figures may be too low"),
    "old_client": (
        "transcripts",
        "update that client; docs/reference/agents.md names the oldest releases",
    ),
    "unheld": (
        "budgets",
        f"end its turn by hand; if it calls no hooks, {RUN_INSTALL}, mend any problem with `hooks` "
        "below, and restart that client, which reads its hooks only as it starts",
    ),
    **dict.fromkeys(("log_gap", "log_unreadable", "store_lost", "entry_lost"), _NOTHING_TO_DO),
}


def examine() -> Iterator[Finding]:
    status, settings = None, Settings()
    try:
        status = Client(timeout=TIMEOUT).status()
    except HydradError as error:
        yield _no_daemon(error)
    else:
        yield from _daemon(status)
        yield _socket()
    file = paths.settings_file()
    try:
        settings = configuration.read_settings()
    except HydradError as error:
        yield Finding("problem", "settings", str(error), "mend the file; it is read again at once")
    else:
        yield Finding("ok", "settings", str(file) if file.exists() else "the defaults")
        yield from _notify()
    yield _registry()
    roots = configuration.roots(settings)
    yield from _roots(roots, settings, status)
    yield _inotify(watched(roots), status)
    yield from _missing_projects(in_force := _budgets_in_force())
    budgets = [budget for budget in in_force if budget.action == "stop"]
    for agent, version in present().items():
        yield from (hooks := list(_hooks(agent, version)))
        yield from _holding(agent, hooks, budgets)
    if status:
        yield from _unmeasured(status, budgets)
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
        if code == "notify":  # `_notify` says the same
            continue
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


def _notify() -> Iterator[Finding]:
    try:
        if channels := open_channels():
            text = f"{len(channels)} receiver(s); `hydrad notify --test` tries them"
            yield Finding("ok", "notify", text)
    except HydradError as error:
        yield Finding("problem", "notify", str(error), "then run `hydrad notify --test`")


def _registry() -> Finding:
    own = user_registry()
    try:
        text = f"{len(packaged_registry().models)} packaged models"
        if registry := read_registry(own):
            text += f", and {len(registry.models)} in {own}"
    except HydradError as error:
        return Finding("problem", "registry", str(error), "mend the file; it is read again at once")
    return Finding("ok", "registry", text)


def _roots(
    roots: Mapping[str, Agent], settings: Settings, status: Status | None
) -> Iterator[Finding]:
    """Check each folder. The agents that have none yet share one line."""
    findings = {folder: _root(folder, status) for folder in roots}
    yield from filter(None, findings.values())
    for folder in (x for folders in settings.roots.values() for x in folders if not findings[x]):
        yield Finding("note", "roots", f"{folder} is in your `roots`, but does not exist yet")
    found = {roots[folder].title for folder, finding in findings.items() if finding}
    if absent := dict.fromkeys(x.title for x in roots.values() if x.title not in found):
        yield Finding("note", "roots", f"no sessions yet of {', '.join(absent)}")


def _root(folder: str, status: Status | None) -> Finding | None:
    """Check a folder. Returns None if it does not exist, as it is watched once it does."""
    if status and as_text(folder) not in status["health"]["roots"]:
        text = f"the daemon does not watch {folder}: it was started with another environment"
        return Finding(
            "problem", "roots", text, f"{RUN_INSTALL}, or `hydrad serve`, from this shell"
        )
    if not os.path.exists(folder):
        return None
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


def _hooks(agent: Agent, version: str) -> Iterator[Finding]:
    try:
        yield from agent.installer(agent.home).examine(version) if agent.installer else ()
    except HydradError as error:
        yield Finding("problem", "hooks", str(error), f"then {RUN_INSTALL}")
    if agent.launcher and (complaint := agent.launcher.floor.complaint(version)):
        yield Finding("note", "runs", f"`hydrad run` cannot govern it: {complaint}")


def _budgets_in_force() -> Sequence[StandingBudget]:
    """Return the budgets in force: the file's, or the last good ones if it is refused."""
    for file in paths.settings_file(), paths.state_dir() / hook.BUDGETS_FILE:
        with suppress(HydradError):
            return configuration.read_settings(file).budgets
    return []


def _missing_projects(budgets: Sequence[StandingBudget]) -> Iterator[Finding]:
    """Name each budget whose folder is not there. A misspelt one would count nothing."""
    for budget in budgets:
        if budget.project and not os.path.isdir(budget.project):
            text = f"the `project` of {budget.name} is no folder: {budget.project}"
            yield Finding("problem", "budgets", text, "correct the path, or remove that budget")


def _holding(
    agent: Agent, hooks: Sequence[Finding], budgets: Sequence[StandingBudget]
) -> Iterator[Finding]:
    """Tell whether the budgets that cover an agent can stop it, from the checks of its hooks."""
    if not (names := ", ".join(x.name for x in budgets if x.agent in (None, agent.name))):
        return
    if fault := next((finding for finding in hooks if finding.verdict == "problem"), None):
        text = f"{agent.title} is counted, but cannot be held to {names}: {fault.text}"
        yield Finding("problem", "budgets", text, fault.fix)
    elif any(finding.verdict == "ok" for finding in hooks):
        yield Finding("ok", "budgets", f"{agent.title} is held to {names}")


def _unmeasured(status: Status, budgets: Sequence[StandingBudget]) -> Iterator[Finding]:
    """Name each agent and model for which a `stop_at` does nothing, as the window is a guess."""
    found = {
        (budget.name, session["agent"], session["model"]): None
        for budget in budgets
        for session in _with_assumed_windows(status)
        if budget.stop_at and not session["parent"]
        if budget.covers(session["agent"], session.get("project"))
    }
    for name, agent, model in found:
        text = f"the `stop_at` of {name} cannot hold {agent} on {model}, whose window is assumed"
        yield Finding("problem", "budgets", text, _how_to_state_window(model))


def _with_assumed_windows(status: Status) -> list[SessionRecord]:
    return [x for x in status["sessions"] if is_measured(x) and x["window_source"] == "assumed"]


def _how_to_state_window(model: str | None) -> str:
    entry = f"{{id: {model or 'MODEL'}, context_window: TOKENS}}"
    return f"add `{entry}` to the `models:` list in {paths.settings_file()}"


def _windows(status: Status) -> Iterator[Finding]:
    assumed = {session["model"]: session for session in _with_assumed_windows(status)}
    for model, session in assumed.items():
        text = f"{session['window']:,} tokens is only assumed for {model or session['session']}"
        yield Finding("problem", "windows", text, _how_to_state_window(model))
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
