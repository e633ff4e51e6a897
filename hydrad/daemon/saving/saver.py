"""Waiting until changes are safe, and the slow disk work for that, which threads do."""

import math
from collections.abc import Iterable

import anyio
import anyio.lowlevel

from hydrad.daemon.engine import Engine
from hydrad.daemon.saving.changes import Storable
from hydrad.daemon.saving.committer import RETRY_AFTER, THINGS_PER_COMMIT
from hydrad.system import clock

SYNC_TIMEOUT = 5.0  # seconds for which a request waits for the disk


class Saver:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._committer, self._store = engine, engine.committer, engine.store
        self._synced_commits = -1
        self._checkpointing = anyio.Lock(fast_acquire=True)
        self._checkpoint_wanted = anyio.Event()

    async def written(self) -> None:
        """Wait until every change so far would outlast a crash, unless the store is failing."""
        self._commit()
        if self._store.waiting and self._checkpointing.locked():
            async with self._checkpointing:
                self._commit()

    async def keep_up(self) -> None:
        """Commit if many changes have piled up. A long job calls this at each step."""
        self._committer.note_work()
        if self._committer.is_full:
            await self.written()
        self._ask_for_checkpoint()

    async def on_disk(self, timeout: float = SYNC_TIMEOUT) -> bool:
        """Wait until every change so far would outlast a power cut. False if that took too long."""
        deadline = anyio.current_time() + timeout
        while True:
            self._commit()
            if self._committer.has_stored_all and await self._sync():
                return True
            if anyio.current_time() > deadline:
                return False
            await anyio.sleep(RETRY_AFTER if self._committer.is_failing else 0.002)

    async def save_all(self) -> None:
        """Store also what could wait. Then sync the log, and the store that points into it."""
        await self._commit_what_could_wait()
        await self.written()
        if (commits := self._committer.commits) == self._synced_commits:
            return
        is_logged = not self._engine.log.unlogged
        await anyio.to_thread.run_sync(self._engine.log.sync)
        if self._committer.has_stored_all and await self._sync() and is_logged:
            self._synced_commits = commits

    async def refill(self, everything: Iterable[Storable]) -> None:
        """Store all of these again, as the store may lack some."""
        self._committer.begin_refill()
        for thing in everything:
            self._engine.changes.save_later(thing)
        await self._commit_what_could_wait()
        self._committer.end_refill()
        await self.save_all()

    def retry(self) -> None:
        """Try again whatever a failing disk has left waiting."""
        self._engine.process(clock.now())
        self._engine.log.write()
        self._ask_for_checkpoint()

    async def keep_store_small(self) -> None:
        """Run the database's checkpoints. While one is under way, writes wait in memory."""
        while True:
            await self._checkpoint_wanted.wait()
            async with self._checkpointing:
                is_failing = self._committer.is_failing  # on a full disk, shrinking makes room
                try:
                    await anyio.to_thread.run_sync(self._store.database.checkpoint, is_failing)
                except OSError as error:
                    if not is_failing:
                        self._committer.note_failure(error, clock.now())
            self._commit()
            self._checkpoint_wanted = anyio.Event()

    def _commit(self) -> None:
        self._engine.process(clock.now(), commit="everything")
        self._ask_for_checkpoint()

    def _ask_for_checkpoint(self) -> None:
        if self._store.database.needs_checkpoint or self._committer.is_failing:
            self._checkpoint_wanted.set()

    async def _commit_what_could_wait(self) -> None:
        changes = self._engine.changes
        for _ in range(math.ceil(changes.can_wait / THINGS_PER_COMMIT)):
            changes.hurry(THINGS_PER_COMMIT)
            await self.written()
            await anyio.lowlevel.checkpoint()

    async def _sync(self) -> bool:
        try:
            await anyio.to_thread.run_sync(self._store.database.sync)
        except OSError as error:
            self._committer.note_failure(error, clock.now())
            return False
        return True
