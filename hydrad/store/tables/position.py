"""How far into the event log the other tables are true. It has one row."""

from msgspec import Raw, Struct

from hydrad.store.table import Table


class Position(Struct, gc=False):
    epoch: str
    seq: int
    events: list[Raw]  # the last ones, which a crash may have kept from the log
    id: int = 1


POSITION = Table("position", Position, key=["id"])
