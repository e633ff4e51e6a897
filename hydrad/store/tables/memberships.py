"""Which run each session was in, and when."""

from msgspec import Struct

from hydrad.store.table import Table


class StoredMembership(Struct, gc=False):
    session: str
    start: float
    run: str
    agent: str
    path: str | None
    end: float | None


MEMBERSHIPS = Table("memberships", StoredMembership, key=["session", "start"], indexes=["run"])
