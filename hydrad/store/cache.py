"""Stored state that a transcript could give again, such as a cursor, a reader or a forecast.

A cache has no format of its own, and needs no migration. It is valid only for the code and the
prices that made it. Under any others, the transcript is read afresh.
"""

import os
import zlib
from pathlib import Path
from typing import TypeVar

from msgspec.json import Encoder, decode

import hydrad
from hydrad.system import jsonl

T = TypeVar("T")

_CACHED_PACKAGES = "agents", "sessions", "sources", "spend"
_ENCODER = Encoder()


class Cache:
    def __init__(self, prices: str) -> None:
        """`prices` is the price book's fingerprint."""
        self._release = _release()
        self.use_prices(prices)

    def use_prices(self, prices: str) -> None:
        self.key = b"%08x" % zlib.crc32(f"{self._release} {prices}".encode())

    def pack(self, state: object) -> bytes:
        return self.key + _ENCODER.encode(state)

    def unpack(self, packed: bytes | None, kind: type[T]) -> T | None:
        """Return the state in a cache, or None if it is missing, damaged or out of date."""
        if packed is None or not packed.startswith(self.key):
            return None
        try:
            return decode(packed[len(self.key) :], type=kind)
        except jsonl.UNREADABLE:
            return None


def _release() -> int:
    """Return when the code behind the caches was installed. That tells two checkouts apart too."""
    root = Path(hydrad.__file__).parent
    folders = (found for package in _CACHED_PACKAGES for found in os.walk(root / package))
    files = (f"{folder}/{name}" for folder, _, names in folders for name in names)
    return max((os.stat(file).st_mtime_ns for file in files if file.endswith(".py")), default=0)
