"""The ids of the rows that a reader has met, so that a repeated row is known at any distance."""

from array import array
from bisect import bisect
from hashlib import blake2b
from sys import byteorder

DIGEST = 8  # bytes a row
_FULLEST = 128  # digests in a bucket, which keeps each search short
_HASHER = blake2b(digest_size=DIGEST)
_number = int.from_bytes


class SeenIds:
    """Digests, packed into buckets by their range. A `set` would take ten times the memory."""

    __slots__ = ("_buckets", "_starts", "_unsaved")

    def __init__(self, digests: bytes = b"") -> None:
        """`digests` is all that `take_unsaved` has ever returned."""
        if len(digests) % DIGEST:
            raise ValueError("a digest is cut short")
        self._unsaved = bytearray()
        self._buckets = [bytearray(digests)]
        self._starts: list[int] = []  # of every bucket but the first

    def add(self, name: str) -> bool:
        """False if it was there already."""
        hasher = _HASHER.copy()  # faster than making one
        hasher.update(name.encode())
        digest = hasher.digest()
        bucket = self._buckets[place := bisect(self._starts, _number(digest, byteorder))]
        if digest in bucket:
            return False
        bucket += digest
        self._unsaved += digest
        if len(bucket) > _FULLEST * DIGEST:
            self._split(place)
        return True

    def take_unsaved(self) -> bytes:
        """Return the digests that were added since the last call."""
        unsaved, self._unsaved = bytes(self._unsaved), bytearray()
        return unsaved

    def all(self) -> bytes:
        """Return every digest, in the form that a new `SeenIds` takes."""
        return b"".join(self._buckets)

    def mark_all_unsaved(self) -> None:
        self._unsaved = bytearray(self.all())

    def _split(self, place: int) -> None:
        digests = array("Q", sorted(array("Q", self._buckets[place])))
        size = _FULLEST // 2 + 1  # a full bucket makes two; one that was just loaded, many
        parts = [digests[at : at + size] for at in range(0, len(digests), size)]
        self._buckets[place : place + 1] = map(bytearray, parts)
        self._starts[place:place] = [part[0] for part in parts[1:]]


class SeenOnce(SeenIds):
    """For one pass over a file, where nothing is stored and speed counts for more than memory."""

    __slots__ = ("_hashes",)

    def __init__(self) -> None:
        super().__init__()
        self._hashes: set[int] = set()

    def add(self, name: str) -> bool:
        if (hashed := hash(name)) in self._hashes:
            return False
        self._hashes.add(hashed)
        return True
