"""A report of spend: what can be asked, and what is answered."""

from collections.abc import Sequence
from typing import Literal, TypedDict

from hydrad.protocol.records import SpendRecord

KEYS = "day", "week", "month", "project", "agent", "model", "session", "run", "host"


class SpendOptions(TypedDict, total=False):
    by: str | Sequence[str] | None  # some of `KEYS`: in a list, or with commas between them
    since: str | None
    until: str | None
    project: str | None
    agent: str | None
    model: str | None
    session: str | None
    run: str | None


class _Group(TypedDict, total=False):
    """A row has the keys that were asked for. None stands for the spend that has no such thing."""

    day: str
    week: str
    month: str
    project: str | None
    agent: str | None
    model: str | None
    session: str | None
    run: str | None
    host: str


class SpendRow(_Group, SpendRecord):
    responses: int


class UncountedFile(TypedDict):
    path: str
    reason: str


class SpendReply(TypedDict):
    type: Literal["spend"]
    rows: list[SpendRow]
    by: list[str]
    since: str | None  # in the report's time zone, with its offset; None for no bound
    until: str | None  # the first moment that is left out
    today: str
    timezone: str
    run_names: dict[str, str]  # of the runs in `rows` that have one
    uncounted: list[UncountedFile]
