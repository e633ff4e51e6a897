"""A host's spend as it travels to a fleet: totals for each quarter of an hour.

Every time zone starts its days on a quarter, so each viewer can have the days of its own.
"""

from datetime import date
from typing import Annotated

from msgspec import Meta, Struct

QUARTER = 900  # seconds
MOST_PARTS = 1024


class Total(Struct, frozen=True, array_like=True, gc=False):
    """What one session spent on one model, in one run, within a quarter of an hour."""

    start: Annotated[int, Meta(ge=0, le=253_402_000_000)]
    # A digest of the id of that session's first response on that model in the quarter, in any run.
    # By this a copy on another host is known.
    first: int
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
    # A day that is too large for one message comes as several, each with some of its totals.
    parts: Annotated[int, Meta(ge=1, le=MOST_PARTS)] = 1
