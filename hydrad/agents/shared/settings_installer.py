"""Installing into a JSON file of the user's, whose `hooks` table has Claude Code's shape.

Ours are known by the program's name, wherever it is, so they can be taken out again from a file
that has been edited since, or that another installation wrote.
"""

import copy
import os
import re
import shutil
from abc import abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

from hydrad.agents.interface.installing import RUN_INSTALL, Finding, Installer
from hydrad.agents.interface.launching import Floor
from hydrad.errors import HydradError
from hydrad.system import edits
from hydrad.system.edits import Document, Edit

HOOK = "hydrad-hook"
HOOK_NAME = f"{HOOK}(?:-portable)?"  # see `paths.hook_script`


class SettingsFileInstaller(Installer):
    file_name: ClassVar[str]
    floor: ClassVar[Floor]
    upgrade: ClassVar[str] = "upgrade it"

    def __init__(self, home: Path) -> None:
        super().__init__(home)
        self.path, self.backup = home / self.file_name, home / f"{self.file_name}.before-hydrad"
        self._data = edits.read(self.path)
        self.document = self.parse(self.path, self._data)
        self.events = list(self.hooks_table(HOOK))

    @abstractmethod
    def hooks_table(self, hook: str) -> dict[str, Any]: ...

    def program_in(self, command: str) -> str:
        """Return the path that a handler's command calls, if the command has the form of ours."""
        return command

    def switched_off(self) -> Finding | None:
        """Return the problem that keeps the client from running installed hooks, if any."""
        return None

    def installing(self, hook: Path, version_output: str) -> list[Edit]:
        if complaint := self.floor.complaint(version_output):
            self.refuse(complaint)
            return []
        own = self.without_ours(self.document)
        wanted = self.with_ours(own, str(hook))
        if _in_any_order(wanted) == _in_any_order(self.document):
            return []
        why, added = self.additions(own, hook)
        shown = [*self.removals(), *added]
        edit = Edit(self.path, self._data, edits.render(wanted, self._data), why, shown)
        saved = edits.read(self.backup)
        if own != self.document or self._must_keep(saved, own):
            return [edit]
        return [Edit(self.backup, saved, self._data), edit]

    def uninstalling(self) -> list[Edit]:
        """Return the edits that remove our hooks.

        If nothing else has changed, they restore the earlier file byte for byte.
        """
        own, saved = self.without_ours(self.document), edits.read(self.backup)
        if own == self.document:
            restored = self._data
        elif saved is not None and self._as_restored(saved) == own:
            restored = saved
        elif own or self.path.is_symlink():
            restored = edits.render(own, self._data)
        else:
            restored = None
        if left := self.left_behind(own):
            before = f" Your earlier settings are in {self.backup}." if saved else ""
            self.warnings.append(left + before)
        why = f"without hydrad's {self.parts(own)}" if restored else ""
        edit = Edit(self.path, self._data, restored, why, self.removals())
        keep = left or self._must_keep(saved, own)
        return [edit] if keep else [edit, Edit(self.backup, saved, None)]

    def examine(self, version_output: str) -> Iterator[Finding]:
        hooks, path = self.hooks(), self.path
        if complaint := self.floor.complaint(version_output):
            yield Finding("problem", "hooks", complaint, self.upgrade)
        elif missing := [event for event in self.events if event not in hooks]:
            what = ", ".join(missing) if hooks else "hydrad"
            yield Finding("problem", "hooks", f"{path} has no hook for {what}", RUN_INSTALL)
        elif gone := [program for program in hooks.values() if not shutil.which(program)]:
            yield Finding("problem", "hooks", f"they call {gone[0]}, which is gone", RUN_INSTALL)
        else:
            yield self.switched_off() or Finding("ok", "hooks", str(path))

    def refuse(self, complaint: str) -> None:
        """Report that the client is too old to be given hooks."""
        self.warnings.append(f"{complaint}. It was given no hooks.")

    def hooks(self) -> dict[str, str]:
        """Return the program that each event calls, for our handlers only."""
        return {
            event: self.program_in(handler["command"])
            for event, groups in self.document.get("hooks", {}).items()
            for group in groups
            for handler in filter(self.is_ours, group["hooks"])
        }

    def additions(self, own: Document, hook: Path) -> tuple[str, list[str]]:
        """Describe what installing adds: a summary, and a line for each change."""
        return f"{len(self.events)} hooks", [f"+ {hook} on {', '.join(self.events)}"]

    def removals(self) -> list[str]:
        return [f"- hooks that call {program}" for program in sorted(set(self.hooks().values()))]

    def parts(self, own: Document) -> str:
        """Name what uninstalling removes, for a message."""
        return "hooks"

    def left_behind(self, own: Document) -> str | None:
        """Return a warning about anything of ours that uninstalling cannot remove."""
        return None

    def with_ours(self, own: Document, hook: str) -> Document:
        settings = copy.deepcopy(own)
        for event, groups in self.hooks_table(hook).items():
            settings.setdefault("hooks", {}).setdefault(event, []).extend(groups)
        return settings

    def without_ours(self, document: Document) -> Document:
        settings = copy.deepcopy(document)
        hooks = settings.get("hooks", {})
        for event, groups in list(hooks.items()):
            for group in [group for group in groups if any(map(self.is_ours, group["hooks"]))]:
                group["hooks"] = [x for x in group["hooks"] if not self.is_ours(x)]
                # A group or an event that held only hydrad's hooks is removed too.
                if not group["hooks"]:
                    groups.remove(group)
                if not groups:
                    del hooks[event]
                if not hooks:
                    del settings["hooks"]
        return settings

    def parse(self, path: Path, data: bytes | None) -> Document:
        document = edits.parse(path, data) if data and not data.isspace() else {}
        hooks = document.get("hooks", {})
        if not (isinstance(hooks, dict) and all(map(_is_list_of_groups, hooks.values()))):
            raise misshapen(path, '`hooks` must look like {"Stop": [{"hooks": [...]}]}')
        return document

    def is_ours(self, handler: Any) -> bool:
        command = str(handler.get("command")) if isinstance(handler, dict) else ""
        return bool(re.fullmatch(HOOK_NAME, os.path.basename(self.program_in(command))))

    def _must_keep(self, saved: bytes | None, own: Document) -> bool:
        """Return whether the backup has settings that the file has since lost, and warn if so."""
        before = self._as_restored(saved)
        if keep := before is None or not before.keys() <= own.keys():
            self.warnings.append(f"{self.backup} is kept: it has settings that {self.path} lacks.")
        return keep

    def _as_restored(self, saved: bytes | None) -> Document | None:
        try:
            before = self.parse(self.backup, saved)
        except HydradError:
            return None
        # Install, then uninstall: that drops an empty `hooks` table here as it does in the file.
        return self.without_ours(self.with_ours(before, HOOK))


def misshapen(path: Path, shape: str) -> HydradError:
    return HydradError(f"{path}: {shape}. The file is left as it is; mend it")


def _in_any_order(settings: Document) -> Document:
    """Return the settings in a form that compares equal whatever the order of their hooks.

    A hook that the user has added after ours is no reason to write the file.
    """
    hooks = settings.get("hooks", {})
    return settings | {"hooks": {event: sorted(map(repr, hooks[event])) for event in hooks}}


def _is_list_of_groups(groups: Any) -> bool:
    return isinstance(groups, list) and all(
        isinstance(group, dict) and isinstance(group.get("hooks"), list) for group in groups
    )
