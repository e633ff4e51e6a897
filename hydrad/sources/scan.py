"""Finding transcripts: an old one costs a stat, never a parse."""

import os
from collections.abc import Callable, Iterator


class Folders:
    """What a scan notes of the folders on its way."""

    def __init__(self) -> None:
        self.denied: list[str] = []
        self.unreadable: dict[str, str] = {}  # those too, and any other path that failed, with why
        self.changed_at: dict[str, float] = {}

    def note_failure(self, path: str, error: OSError) -> None:
        if not isinstance(error, FileNotFoundError | NotADirectoryError):
            self.unreadable[path] = str(error.strerror)


def scan(
    folder: str, wanted: Callable[[str], bool], folders: Folders
) -> Iterator[tuple[str, os.stat_result]]:
    """Each wanted file below `folder`. No folder is held open meanwhile."""
    waiting, linked = [folder], set()
    while waiting:
        for entry in _entries(waiting.pop(), folders):
            try:
                if not entry.is_dir():
                    if wanted(entry.name):
                        yield entry.path, os.stat(entry.path)
                    continue
                if entry.is_symlink():
                    if (target := os.path.realpath(entry.path)) in linked:  # links can loop
                        continue
                    linked.add(target)
                waiting.append(entry.path)
                folders.changed_at[entry.path] = entry.stat().st_mtime
            except OSError as error:
                folders.note_failure(entry.path, error)


def _entries(folder: str, folders: Folders) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as listing:
            return list(listing)
    except OSError as error:
        folders.note_failure(folder, error)
        if isinstance(error, PermissionError):
            folders.denied.append(folder)
        return []
