"""From one file to its charges. Nothing here touches the store, so any process can do it."""

import os
import time
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from hydrad.agents import formats
from hydrad.agents.interface.reading import Database, Parsed
from hydrad.agents.interface.seen import SeenIds
from hydrad.history.filling.survey import Unread, stamp_of
from hydrad.protocol.hooks import Identity
from hydrad.sessions.observations import About
from hydrad.sessions.pipeline import Pipeline
from hydrad.sessions.session import Session
from hydrad.sources import source_for
from hydrad.sources.family import Family
from hydrad.sources.interface import Batch, Replaced
from hydrad.spend.charges import Charge
from hydrad.spend.pricing import PriceOf
from hydrad.store.cache import Cache
from hydrad.store.tables.bookmarks import Bookmark
from hydrad.system import jsonl
from hydrad.system.files import as_text, head
from hydrad.system.times import Now

MOST_TRIES = 3  # at a file that is replaced while it is read
NEVER = 0  # the stamp of a file that must be looked into again, even if it seems unchanged


class Found(Struct, gc=False, array_like=True):
    """The charges in some rows of one session."""

    agent: str
    session: str
    parent: str | None
    cwd: str | None
    charges: list[Charge]


class Piece(Struct, gc=False, array_like=True):
    """What a few milliseconds of reading have found."""

    size: int = 0  # of the part of the file that it stands for
    found: list[Found] = []
    bookmark: Bookmark | None = None  # in a file's last piece
    wait: float = 0.0  # seconds to let pass before asking for the next piece


def read_file(
    file: Unread, cached: bytes | None, cache: Cache, price_of: PriceOf
) -> Iterator[Piece]:
    """Read a file on from its `cached` state, to its last byte."""
    reason = "it keeps being replaced"
    for _ in range(MOST_TRIES):
        try:
            yield from _Reading(file, cache, price_of).pieces(cached)
            return
        except Replaced:
            cached = None
        except FileNotFoundError:
            return
        except OSError as error:
            reason = str(error.strerror)
            break
        except jsonl.UNREADABLE:
            reason = "it is damaged"
            break
    yield Piece(bookmark=Bookmark(os.fsencode(file.path), NEVER, reason, None))


class _Reading:
    def __init__(self, file: Unread, cache: Cache, price_of: PriceOf) -> None:
        self._file, self._agent, self._cache = file, file.agent, cache
        self._source = source_for(file.agent.layout)
        self._pipeline = Pipeline(lambda _: (200_000, "assumed", None), price_of, "combined")  # type: ignore[arg-type,return-value]
        self._family = Family(file.agent, self._pipeline)
        self._sessions: dict[Identity, Session] = {}

    def pieces(self, cached: bytes | None) -> Iterator[Piece]:
        agent, path, source = self._agent, self._file.path, self._source
        stamp = stamp_of(source.signature(path), self._cache)
        owner = agent.layout.owner(as_text(path), head(path))
        if owner is None and not isinstance(agent.layout, Database):
            yield Piece(self._file.size, bookmark=Bookmark(os.fsencode(path), stamp, None, None))
            return
        cursor: Any = source.cursor()
        reader, seen = agent.reader(subagent=bool(owner and owner.parent)), SeenIds()
        while True:
            batch = source.read(path, cursor, reader, seen)
            yield from self._apply(owner, batch.rows, batch)
            if batch.read_to_end:
                break
            if batch.look_again:
                time.sleep(batch.look_again)
        reason = formats.unknown_release(agent, path) if formats.is_unreadable(reader) else None
        stamp = NEVER if batch.look_again else stamp
        yield Piece(self._file.size, bookmark=Bookmark(os.fsencode(path), stamp, reason, None))

    def _apply(self, owner: Identity | None, rows: Parsed, batch: Batch) -> Iterator[Piece]:
        written = Now(batch.written_at, 0)
        for _, observations in rows:
            if observations is None:
                continue
            who = about.who if type(about := observations[0]) is About else owner
            if who is None:
                continue
            if who not in self._sessions:
                self._sessions[who] = self._agent.new_session(who)
            session = self._sessions[who]
            charges = list(self._pipeline.observe(session, observations, written).charges)
            if session.side_calls and not session.side_calls.is_settled:
                charges += (
                    x for some in self._family.settle(session, self._file.path) for x in some
                )
            if charges:
                found = Found(session.agent, session.id, session.parent, session.cwd, charges)
                yield Piece(found=[found])
