"""What a session's subagents were charged, from their own files, however old those are."""

from collections.abc import Iterator
from contextlib import suppress

from hydrad.agents.interface import Agent
from hydrad.agents.reading import Lines
from hydrad.agents.seen import SeenIds
from hydrad.protocol.hooks import Identity
from hydrad.sessions.pipeline import Pipeline
from hydrad.sessions.spend import Spend
from hydrad.sources.interface import Replaced
from hydrad.sources.lines import LinesSource
from hydrad.sources.scan import Folders
from hydrad.system.files import Signature, signature
from hydrad.system.times import Now

Spans = list[tuple[str, str]]
Sums = dict[str, tuple[Signature, Spans, float]]  # by path, so that a file is not read twice


def settle(agent: Agent, path: str, spend: Spend, pipeline: Pipeline, sums: Sums) -> Iterator[None]:
    """Take them out of the totals that the client stated. It pauses every few milliseconds."""
    usd, spans = 0.0, spend.side.spans
    if isinstance(agent.layout, Lines):
        source = LinesSource(agent.layout)
        for file, status in source.discover(agent.layout.family_folder(path), Folders()):
            if sums.get(file, ())[:2] != (signature(status), spans):
                charged = 0.0
                for charged in _charged_within(spans, agent, source, file, pipeline):  # noqa: B007
                    yield
                sums[file] = signature(status), spans, charged
            usd += sums[file][2]
    spend.settle(usd)


def _charged_within(
    spans: Spans, agent: Agent, source: LinesSource, path: str, pipeline: Pipeline
) -> Iterator[float]:
    """The sum so far, after each batch."""
    session, usd = agent.new_session(Identity("")), 0.0
    cursor, reader, seen = source.cursor(), agent.reader(subagent=True), SeenIds()
    with suppress(OSError, Replaced):
        while session.spend:
            batch = source.read(path, cursor, reader, seen)
            for _, observations in batch.rows:
                before = session.spend.usd + session.spend.side_usd
                pipeline.observe(session, observations or (), Now(batch.written_at, 0))
                if any(start <= session.updated_at < end for start, end in spans):
                    usd += session.spend.usd + session.spend.side_usd - before
            yield usd
            if batch.read_to_end:
                return
