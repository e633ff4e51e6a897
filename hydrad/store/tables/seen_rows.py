"""A cache: the digests of the rows that each stream's reader has met, in the order of writing."""

from msgspec import Struct

from hydrad.store.table import Table


class SeenRows(Struct, gc=False):
    stream: bytes
    number: int
    digests: bytes


SEEN_ROWS = Table("seen_rows", SeenRows, key=["stream", "number"], stored_by=["stream", "number"])
