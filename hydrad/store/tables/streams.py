"""The files that the daemon follows, and how far each has been read."""

from msgspec import Struct

from hydrad.store.table import Table


class StoredStream(Struct, gc=False):
    name: bytes  # its owner's id, or else its path
    agent: str
    path: bytes
    owner: str | None
    owner_parent: str | None = None
    existed: bool = True
    cache: bytes | None = None  # its cursor and its reader; without them it is read afresh


STREAMS = Table("streams", StoredStream, key=["name"])
