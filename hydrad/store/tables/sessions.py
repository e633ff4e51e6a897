"""The sessions that the daemon follows."""

from typing import Any

from msgspec import Struct

from hydrad.store.table import Table


class StoredEvidence(Struct, gc=False, omit_defaults=True):
    model: str | None = None
    version: str | None = None
    environment: dict[str, str] | None = None
    flags: dict[str, Any] | None = None
    prompt_bytes: int = 0
    calls: int = 0
    clues: list[dict[str, Any]] = []  # each with its `type`; a test pins their fields


class StoredSession(Struct, gc=False):
    id: str
    record: dict[str, Any]  # its `pct` is null until it has a level
    evidence: StoredEvidence
    phase: str
    active_at: float
    history_until: float = 0.0
    announced: str | None = None
    shown: dict[str, Any] | None = None
    floor: str = "normal"
    floor_reason: str = "risk"
    fed_levels: list[int] = []
    stream: bytes | None = None  # its name
    announced_activity: str | None = None
    moved_at: float | None = None
    client: tuple[int, int, bool] | None = None  # its pid, its start, and whether it is the agent
    cache: bytes | None = None  # its figures, which its transcript could give again


SESSIONS = Table("sessions", StoredSession, key=["id"])
