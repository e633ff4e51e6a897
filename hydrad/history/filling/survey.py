"""Finding the files that the history lacks some of. One that it has costs only a stat."""

import os
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from hydrad.agents.interface.agent import Agent
from hydrad.agents.interface.reading import Lines
from hydrad.history.filling import Uncounted
from hydrad.sources import source_for
from hydrad.sources.compressed import SUFFIX
from hydrad.sources.scan import Folders, scan
from hydrad.store.cache import Cache
from hydrad.store.store import Store
from hydrad.store.tables.bookmarks import BOOKMARKS, Bookmark
from hydrad.system.files import as_text


class Unread(NamedTuple):
    """A file that is new, or has changed since it was read."""

    written_at: float
    path: str
    size: int
    stamp: int  # for its bookmark
    agent: Agent
    cached: bytes | None  # from its bookmark


class Survey:
    """What one pass over the disk has to read, and what it could not count."""

    def __init__(self, store: Store, cache: Cache) -> None:
        self.unread: list[Unread] = []  # oldest first, so that an original precedes its copies
        self._uncounted: list[Uncounted] = []
        self._store, self._release_and_prices = store, int(cache.key, 16)
        bookmarks = store.query("SELECT path, stamp, uncounted FROM bookmarks")
        self._unmet = {path: (stamp, uncounted) for path, stamp, uncounted in bookmarks}

    @property
    def size(self) -> int:
        return sum(file.size for file in self.unread)

    @property
    def uncounted(self) -> list[Uncounted]:
        return sorted(set(self._uncounted))

    def look(self, roots: Mapping[str, Agent]) -> Iterator[None]:
        """Look at every file below the roots, and yield after each for a pause.

        The bookmarks of files that have gone are deleted. Their charges stay.
        """
        folders, met = Folders(), set()
        # Where one root lies inside another, its files belong to the inner one's agent.
        for root, agent in sorted(roots.items(), key=lambda item: -len(item[0])):
            signature_of = source_for(agent.layout).signature_from
            for path, status in _transcripts(agent, root, folders):
                if path not in met:
                    met.add(path)
                    stamp = hash((self._release_and_prices, *signature_of(path, status)))
                    self._compare(path, status, stamp, agent)
                yield
        self.unread.sort(key=lambda file: file[:2])
        self._uncounted += (Uncounted(as_text(x), why) for x, why in folders.unreadable.items())
        for gone in self._unmet:
            self._store.delete(BOOKMARKS, gone)

    def note_read(self, bookmark: Bookmark) -> None:
        if bookmark.uncounted:
            path = bookmark.path.decode(errors="replace")
            self._uncounted.append(Uncounted(path, bookmark.uncounted))

    def _compare(self, path: str, status: os.stat_result, stamp: int, agent: Agent) -> None:
        known = self._unmet.pop(key := os.fsencode(path), None)
        if known is None or known[0] != stamp:
            bookmark = self._store.get(BOOKMARKS, key) if known else None
            cached = bookmark.cache if bookmark else None
            self.unread.append(Unread(status.st_mtime, path, status.st_size, stamp, agent, cached))
        elif known[1]:
            self._uncounted.append(Uncounted(as_text(path), str(known[1])))


def _transcripts(agent: Agent, root: str, folders: Folders) -> Iterator[tuple[str, os.stat_result]]:
    """Yield the files of a root as the daemon finds them, and the archived and compressed too."""
    layout = agent.layout
    if isinstance(layout, Lines):
        for folder in root, *layout.archives(root):
            yield from scan(folder, lambda name: layout.matches(name.removesuffix(SUFFIX)), folders)
    elif agent.forecaster:  # or else it knows only levels, and no spend
        yield from source_for(layout).discover(root, folders)
