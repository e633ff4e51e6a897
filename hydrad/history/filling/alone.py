"""Filling the history from a command, when no daemon is there to do it."""

import os
import time
from contextlib import closing
from pathlib import Path

from hydrad.agents import configuration
from hydrad.errors import HydradError
from hydrad.history.charge_book import ChargeBook, NoneFollowed
from hydrad.history.filling import Progress, Uncounted
from hydrad.history.filling.reading import read_file
from hydrad.history.filling.survey import BOOKMARKED, Survey
from hydrad.history.products import Products
from hydrad.sessions.session import Session
from hydrad.store.cache import Cache
from hydrad.store.store import Store
from hydrad.store.tables.bookmarks import BOOKMARKS
from hydrad.system.health import Health
from hydrad.system.locks import try_lock


class NeedsDaemon(HydradError):
    """A daemon has the store, or runs are open in it, which only a daemon can charge.

    Ask the daemon instead, and start one on demand if there is none.
    """


def fill(state_dir: Path, progress: Progress = lambda done, total: None) -> list[Uncounted]:
    """Bring the history up to date with the disk, and return the files that it lacks.

    Afterwards the store exists, and can be read. Raises NeedsDaemon, or another HydradError.
    """
    deadline = time.monotonic() + 5
    while (lock := try_lock(state_dir)) is None:
        if time.monotonic() > deadline:
            raise NeedsDaemon(f"a daemon is running on {state_dir}")
        time.sleep(0.01)
    settings, registry = configuration.read()
    try:
        with closing(Store(state_dir, Health())) as store:
            cache = Cache(registry.prices.fingerprint)
            book = ChargeBook(store, NoneFollowed(), Products(store, registry.prices))
            list(book.reprice())
            survey = Survey(store.query(BOOKMARKED), cache)
            list(survey.look(configuration.roots(settings)))
            done, total = 0, sum(file.size for file in survey.unread)
            for file in survey.unread:
                for piece in read_file(file, None, cache, registry.prices.price_of):
                    for x in piece.found:
                        for charge in x.charges:
                            book.record(Session(x.session, x.agent, x.parent, cwd=x.cwd), charge)
                    if bookmark := piece.bookmark:
                        store.put(BOOKMARKS, bookmark)
                        if bookmark.uncounted:
                            survey.uncounted.append(Uncounted(file.path, bookmark.uncounted))
                    progress(done := done + piece.size, total)
                store.write()
            store.write()
            return survey.uncounted
    finally:
        os.close(lock)
