"""Transcripts that a client has compressed, as it does with those that it no longer writes."""

import sys
from collections.abc import Iterator
from typing import IO

from hydrad.sources.tail import CHUNK
from hydrad.system.files import open_regular

SUFFIX = ".zst"


def chunks_of(path: str) -> Iterator[bytes]:
    """Yield a compressed file's content, a little at a time. Raises OSError or ValueError."""
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    try:
        with open(open_regular(path)[0], "rb") as file, zstd.open(file) as content:
            while chunk := content.read(CHUNK):
                yield chunk
    except (zstd.ZstdError, EOFError) as error:
        raise ValueError(str(error)) from None


def private_file() -> IO[bytes]:
    """Return an empty file to unpack one into. It has no name, so a kill leaves no text behind."""
    import tempfile  # slow to import

    return tempfile.TemporaryFile()
