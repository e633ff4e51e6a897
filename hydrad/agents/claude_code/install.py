"""Our hooks and status line in Claude Code's settings."""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hydrad.agents.claude_code.hooks import installed_hooks
from hydrad.agents.claude_code.layers import is_on
from hydrad.agents.claude_code.mod import installing_mod, uninstalling_mod
from hydrad.agents.claude_code.settings import managed_files, project_files, setting
from hydrad.agents.interface.installing import RUN_INSTALL, Finding
from hydrad.agents.interface.launching import Floor
from hydrad.agents.shared.settings_installer import (
    HOOK,
    HOOK_NAME,
    SettingsFileInstaller,
    misshapen,
)
from hydrad.errors import HydradError
from hydrad.system.edits import Document, Edit
from hydrad.system.files import settings_in

# hydrad's command runs in the background and holds none of the pipes, so the user's status line
# never waits for it. The user's command gets lines of its own, as it may end in a comment.
_BESIDE = (
    "hydrad_input=$(cat); "
    """(printf '%s\\n' "$hydrad_input" | {ours}) >/dev/null 2>&1 & """
    """printf '%s\\n' "$hydrad_input" | (\n{theirs}\n)"""
)
_OURS = rf"(?:'(?:[^']|'\"'\"')*/{HOOK_NAME}'|(?:[\w@%+=:,./~-]*/)?{HOOK_NAME}) statusline"
_WRAPPED = re.escape(_BESIDE).replace(r"\{ours\}", _OURS).replace(r"\{theirs\}", "((?s:.*))")


class SettingsInstaller(SettingsFileInstaller):
    file_name = "settings.json"
    floor = Floor("Claude Code", "2.1.139", "cannot run our hooks")
    upgrade = "run `claude update`"

    def hooks_table(self, hook: str) -> dict[str, Any]:
        return installed_hooks(hook)

    def installing(self, hook: Path, version_output: str) -> list[Edit]:
        return [*super().installing(hook, version_output), *installing_mod(self.home)]

    def uninstalling(self) -> list[Edit]:
        return [*uninstalling_mod(self.home), *super().uninstalling()]

    def refuse(self, complaint: str) -> None:
        raise HydradError(f"{complaint}. Nothing was changed")

    def switched_off(self) -> Finding | None:
        if self.document.get("disableAllHooks") is True:
            text = f"{self.path} sets disableAllHooks"
            return Finding("problem", "hooks", text, "remove that setting")
        if switch := _policy_against_hooks():
            text = f"the managed setting {switch} switches them off"
            return Finding("problem", "hooks", text, "ask whoever manages this machine")
        return None

    def examine(self, version_output: str) -> Iterator[Finding]:
        hooks, path = self.hooks(), self.path
        if not self.home.exists():
            yield Finding("note", "hooks", f"there is no Claude Code in {self.home}")
            return
        yield from super().examine(version_output)
        if hooks and HOOK not in _status_command(self.document):
            text = "the status line does not call hydrad, so a rewind shows late"
            yield Finding("note", "hooks", text, RUN_INSTALL)
        lines = (
            (x, settings_in(x).get("statusLine")) for x in reversed(project_files(os.getcwd()))
        )
        file, line = next(((x, line) for x, line in lines if line), (None, HOOK))
        if hooks and file != str(path) and HOOK not in str(line):
            text = f"the status line in {file} hides hydrad's, so a rewind here shows late"
            yield Finding("note", "hooks", text, f"have it call `{HOOK} statusline` too")

    def additions(self, own: Document, hook: Path) -> tuple[str, list[str]]:
        (why, shown), theirs = super().additions(own, hook), _status_command(own)
        line = "beside your own" if theirs else "to show the context"
        if HOOK not in theirs:
            shown.append(f"+ {hook} statusline")
        return f"{why}, and a status line {line}", shown

    def removals(self) -> list[str]:
        shown = super().removals()
        if _status_command(self.document) != _status_command(self.without_ours(self.document)):
            shown.append("- hydrad's status line")
        return shown

    def parts(self, own: Document) -> str:
        return "hooks" if self.left_behind(own) else "hooks and status line"

    def left_behind(self, own: Document) -> str | None:
        if HOOK not in _status_command(own):
            return None
        return (
            f"The status line in {self.path} calls {HOOK} in a way of your own, and is left "
            "as it is. Take the call out by hand."
        )

    def with_ours(self, own: Document, hook: str) -> Document:
        settings = super().with_ours(own, hook)
        ours, theirs = f"{shlex.quote(hook)} statusline", _status_command(own)
        if HOOK not in theirs:  # else the user's command calls hydrad already
            command = _BESIDE.format(ours=ours, theirs=theirs) if theirs.strip() else ours
            line = own.get("statusLine") or {}
            settings["statusLine"] = line | {"type": "command", "command": command}
        return settings

    def without_ours(self, document: Document) -> Document:
        settings = super().without_ours(document)
        command = _status_command(settings)
        if wrapped := re.fullmatch(_WRAPPED, command):
            settings["statusLine"]["command"] = wrapped[1]
        elif re.fullmatch(_OURS, command):
            del settings["statusLine"]
        return settings

    def parse(self, path: Path, data: bytes | None) -> Document:
        document = super().parse(path, data)
        line = document.get("statusLine") or {}
        if not (isinstance(line, dict) and isinstance(line.get("command", ""), str)):
            raise misshapen(
                path, '`statusLine` must look like {"type": "command", "command": "..."}'
            )
        return document


def _policy_against_hooks() -> str | None:
    policy = list(map(settings_in, managed_files()))
    for name in "disableAllHooks", "allowManagedHooksOnly", "strictPluginOnlyCustomization":
        value = setting(policy, name)
        if "hooks" in value if isinstance(value, list) else is_on(value):
            return name
    return None


def _status_command(settings: Document) -> str:
    return str((settings.get("statusLine") or {}).get("command", ""))
