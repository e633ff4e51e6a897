"""Reading old transcripts into the spend history, between the daemon's other work."""

import asyncio
import time

import anyio

from hydrad.daemon.engine import Engine
from hydrad.daemon.saving.saver import Saver
from hydrad.history.filling import Progress, Uncounted
from hydrad.history.filling.reading import Piece, read_file
from hydrad.history.filling.survey import Survey
from hydrad.store.tables.bookmarks import BOOKMARKS
from hydrad.system import clock
from hydrad.system.clock import SLICE

WORK = SLICE / 2  # seconds between two pauses
BACKGROUND_SHARE = 0.2  # of the daemon's time, so that most hooks find it at rest
LONGEST_WORK = 0.02  # any more was time in which it had nothing to do, or was not let run
LOOK_AGAIN = 0.02


class Filler:
    def __init__(self, engine: Engine, saver: Saver) -> None:
        self._engine, self._saver = engine, saver
        self._filling, self._is_wanted = anyio.Lock(), asyncio.Event()
        self._waiting: list[Progress] = []
        self._pause_at = 0.0

    async def fill(self, progress: Progress = lambda done, total: None) -> list[Uncounted]:
        """Wait until the store has all that is on the disk now, at today's prices.

        Returns the files that could not be counted.
        """
        self._waiting.append(progress)
        try:
            uncounted = await self._fill()
            while self._engine.products.stale:  # another task is repricing them
                await anyio.sleep(LOOK_AGAIN)
            await self._saver.written()
            return uncounted
        finally:
            self._waiting.remove(progress)

    def fill_soon(self) -> None:
        """Have `run` make a pass over the disk, as there may be old files that it has not read."""
        self._is_wanted.set()

    async def run(self) -> None:
        """Fill the history in the background, whenever that is wanted."""
        while await self._is_wanted.wait():
            await self._engine.streams.all_found.wait()
            self._is_wanted.clear()
            await self._fill()
            self._engine.budgets.has_read_disk.set()
            await self._saver.written()

    async def _fill(self) -> list[Uncounted]:
        async with self._filling:
            while (survey := await self._make_pass()) is None:
                pass
        return survey.uncounted

    async def _make_pass(self) -> Survey | None:
        """Read all that is new. Returns None if new prices or a damaged store have spoilt that."""
        engine, store = self._engine, self._engine.store
        await self._saver.written()  # the survey sees only the bookmarks that are written
        prices, repairs = engine.cache.key, store.repairs
        survey = Survey(store, engine.cache)
        for _ in survey.look(engine.streams.roots):
            if time.monotonic() > self._pause_at:
                await self._pause()
        done, total = 0, survey.size
        for file in survey.unread:
            for piece in read_file(file, engine.cache, engine.pipeline):
                if (engine.cache.key, store.repairs) != (prices, repairs):
                    return None
                await self._record(piece, survey)
                done += piece.size
                for progress in self._waiting:
                    progress(done, total)
                if piece.wait or time.monotonic() > self._pause_at:
                    await self._pause(piece.wait)
        return survey if store.repairs == repairs else None

    async def _record(self, piece: Piece, survey: Survey) -> None:
        engine = self._engine
        if piece.bookmark:
            engine.store.put(BOOKMARKS, piece.bookmark)
            survey.note_read(piece.bookmark)
        for found in piece.found:
            engine.record_history(found.reader, found.charges, clock.now())
        await self._saver.keep_up()

    async def _pause(self, at_least: float = 0.0) -> None:
        """Let the daemon's other work go first. Unless a report waits, that includes live files."""
        if self._waiting:
            await anyio.sleep(at_least)
        else:
            await self._saver.written()  # or the next hook would have to write our rows
            worked = min(time.monotonic() - self._pause_at + WORK, LONGEST_WORK)
            await anyio.sleep(max(at_least, worked * (1 / BACKGROUND_SHARE - 1)))
        while self._engine.streams.behind and not self._waiting:
            await anyio.sleep(LOOK_AGAIN)
        self._pause_at = time.monotonic() + WORK
