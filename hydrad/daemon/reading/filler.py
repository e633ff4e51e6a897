"""Filling the history with the files that are not live, between the daemon's other work."""

import anyio
import anyio.lowlevel

from hydrad.daemon.engine import Engine
from hydrad.daemon.saving.saver import Saver
from hydrad.history.filling import Progress, Uncounted
from hydrad.history.filling.reading import read_file
from hydrad.history.filling.survey import BOOKMARKED, Survey
from hydrad.sessions.session import Session
from hydrad.store.tables.bookmarks import BOOKMARKS
from hydrad.system import clock


class Filler:
    def __init__(self, engine: Engine, saver: Saver) -> None:
        self._engine, self._saver = engine, saver
        self._filling = anyio.Lock()

    async def fill(self, progress: Progress = lambda done, total: None) -> list[Uncounted]:
        """Wait until the store has all that is on the disk now, at today's prices.

        Returns the files that could not be counted.
        """
        engine = self._engine
        async with self._filling:
            survey = Survey(engine.store.query(BOOKMARKED), engine.cache)
            list(survey.look(engine.streams.roots))
            done, total = 0, sum(file.size for file in survey.unread)
            for file in survey.unread:
                for piece in read_file(file, None, engine.cache, engine.pipeline.price_of):
                    for x in piece.found:
                        session = Session(x.session, x.agent, x.parent, cwd=x.cwd)
                        engine.record_history(session, x.charges, clock.now())
                    if bookmark := piece.bookmark:
                        engine.store.put(BOOKMARKS, bookmark)
                        if bookmark.uncounted:
                            survey.uncounted.append(Uncounted(file.path, bookmark.uncounted))
                    progress(done := done + piece.size, total)
                    await self._saver.keep_up()
                    await anyio.lowlevel.checkpoint()
            await self._saver.written()
        return survey.uncounted
