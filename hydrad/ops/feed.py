"""Keeping the level in an agent's own document at a session's real one."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from hydrad.agents.interface.agent import Agent
from hydrad.agents.interface.reading import LevelFile
from hydrad.client import Client, DaemonUnavailable
from hydrad.errors import HydradError
from hydrad.ops.board import Board
from hydrad.protocol.display import Record
from hydrad.system import edits
from hydrad.system.locks import try_lock

LOST = "lost the daemon; waiting for it"
RECHECK_AFTER = 1.0  # others write the file too, and may put an old level back


def feed(agent: Agent, file: LevelFile, session: str | None, cwd: str | None) -> Iterator[str]:
    """Runs for good. Yields what there is to tell, each time that changes."""
    client, told, path = Client(), None, agent.root / file.file_name
    board = Board(client.subscribe(session=session, cwd=cwd, types=["observation", "ended"]))
    with _only_feed(path):
        while True:
            record = _followed(board, session)
            try:
                if not board.connected:
                    news = LOST
                elif record:
                    announce = partial(client.request, "feed", agent=agent.name, pct=record["pct"])
                    level = file.fields(record["pct"], record["history"])
                    _write(path, level, announce if record["pct"] else lambda: None)
                    news = f"feeding {record['session']} to {path}"
                else:
                    _clear(path, file.fields(0, []))
                    news = f"waiting for {session or f'a session in {cwd}'}"
            except edits.Overtaken:
                continue
            except DaemonUnavailable:
                news = LOST
            except HydradError as error:
                news = str(error)
            if news != told:
                yield (told := news)
            board.update(RECHECK_AFTER)


def _followed(board: Board, session: str | None) -> Record | None:
    """The named session, or else the main session that made the latest call."""
    if session:
        return board.sessions.get((None, session))
    mains = (record for record in board.sessions.values() if record["parent"] is None)
    return max(mains, key=lambda record: record["updated_at"], default=None)


def _write(path: Path, ours: edits.Document, announce: Callable[[], object]) -> None:
    """The daemon is told first, so that it does not take the level for the agent's own."""
    before = edits.read(path)
    state = {} if before is None else edits.parse(path, before)
    if not _holds(state, ours):
        announce()
        edits.Edit(path, before, edits.render(state | ours, before)).apply()
    receipt = _receipt(path)
    if (edit := edits.Edit(receipt, edits.read(receipt), edits.render(ours, None))).changes:
        edit.apply()


def _clear(path: Path, unknown: edits.Document) -> None:
    """An ended emergency would hold the agent's next session back. A level that was typed stays."""
    receipt = _receipt(path)
    if (fed := edits.read(receipt)) is None:
        return
    before = edits.read(path)
    if before and _holds(state := edits.parse(path, before), edits.parse(receipt, fed)):
        edits.Edit(path, before, edits.render(state | unknown, before)).apply()
    edits.Edit(receipt, fed, None).apply()


def _receipt(path: Path) -> Path:
    """What a feed last wrote, so that the next one can tell it from a level that was typed."""
    return path.with_name(".hydrad-feed.json")


def _holds(state: edits.Document, level: edits.Document) -> bool:
    return repr(state | level) == repr(state)  # 72.0 equals 72, but may be read as 0


@contextmanager
def _only_feed(path: Path) -> Iterator[None]:
    """Two feeds would overwrite each other for ever."""
    with edits.explained(path.parent, "use"):
        if (lock := try_lock(path.parent)) is None:
            raise HydradError(f"another `hydrad feed` is writing {path}; stop it first")
    try:
        yield
    finally:
        os.close(lock)
