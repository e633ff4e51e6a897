"""What else is in the total that a client states: subagents, and the parent of a fork.

It is read from their own files, however old those are, with a pause every few milliseconds.
"""

from collections.abc import Generator, Iterator
from contextlib import suppress

from hydrad.agents.interface import Agent
from hydrad.agents.reading import Lines
from hydrad.agents.seen import SeenIds
from hydrad.protocol.hooks import Identity
from hydrad.sessions.observations import Input, Spent, Stated
from hydrad.sessions.pipeline import Pipeline
from hydrad.sessions.side_calls import Fork, Spans, Subagents
from hydrad.sessions.spend import Spend
from hydrad.sources.interface import Batch, Replaced
from hydrad.sources.lines import LinesSource
from hydrad.sources.scan import Folders
from hydrad.system.files import Signature, signature
from hydrad.system.times import Now

Sums = dict[str, tuple[Signature, Spans, Subagents]]  # by path, so that a file is not read twice


def settle(agent: Agent, path: str, spend: Spend, pipeline: Pipeline, sums: Sums) -> Iterator[None]:
    """Take them out of the totals that the client stated."""
    side, subagents, layout = spend.side, Subagents(), agent.layout
    if isinstance(layout, Lines):
        source = LinesSource(layout)
        if fork := side.fork:
            parent = layout.file_beside(path, fork.parent)
            side.inherit((yield from _inherited(fork, agent, source, parent)) if parent else None)
        spans = side.spans
        for file, status in source.discover(layout.family_folder(path), Folders()):
            if sums.get(file, ())[:2] != (signature(status), spans):
                spent = yield from _subagent(spans, agent, source, file, pipeline)
                sums[file] = signature(status), spans, spent
            subagents += sums[file][2]
    side.settle(subagents)


def _subagent(
    spans: Spans, agent: Agent, source: LinesSource, path: str, pipeline: Pipeline
) -> Generator[None, None, Subagents]:
    session = agent.new_session(Identity(""))
    spend = session.spend = session.spend or Spend()
    side, usd, replaced, is_covered = spend.side, 0.0, 0.0, False
    for batch in _batches(agent, source, path, subagent=True):
        for _, observations in batch.rows:
            usd_before, estimated_before = spend.usd, side.estimated
            pipeline.observe(session, observations or (), Now(batch.written_at, 0))
            if any(start <= session.updated_at < end for start, end in spans):
                usd += spend.usd - usd_before
                replaced, is_covered = replaced + side.estimated - estimated_before, True
        yield
    estimated = max(side.estimated - replaced, 0)
    return Subagents(usd, replaced, estimated, side.has_clients_prices or not is_covered)


def _inherited(
    fork: Fork, agent: Agent, source: LinesSource, path: str
) -> Generator[None, None, float | None]:
    """The parent's last total before the fork. A total has no time, but the rows around it do."""
    usd = None
    for batch in _batches(agent, source, path, subagent=False):
        for seen in (seen for _, observations in batch.rows for seen in observations or ()):
            if type(seen) is Stated and seen.began == fork.began:
                usd = seen.usd
            elif isinstance(seen, Input | Spent) and seen.time > fork.before:
                return usd
        yield
    return usd


def _batches(agent: Agent, source: LinesSource, path: str, subagent: bool) -> Iterator[Batch]:
    cursor, reader, seen = source.cursor(), agent.reader(subagent=subagent), SeenIds()
    with suppress(OSError, Replaced):
        while True:
            yield (batch := source.read(path, cursor, reader, seen))
            if batch.read_to_end:
                return
