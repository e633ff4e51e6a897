"""The agents' own settings files: each is read once, and again when it changes."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar, cast

from hydrad.agents.interface.sizing import Reduce
from hydrad.system import jsonl
from hydrad.system.files import (
    Signature,
    has_changed,
    read_document,
    read_settings,
    settings_in,
    signature_of,
)

T = TypeVar("T")
Key = tuple[str, Reduce[object]]


@dataclass(slots=True)
class _File:
    key: Key  # one object for all the sessions that hold it
    signature: Signature | None = None
    content: object = None
    broken: bool = False
    comments: bool = False  # whether its client allows them


class CachedFiles:
    """This machine's `SettingsFiles`."""

    def __init__(self) -> None:
        self._touched: list[Key] = []
        self._files: dict[Key, _File] = {}
        self._repositories: dict[str, str | None] = {}

    @property
    def keys(self) -> Iterable[Key]:
        return self._files

    def refresh(self, key: Key) -> bool:
        """True if the file has changed in a way that matters."""
        file = self._files.get(key)
        return file is not None and has_changed(key[0], file.signature) and _load(file, *key)

    def keep_only(self, wanted: set[Key]) -> None:
        self._files = {key: file for key, file in self._files.items() if key in wanted}
        self._repositories.clear()

    def read(self, path: str, reduce: Reduce[T], comments: bool = False) -> T | None:
        if (file := self._files.get(key := (path, reduce))) is None:
            self._files[key] = file = _File(key, comments=comments)
            _load(file, path, reduce)
        self._touched.append(file.key)
        return cast(T | None, file.content)

    def note_reads(self) -> list[Key]:
        """Return a list that gets each file that `read` is asked for, until the next call."""
        self._touched = []
        return self._touched

    def is_broken(self, path: str, reduce: Reduce[object]) -> bool:
        return self._files[path, reduce].broken

    def names(self, folder: str) -> list[str]:
        try:
            return os.listdir(folder)
        except (OSError, ValueError):
            return []

    def repository(self, folder: str) -> str | None:
        if folder not in self._repositories:
            self._repositories[folder] = _repository(folder)
        return self._repositories[folder]


class _CurrentFiles(CachedFiles):
    """Checks a file for changes at each read. Readers use it, as they get no call to `refresh`."""

    def read(self, path: str, reduce: Reduce[T], comments: bool = False) -> T | None:
        if (signature := signature_of(path)) is None:
            return None
        return cast(T | None, _read_version(path, signature, reduce, comments))

    def repository(self, folder: str) -> str | None:
        return _repository(folder)


CURRENT_FILES = _CurrentFiles()


@lru_cache(maxsize=64)
def _read_version(
    path: str, signature: Signature, reduce: Reduce[object], comments: bool
) -> object:
    """Return what `reduce` makes of a file. `signature` is only part of the cache's key."""
    return reduce(settings_in(path, comments))


def _load(file: _File, path: str, reduce: Reduce[object]) -> bool:
    """True if its content changed. A file that cannot be used leaves the last good one."""
    before, file.signature = (file.content, file.broken), signature_of(path)
    try:
        file.content = reduce(read_settings(path, file.comments)) if file.signature else None
        file.broken = False
    except OSError:
        file.signature = None  # and is tried again
    except jsonl.UNREADABLE:
        file.broken = True
    return (file.content, file.broken) != before


def _repository(folder: str) -> str | None:
    with suppress(OSError, ValueError):
        while folder and not os.path.exists(f"{folder}/.git"):
            folder = folder.rpartition("/")[0]
        if not os.path.isfile(git := f"{folder}/.git"):
            return folder or None
        link = os.fsdecode(read_document(git, 4096)).removeprefix("gitdir:").strip()
        main, is_worktree, _ = link.rpartition("/.git/worktrees/")
        return os.path.normpath(os.path.join(folder, main)) if is_worktree else folder
    return None
