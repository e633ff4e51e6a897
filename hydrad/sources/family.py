"""Settling a total that a client has stated, which takes other files than the session's own.

The total includes the session's subagents, and in a fork what its parent had spent. Those are read
from their own files, however old, a batch at a time.
"""

import math
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from hydrad.agents.interface.agent import Agent
from hydrad.agents.interface.reading import Lines
from hydrad.agents.interface.seen import SeenOnce
from hydrad.protocol.hooks import Identity
from hydrad.sessions.charging import Charging
from hydrad.sessions.observations import Input, Spent, Stated
from hydrad.sessions.session import Session
from hydrad.sources import source_for
from hydrad.sources.interface import Batch, Replaced, Source
from hydrad.sources.scan import Folders
from hydrad.spend.charges import NANODOLLARS, Charge
from hydrad.spend.side_calls import OPEN, Fork, Spans, Subagents, is_clients_price
from hydrad.system.files import Signature, signature
from hydrad.system.times import Now, to_seconds


class _Sum(NamedTuple):
    signature: Signature
    spans: Spans
    subagent: Subagents


class Family:
    """The files around one session's own. It remembers their sums, to read none of them twice."""

    def __init__(self, agent: Agent, charging: Charging) -> None:
        self._agent, self._charging = agent, charging
        self._sums: dict[str, _Sum] = {}  # by path

    def settle(self, session: Session, path: str) -> Iterator[Sequence[Charge]]:
        """Settle the session's totals, and yield the side calls that this finds to charge to it.

        It yields after every batch, often nothing, so that the caller can pause there.
        """
        side, subagents, layout = session.side_calls, Subagents(), self._agent.layout
        assert side
        if isinstance(layout, Lines):
            source = source_for(layout)
            if fork := side.fork:
                parent = layout.file_beside(path, fork.parent)
                side.inherit((yield from self._inherited(fork, source, parent)) if parent else None)
            for file, status in source.discover(layout.family_folder(path), Folders()):
                known = self._sums.get(file)
                if known is None or known[:2] != (signature(status), side.spans):
                    spent = yield from self._sum_of(file, source, session.id, side.spans)
                    self._sums[file] = known = _Sum(signature(status), side.spans, spent)
                subagents += known.subagent
        correction = side.settle(subagents, session.id, to_seconds(side.active_at_last) or 0.0)
        # A total at other prices says nothing, and must not undo what was charged before an edit.
        yield [correction] if side.has_usable_total else []

    def _sum_of(
        self, path: str, source: Source[Any], parent: str, spans: Spans
    ) -> Generator[Sequence[Charge], None, Subagents]:
        """Return what one subagent spent within the spans, and yield its estimates on the way."""
        charging, subagent = self._charging, self._agent.new_spender(Identity("", parent))
        found: dict[str, Charge] = {}
        for batch in self._batches(source, path, subagent=True):
            estimates: list[Charge] = []
            written = Now(batch.written_at, 0)
            for _, observations in batch.rows:
                for charge in charging.charges_in(subagent, observations or (), written):
                    if charge.is_side_call:
                        estimates.append(charge)
                    found[charge.key] = charge
            yield estimates
        seconds = [(to_seconds(start) or 0, _end_of(end)) for start, end in spans]
        charges = [x for x in found.values() if any(start <= x.at < end for start, end in seconds)]
        products, listed = {charge.product for charge in charges}, self._agent.totals_at_list_price
        return Subagents(
            sum(x.nanodollars for x in charges if not x.is_side_call) / NANODOLLARS,
            sum(x.nanodollars for x in charges if x.is_side_call) / NANODOLLARS,
            all(is_clients_price(x, charging.price_of(x), listed) for x in products),
            sum(x.nanodollars for x in found.values() if not x.is_side_call),
        )

    def _inherited(
        self, fork: Fork, source: Source[Any], path: str
    ) -> Generator[Sequence[Charge], None, float | None]:
        """Return the parent's last total before the fork. The rows around a total date it."""
        usd = None
        for batch in self._batches(source, path, subagent=False):
            for seen in (seen for _, observations in batch.rows for seen in observations or ()):
                if type(seen) is Stated and seen.began == fork.began:
                    usd = seen.usd
                elif isinstance(seen, Input | Spent) and seen.time > fork.before:
                    return usd
            yield ()
        return usd

    def _batches(self, source: Source[Any], path: str, subagent: bool) -> Iterator[Batch]:
        reader = self._agent.reader(subagent=subagent, spend_only=True)
        cursor, seen = source.cursor(), SeenOnce()
        with suppress(OSError, Replaced):
            while True:
                yield (batch := source.read(path, cursor, reader, seen))
                if batch.read_to_end:
                    return


def _end_of(span_end: str) -> float:
    return math.inf if span_end == OPEN else to_seconds(span_end) or 0
