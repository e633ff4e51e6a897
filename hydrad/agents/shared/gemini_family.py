"""Hooks and settings in the form that Gemini CLI has, and Qwen Code took over from it."""

import json
import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

from hydrad.agents.interface.hooking import client_timeout
from hydrad.agents.interface.launching import Floor, Host
from hydrad.agents.interface.sizing import Reduce, SettingsFiles
from hydrad.agents.shared.command_line import Arguments
from hydrad.agents.shared.common_hooks import CommonDialect
from hydrad.agents.shared.env_files import Environment
from hydrad.errors import CannotGovern
from hydrad.protocol.hooks import HookKind, refusal
from hydrad.system.files import settings_in

NAME = "hydrad"

_PACKAGES = "@google/gemini-cli", "@qwen-code/qwen-code"

Layers = Sequence[Mapping[str, Any]]  # settings files, weakest first


def hooks_table(
    agent: str, dialect: CommonDialect, hook: str, via: str, gate: bool = False, **fields: object
) -> dict[str, Any]:
    """Return the `hooks` table, with `fields` added to each handler.

    With `gate`, a hook that fails denies the tool.
    """

    def handler(kind: HookKind) -> dict[str, Any]:
        denies = gate and kind is HookKind.TOOL_REQUESTED
        return _handler(agent, hook, via, _denial(dialect) if denies else None) | fields

    return {event: [{"hooks": [handler(kind)]}] for event, kind in dialect.hook_kinds.items()}


def _handler(agent: str, hook: str, via: str, if_it_fails: object) -> dict[str, Any]:
    """Return one handler. If the hook fails, it prints `if_it_fails` or nothing.

    The hook's own error is hidden, as the client could take that for a denial of the tool.
    """
    program = shlex.quote(hook).replace("$", "$''")  # the client would fill in a variable
    fallback = f"echo {shlex.quote(json.dumps(if_it_fails))}" if if_it_fails else "true"
    return {
        "name": NAME,
        "type": "command",
        "command": f"{program} --agent {agent} --via {via} 2>/dev/null || {fallback}",
        "timeout": client_timeout(via) * 1000,
    }


def _denial(dialect: CommonDialect) -> object:
    """Return the answer that denies a tool when the hook has failed under a budget."""
    verdict = refusal(HookKind.TOOL_REQUESTED, "the hook that keeps this run's budget has failed")
    return dialect.answer(HookKind.TOOL_REQUESTED, verdict)


def extension(manifest: str, hooks: Mapping[str, object], name: str = NAME) -> dict[str, object]:
    """Return the documents of our extension, by their paths under the client's home."""
    return {
        f"extensions/{name}/hooks/hooks.json": {"hooks": hooks},
        f"extensions/{name}/{manifest}": {"name": name, "version": "1.0.0"},
    }


def as_files(documents: Mapping[str, object]) -> dict[str, bytes]:
    return {name: f"{json.dumps(x, indent=2)}\n".encode() for name, x in documents.items()}


class SettingsPlaces(NamedTuple):
    system_folder: str
    project_folder: str
    system_variable: str
    defaults_variable: str

    def files(
        self, home: str, cwd: str | None, environ: Mapping[str, str] = os.environ
    ) -> list[str]:
        """Return the paths of the settings files, weakest first."""
        system = environ.get(self.system_variable) or f"{self.system_folder}/settings.json"
        defaults = environ.get(self.defaults_variable)
        return [
            defaults or f"{os.path.dirname(system)}/system-defaults.json",
            f"{home}/settings.json",
            *([f"{cwd}/{self.project_folder}/settings.json"] if cwd else []),
            system,
        ]


def layers(files: Iterable[str]) -> Layers:
    return [settings_in(path, comments=True) for path in files]


def setting(settings: Layers, name: str) -> Any:
    """Return a setting by its dotted name, from the strongest layer; None if none has it."""
    values = (reduce(_inside, name.split("."), layer) for layer in reversed(settings))
    return next((value for value in values if value is not None), None)


def share_in(files: SettingsFiles, paths: Sequence[str], pick: Reduce[object]) -> float | None:
    """Return a setting that is a fraction of the window, from the strongest file that has one."""
    values = [files.read(path, pick, comments=True) for path in reversed(paths)]
    return next((x for x in values if isinstance(x, int | float) and 0 < x <= 1), None)


def sandbox_switch(
    variable: str, given: Arguments, settings: Layers, environ: Environment
) -> str | None:
    """Return the variable, flag or setting that makes the client restart in a container."""
    if environ.get("SANDBOX"):  # it is inside one already
        return None
    if value := environ.get(variable, "").strip().lower():
        return None if value in ("0", "false") else environ.described(variable)
    if (flag := given.switch("sandbox")) is not None:
        return "--sandbox" if flag else None
    chosen = setting(settings, "tools.sandbox")
    is_on = chosen.get("enabled") if isinstance(chosen, dict) else chosen
    return "the setting tools.sandbox" if is_on else None


def check_version(floor: Floor, program: str, host: Host) -> None:
    """Raise CannotGovern if the client is older than `floor`.

    The version comes from its npm package if possible, as `--version` takes seconds.
    """
    for folder in Path(program).resolve().parents[:2]:
        package = settings_in(f"{folder}/package.json")
        if package.get("name") in _PACKAGES and "version" in package:
            if complaint := floor.complaint(str(package.get("version"))):
                raise CannotGovern(complaint)
            return
    floor.check(program, host)


def _inside(table: Any, key: str) -> Any:
    return table.get(key) if isinstance(table, dict) else None
