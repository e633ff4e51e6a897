"""The runs that have not ended."""

from typing import Any

from msgspec import Struct

from hydrad.store.table import Table

StoredAmount = tuple[float, int, int]  # dollars, tokens and unpriced tokens


class StoredTerms(Struct, gc=False):
    started_at: float
    stop_at: str | None = None
    advise: bool = False
    parent: str | None = None
    level: int = 0
    wraps: bool = False
    can_pause: bool = False


class StoredSpending(Struct, gc=False):
    paid: StoredAmount = (0.0, 0, 0)
    credit: StoredAmount = (0.0, 0, 0)
    credit_until: float = 0.0
    prices_have_changed: bool = False


class StoredWaiting(Struct, frozen=True, gc=False):
    finished: float = 0.0
    since: float | None = None
    failures: int = 0
    budget: tuple[str, str | None] | None = None
    has_refused: bool = False


class StoredProgress(Struct, gc=False):
    spending: StoredSpending
    waiting: StoredWaiting = StoredWaiting()
    announced: str | None = None
    launch: int = 0
    is_warned: bool = False
    note_steps: int = 0
    main: str | None = None
    unclaimed_tools: int = 0
    awaited_children: dict[str, dict[str, int | float]] = {}


class StoredRun(Struct, gc=False):
    id: str
    record: dict[str, Any]
    terms: StoredTerms
    progress: StoredProgress
    alive_at: float  # when it was last known to be; the heartbeat may know of a later time
    supervised: bool = False
    supervisor: tuple[int, int] | None = None  # its pid and its start
    boot: str | None = None  # of the machine, which that process belongs to
    folder: str | None = None  # its supervisor's temporary one


OPEN_RUNS = Table("open_runs", StoredRun, key=["id"])
