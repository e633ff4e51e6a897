"""A cache: how far each file on the disk has been read into the history."""

from msgspec import Struct

from hydrad.store.table import Table


class Bookmark(Struct, gc=False):
    path: bytes
    stamp: int  # a digest of the file's signature, the release and the prices, when it was read
    uncounted: str | None  # why some of its spend is missing from the history
    cache: bytes | None  # where to go on from; without it the file is read from its start


BOOKMARKS = Table("bookmarks", Bookmark, key=["path"])
