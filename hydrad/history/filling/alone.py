"""Filling the history from a command, when no daemon is there to do it.

The command holds the state directory's lock only in short turns, and reads the files between them.
So a daemon can start at any time, and two commands can work at once: a charge is known by its key.
A file's bookmark is stored after its charges, so a kill loses only work that is then done again.
"""

import gc
import itertools
import os
import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from msgspec.msgpack import Decoder

from hydrad import hook
from hydrad.agents import configuration
from hydrad.agents.interface.agent import Agent
from hydrad.errors import HydradError
from hydrad.history.charge_book import ChargeBook, NoneFollowed
from hydrad.history.filling import Progress, Uncounted
from hydrad.history.filling.reading import Piece, read_file
from hydrad.history.filling.survey import Survey, Unread
from hydrad.history.products import Products
from hydrad.prices.book import PriceBook
from hydrad.prices.cache import price_list
from hydrad.sessions.charging import Charging
from hydrad.store.cache import Cache
from hydrad.store.state_lock import StateDirLock
from hydrad.store.store import Store
from hydrad.store.tables.bookmarks import BOOKMARKS
from hydrad.store.tables.charges import FIRST_PLACE
from hydrad.system.health import Health
from hydrad.system.locks import try_lock

CHARGES_A_TURN = 30_000  # a few tenths of a second
REPRICING_TURN = 0.5  # seconds
BETWEEN_TURNS = 0.05  # long enough for whoever waits for the lock to try again
CACHE_SIZE = 64 << 20  # so that a turn writes each page once
LOCK_TIMEOUT = 60.0
SHARED_FROM = 16 << 20  # bytes; from here on, more processes pay
COST_OF_A_FILE = 30_000  # to begin one takes as long as to read this many bytes


class NeedsDaemon(HydradError):
    """A daemon has the store, or the store needs one: to charge its open runs, or to be mended.

    Ask the daemon instead, and start one on demand if there is none.
    """


def fill(state_dir: Path, progress: Progress = lambda done, total: None) -> list[Uncounted]:
    """Bring the history up to date with the disk, and return the files that it lacks.

    Afterwards the store exists, and can be read. Raises NeedsDaemon, or another HydradError.
    """
    settings = configuration.read_settings()
    prices = configuration.read_prices(settings)
    cache = Cache(prices.fingerprint)
    survey = _reprice_and_survey(state_dir, prices, cache, configuration.roots(settings))
    done, total, waiting, charges = 0, survey.size, list[Piece](), 0
    with _pieces(survey.unread, cache, Charging(prices.price_of)) as pieces:
        for piece in pieces:
            waiting.append(piece)
            charges += sum(len(found.charges) for found in piece.found)
            if charges >= CHARGES_A_TURN:
                _record(state_dir, prices, waiting, survey)
                waiting, charges = [], 0
            progress(done := done + piece.size, total)
    if waiting:
        _record(state_dir, prices, waiting, survey)
    return survey.uncounted


def _reprice_and_survey(
    state_dir: Path, prices: PriceBook, cache: Cache, roots: Mapping[str, Agent]
) -> Survey:
    """Bring the recorded charges to today's prices, in as many turns as that takes. Then survey."""
    place = FIRST_PLACE
    while True:
        with _turn(state_dir, prices) as (store, book):
            end = time.monotonic() + REPRICING_TURN
            for reached in book.reprice(place):
                if time.monotonic() > end:
                    place = reached
                    break
            else:
                survey = Survey(store, cache)
                for _ in survey.look(roots):
                    pass
                return survey
        time.sleep(BETWEEN_TURNS)


def _record(state_dir: Path, prices: PriceBook, pieces: list[Piece], survey: Survey) -> None:
    with _turn(state_dir, prices) as (store, book):
        for piece in pieces:
            for found in piece.found:
                book.record_all(found.reader, found.charges)
            if piece.bookmark:
                store.put(BOOKMARKS, piece.bookmark)
                survey.note_read(piece.bookmark)


@contextmanager
def _pieces(files: list[Unread], cache: Cache, charging: Charging) -> Iterator[Iterator[Piece]]:
    """Give the pieces of one file after the other. If there is much to read, all cores do that."""
    jobs = [(x.size + COST_OF_A_FILE, _patiently(read_file(x, cache, charging))) for x in files]
    is_much = sum(size for size, _ in jobs) - max((size for size, _ in jobs), default=0)
    if is_much < SHARED_FROM or len(os.sched_getaffinity(0)) == 1:
        yield itertools.chain.from_iterable(pieces for _, pieces in jobs)
        return
    from hydrad.system.pool import in_pool

    price_list()  # once, and not in each process
    gc.disable()  # nothing here makes cycles, and the collector costs a tenth of the time
    try:
        with in_pool(jobs, Decoder(Piece)) as pieces:
            yield pieces
    finally:
        gc.enable()


def _patiently(pieces: Iterator[Piece]) -> Iterator[Piece]:
    for piece in pieces:
        yield piece
        if piece.wait:
            time.sleep(piece.wait)


@contextmanager
def _turn(state_dir: Path, prices: PriceBook) -> Iterator[tuple[Store, ChargeBook]]:
    """Have the store to ourselves for a moment, and write all its changes at the end."""
    with ExitStack() as stack:
        try:
            stack.enter_context(closing(StateDirLock(state_dir, _wait_for_lock(state_dir))))
            store = stack.enter_context(closing(Store(state_dir, Health(), CACHE_SIZE)))
            _leave_to_daemon_if_needed(store)
            yield store, ChargeBook(store, NoneFollowed(), Products(store, prices))
            _leave_to_daemon_if_needed(store)
            if store.waiting or store.is_new:
                store.write()
        except OSError as error:
            fix = "Set XDG_STATE_HOME to a folder that you can write to"
            raise HydradError(f"cannot use {state_dir}: {error.strerror}. {fix}") from None
        _leave_to_daemon_if_needed(store)


def _leave_to_daemon_if_needed(store: Store) -> None:
    """Raise NeedsDaemon unless recording charges is all that the store needs."""
    folder = store.path.parent
    if store.repairs or (store.is_new and (folder / "events.jsonl").exists()):
        raise NeedsDaemon(f"{store.path} must be rebuilt")
    if store.query("SELECT 1 FROM open_runs LIMIT 1"):
        raise NeedsDaemon(f"runs are open in {folder}")


def _wait_for_lock(state_dir: Path) -> int:
    """Wait until another command's turn is over. Raises NeedsDaemon if a daemon has the lock."""
    deadline = time.monotonic() + LOCK_TIMEOUT
    while (lock := try_lock(state_dir)) is None:
        with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(1)
            hook.connect(connection, [str(state_dir / hook.SOCKET_NAME)])
            raise NeedsDaemon(f"a daemon is running on {state_dir}")
        if time.monotonic() > deadline:
            raise HydradError(f"{state_dir} is locked by a process that does not answer")
        time.sleep(0.01)
    return lock
