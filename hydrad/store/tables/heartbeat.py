"""When the open runs were last known to be alive, which dates a power cut. It has one row."""

from msgspec import Struct

from hydrad.store.table import Table


class Heartbeat(Struct, gc=False):
    at: float
    id: int = 1


HEARTBEAT = Table("heartbeat", Heartbeat, key=["id"])
