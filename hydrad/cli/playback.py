"""What `hydrad replay` prints of one file, piece by piece."""

import itertools
import os
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import click
from msgspec import Struct
from msgspec.json import Encoder
from msgspec.msgpack import Decoder

from hydrad import agents
from hydrad.agents import formats
from hydrad.agents.interface.agent import Agent
from hydrad.agents.interface.reading import Parsed, Reader
from hydrad.agents.interface.seen import SeenIds, SeenOnce
from hydrad.cli.render.events import event_line
from hydrad.errors import HydradError
from hydrad.protocol import Message, display
from hydrad.protocol.hooks import Identity
from hydrad.protocol.records import NEEDS_A_PERSON
from hydrad.sessions.lifecycle import Life, Phase
from hydrad.sessions.observations import About, Stated, moves_no_figure
from hydrad.sessions.pipeline import Pipeline
from hydrad.sessions.session import Session
from hydrad.sources import source_for
from hydrad.sources.family import Family
from hydrad.sources.interface import Replaced
from hydrad.sources.lines import LinesSource
from hydrad.sources.sidecar import SidecarSource
from hydrad.sources.tail import CHUNK
from hydrad.spend.charges import Charge
from hydrad.system import clock
from hydrad.system.files import as_text, head

ZSTD = b"\x28\xb5\x2f\xfd"  # some clients compress the transcripts that they archive

# Its size and what it says; then the reader's `old_release`, and whether it finds no usage.
Chunk = tuple[int, Parsed, str, bool]

_ENCODER = Encoder()  # encodes a batch into one buffer, where orjson takes a page a line


class Piece(Struct, gc=False, array_like=True):
    """It can pass from one process to another. A file's name, and so a message, is any bytes."""

    size: int = 0  # of the part of the file that it stands for
    output: bytes = b""
    notice: bytes = b""
    error: bytes = b""  # it ends the replay


@dataclass(frozen=True)
class Playback:
    pipeline: Pipeline
    as_json: bool
    in_colour: bool

    def play(self, file: str, parses_apart: bool = False) -> Iterator[Piece]:
        """If it `parses_apart`, a second process does that."""
        try:
            with ExitStack() as stack:
                replayed, chunks = _open(stack, os.path.abspath(file), self)
                if parses_apart:
                    from hydrad.system.pool import in_pool

                    chunks = stack.enter_context(in_pool([(1, chunks)], Decoder(Chunk)))
                for size, rows, old_release, is_unreadable in chunks:
                    replayed.note_format(old_release, is_unreadable)
                    yield Piece(size, replayed.play(rows))
        except OSError as error:
            yield Piece(error=os.fsencode(f"{file}: {error.strerror}"))
        except HydradError as error:
            yield Piece(error=os.fsencode(str(error)))
        else:
            yield from replayed.finish(file)

    def lines(self, lines: Iterable[str]) -> bytes:
        text = "".join([f"{line}\n" for line in lines])
        return (text if self.in_colour or not text else click.unstyle(text)).encode()


def _open(stack: ExitStack, path: str, playback: Playback) -> tuple["_Replay", Iterator[Chunk]]:
    file: IO[bytes] = stack.enter_context(open(path, "rb"))  # noqa: SIM115
    if not file.seekable():  # such as <(zstdcat rollout.jsonl.zst)
        pipe, file = file, stack.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(pipe, file)
        file.seek(0)
    if file.read(len(ZSTD)) == ZSTD:
        raise HydradError(f"{path} is compressed; use `hydrad replay <(zstdcat FILE)`")
    first_lines, shown = list(head(file.name)), as_text(path)
    agent = agents.writer_of(first_lines)
    who = agent.layout.owner(shown, first_lines) or Identity(Path(shown).stem)
    replayed = _Replay(agent, who, shown, playback)
    if not isinstance(source := source_for(agent.layout), LinesSource | SidecarSource):
        return replayed, _batches(agent, os.path.realpath(file.name))
    reader = agent.reader(subagent=who.parent is not None)
    chunks = source.read_all(path, file.fileno(), reader, SeenOnce())
    return replayed, (_chunk(size, rows, reader) for size, rows in chunks)


def _chunk(size: int, rows: Parsed, reader: Reader) -> Chunk:
    return size, rows, reader.old_release, formats.is_unreadable(reader)


def _batches(agent: Agent, path: str) -> Iterator[Chunk]:
    source = source_for(agent.layout)
    cursor, reader, left = source.cursor(), agent.reader(), os.path.getsize(path)
    while True:
        try:
            batch = source.read(path, cursor, reader, SeenIds())
        except Replaced:
            raise OSError(0, "a session was deleted meanwhile; try again") from None
        yield _chunk(min(CHUNK, left), batch.rows, reader)
        if batch.read_to_end:
            return
        left = max(left - CHUNK, 0)
        time.sleep(batch.look_again or 0)


class _Replay:
    """One file's sessions, each live from its first row: here, history is what was asked for."""

    def __init__(self, agent: Agent, owner: Identity, path: str, playback: Playback) -> None:
        self._agent, self._path, self._playback = agent, path, playback
        self._pipeline, self._as_json = playback.pipeline, playback.as_json
        self._now = clock.now()
        self._sessions: dict[Identity, tuple[Session, Life]] = {}
        self._owner = self._session_of(owner)
        self._family = Family(agent, playback.pipeline)
        self._charges: dict[str, Charge] = {}  # by key
        self._skipped = self._first_skipped = 0
        self._old_release, self._is_unreadable = "", False

    def note_format(self, old_release: str, is_unreadable: bool) -> None:
        self._old_release, self._is_unreadable = old_release, is_unreadable

    def play(self, parsed: Parsed) -> bytes:
        events: list[Message] = []
        observe, now, as_json = self._pipeline.observe, self._now, self._as_json
        for line, observations in parsed:
            if observations is None:
                self._skipped, self._first_skipped = self._skipped + 1, self._first_skipped or line
                continue
            about = observations[0]
            session, life = self._session_of(about.who) if type(about) is About else self._owner
            change = observe(session, observations, now)
            for charge in change.charges:
                self._record(session, charge)
            if type(about) is Stated and session.side_calls:
                for charge in itertools.chain(*self._family.settle(session, self._path)):
                    self._record(session, charge)
            if session.pct is None or moves_no_figure(observations):
                continue
            if as_json:
                event: Message = session.record()  # type: ignore[assignment]
                event["type"] = "observation"
                event["time"] = session.updated_at
                event["line"] = line
                events.append(event)
            else:
                activity = session.activity.name
                if activity != life.announced_activity and activity not in NEEDS_A_PERSON:
                    life.skip_activity(activity)  # every turn's would drown the rest
            for event in life.changed(session, change, now):
                events.append(event | {"time": session.updated_at, "line": line})
        if as_json:
            return _ENCODER.encode_lines(events)
        return self._playback.lines(map(event_line, events))

    def finish(self, file: str) -> Iterator[Piece]:
        measured = [session for session, _ in self._sessions.values() if session.used is not None]
        # With no model call and no header that we know, it is more likely another program's file.
        is_new_format = self._is_unreadable and (measured or self._is_recognised())
        if self._skipped and measured and not is_new_format:
            damage = f"{self._skipped} damaged line(s), the first at line {self._first_skipped}"
            yield Piece(notice=os.fsencode(f"{file}: skipped {damage}"))
        if self._old_release or is_new_format:
            release = self._old_release or formats.unknown_release(self._agent, self._path)
            yield Piece(notice=os.fsencode(formats.describe(file, release)))
        elif not measured:
            notice = f"{file}: no model call of an agent that hydrad knows is in it"
            yield Piece(notice=os.fsencode(notice))
        if not self._as_json:
            yield Piece(output=self._playback.lines(map(_summary, measured)))

    def _is_recognised(self) -> bool:
        """Return whether the file shows whose it is. The default agent is given any other file."""
        return self._agent is not agents.DEFAULT or bool(formats.version_in(self._path))

    def _record(self, session: Session, read: Charge) -> None:
        """Add a charge to its session's spend, unless it is there already or is another file's."""
        if read.session == session.id and (totals := session.spend):
            recorded = self._charges.get(read.key)
            if charge := totals.to_record_for(read, recorded):
                self._charges[read.key] = charge
                totals.swap(recorded, charge)

    def _session_of(self, who: Identity) -> tuple[Session, Life]:
        if who not in self._sessions:
            life = Life.begin(self._now, Phase.LIVE)
            self._sessions[who] = self._agent.new_session(who, self._path), life
        return self._sessions[who]


def _summary(session: Session) -> str:
    return (
        f"{display.short_id(session.id)} ends at {display.level(session.record())}, "
        f"{session.mode}: {session.used:,} of {session.window:,} tokens "
        f"({session.window_source})  {display.sparkline(session.history)}{_spent(session)}"
    )


def _spent(session: Session) -> str:
    if not ((spend := session.spend) and spend.tokens):
        return ""
    return f"  spent {display.cost(spend.record())}, {display.tokens(spend.tokens)} tokens"
