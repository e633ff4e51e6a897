"""A host's spend as it travels to a fleet: totals for each quarter of an hour.

Every time zone starts its days on a quarter, so each viewer can have the days of its own.
"""

from datetime import date
from typing import Annotated

from msgspec import Meta, Struct

QUARTER = 900  # seconds


class Total(Struct, frozen=True, array_like=True, gc=False):
    """What one session spent on one model, in one run, within a quarter of an hour."""

    start: Annotated[int, Meta(ge=0, le=253_402_000_000)]
    first: int  # a digest of the first response's id, by which a copy on another host is known
    agent: str
    session: str
    parent: str | None
    project: str | None
    model: str | None
    runs: list[tuple[str, str | None]]  # the id and the name of its run, and of each above that
    # Responses; input, cache_write, cache_read, output and unpriced tokens; and the nanodollars of
    # priced responses, of side calls, and of a budget's guess for the unpriced tokens.
    sums: Annotated[list[int], Meta(min_length=9)]


class Day(Struct, frozen=True):
    day: date  # in UTC
    totals: list[Total]
    host: str = ""
    stamp: int = 0  # differs whenever the host's own totals do
