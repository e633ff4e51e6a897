"""Replaying many transcripts: finding them, sharing them among the cores, and printing."""

import gc
import itertools
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from msgspec.msgpack import Decoder

from hydrad import agents
from hydrad.agents import configuration
from hydrad.agents.interface.reading import Database, Lines
from hydrad.agents.windows import SessionWindows
from hydrad.cli.playback import Piece, Playback
from hydrad.cli.render.events import tell
from hydrad.errors import HydradError
from hydrad.sessions.pipeline import Pipeline
from hydrad.sources.scan import Folders, scan
from hydrad.system.repositories import project_of

SHARED_FROM = 8 << 20  # bytes; from here on, more processes pay
LONG_REPLAY = 50 << 20
COST_OF_A_FILE = 30_000  # to begin one takes as long as to read this many bytes


def replay_files(files: Sequence[str], as_json: bool, window: int | None) -> None:
    """Print the events of each transcript. A folder stands for the transcripts below it."""
    settings, registry = configuration.read(window)
    windows = SessionWindows(registry)
    pipeline = Pipeline(
        windows.window_of,
        registry.prices.price_of,
        settings.risk_model,
        windows.key_of,
        lambda agent, session, cwd: project_of(cwd),
    )
    playback = Playback(pipeline, as_json, in_colour=sys.stdout.isatty())
    gc.disable()  # nothing here makes cycles, and the collector costs a tenth of the time
    sized = [found for file in files for found in _transcripts_at(file)]
    total = sum(size for _, size in sized)
    with _pieces(playback, sized, total) as pieces, _progress(total, as_json) as advance:
        for piece in pieces:
            if piece.error:
                raise HydradError(os.fsdecode(piece.error))
            if piece.notice:
                tell(os.fsdecode(piece.notice))
            if piece.output and as_json:
                sys.stdout.buffer.write(piece.output)
                sys.stdout.buffer.flush()
            elif piece.output:  # as text, so that it goes above a progress bar
                print(piece.output.decode(), end="", flush=True)
            advance(piece.size)


def _transcripts_at(path: str) -> list[tuple[str, int]]:
    """Each with its size."""
    if not os.path.isdir(path):
        return [(path, os.path.getsize(path))]
    layouts = [agent.layout for agent in agents.AGENTS.values()]

    def is_transcript(name: str) -> bool:
        return any(isinstance(x, Lines | Database) and x.matches(name) for x in layouts)

    files = scan(path, is_transcript, folders := Folders())
    found = sorted((file, status.st_size) for file, status in files)
    if folders.denied:
        raise HydradError(f"{folders.denied[0]}: Permission denied")
    if not found:
        raise HydradError(f"{path}: no transcript in it")
    return found


@contextmanager
def _pieces(
    playback: Playback, files: list[tuple[str, int]], total: int
) -> Iterator[Iterator[Piece]]:
    """Other processes take whole files; of one that outweighs all the rest, the parsing."""
    is_shared = total >= SHARED_FROM and len(os.sched_getaffinity(0)) > 1
    if is_shared and max(size for _, size in files) < 0.75 * total:
        from hydrad.system.pool import in_pool

        jobs = [(size + COST_OF_A_FILE, playback.play(file)) for file, size in files]
        with in_pool(jobs, Decoder(Piece)) as pieces:
            yield pieces
    else:
        plays = (playback.play(file, is_shared and size > total / 2) for file, size in files)
        yield itertools.chain.from_iterable(plays)


@contextmanager
def _progress(total: int, as_json: bool) -> Iterator[Callable[[int], None]]:
    if total < LONG_REPLAY or not sys.stderr.isatty() or (as_json and sys.stdout.isatty()):
        yield lambda size: None
        return
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    # Refreshed by hand: its thread would not mix with the fork in `in_pool`.
    with Progress(
        console=console, transient=True, auto_refresh=False, redirect_stdout=sys.stdout.isatty()
    ) as progress:
        task, chunks = progress.add_task("Replaying", total=total), itertools.count()
        yield lambda size: progress.update(task, advance=size, refresh=next(chunks) % 32 == 0)
