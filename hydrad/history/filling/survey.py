"""Finding the files that the history lacks some of. One that it has costs only a stat."""

import os
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from hydrad.agents.interface.agent import Agent
from hydrad.history.filling import Uncounted
from hydrad.sources import source_for
from hydrad.sources.scan import Folders
from hydrad.store.cache import Cache
from hydrad.store.ids import id_for
from hydrad.system.files import Signature, as_text

# Gives `Survey` its `bookmarks`.
BOOKMARKED = "SELECT path, stamp, uncounted FROM bookmarks"


class Unread(NamedTuple):
    """A file that is new, or has changed since it was read."""

    written_at: float
    path: str
    size: int
    agent: Agent


def stamp_of(signature: Signature | None, cache: Cache) -> int:
    """Return a number that differs after any change of a file, of the release or of the prices."""
    return id_for(repr((signature, cache.key)))


class Survey:
    def __init__(self, bookmarks: list[tuple[bytes, int, str | None]], cache: Cache) -> None:
        self.unread: list[Unread] = []  # oldest first, so that an original precedes its copies
        self.uncounted: list[Uncounted] = []  # among the others
        self._cache = cache
        self._unmet = {path: (stamp, uncounted) for path, stamp, uncounted in bookmarks}

    @property
    def gone(self) -> list[bytes]:
        """The bookmarks that have no file any more."""
        return list(self._unmet)

    def look(self, roots: Mapping[str, Agent]) -> Iterator[None]:
        """Look at every file below the roots, and yield after each for a pause."""
        folders, met = Folders(), set()
        # Where one root lies inside another, its files belong to the inner one's agent.
        for root, agent in sorted(roots.items(), key=lambda item: -len(item[0])):
            if agent.forecaster is None:  # it knows only levels, and no spend
                continue
            for path, status in source_for(agent.layout).discover(root, folders):
                if path not in met:
                    met.add(path)
                    self._look_at(path, status, agent)
                yield
        self.unread.sort(key=lambda file: file[:2])
        self.uncounted += (Uncounted(as_text(x), "Permission denied") for x in folders.denied)

    def _look_at(self, path: str, status: os.stat_result, agent: Agent) -> None:
        stamp, uncounted = self._unmet.pop(os.fsencode(path), (None, None))
        if stamp != stamp_of(source_for(agent.layout).signature(path), self._cache):
            self.unread.append(Unread(status.st_mtime, path, status.st_size, agent))
        elif uncounted:
            self.uncounted.append(Uncounted(as_text(path), uncounted))
