"""Finding transcripts: an old one costs a stat, never a parse."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress


class Folders:
    """What a scan notes of the folders on its way."""

    def __init__(self) -> None:
        self.denied: list[str] = []
        self.changed_at: dict[str, float] = {}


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
            except OSError:
                continue


def _entries(folder: str, folders: Folders) -> list[os.DirEntry[str]]:
    with suppress(OSError):
        try:
            with os.scandir(folder) as listing:
                return list(listing)
        except PermissionError:
            folders.denied.append(folder)
    return []
