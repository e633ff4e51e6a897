"""The price list in a file, so that genai-prices is loaded once a release and not once a start."""

import sys
import zlib
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from msgspec import Raw, Struct
from msgspec.json import decode, encode

from hydrad.config import paths
from hydrad.prices.listing import PriceList
from hydrad.system import jsonl
from hydrad.system.files import Signature, read_document, signature_of, write_atomically

PREPARE_TIMEOUT = 10.0


class _File(Struct):
    made_from: tuple[Signature | None, ...]
    checksum: int  # the sections are decoded late, when damage could no longer be mended
    sections: Raw


@cache
def price_list() -> PriceList:
    """Return the list from the file, which is made first if it is missing, stale or damaged."""
    if (sections := _read()) is None:
        from hydrad.prices import catalogue

        write(sections := encode(catalogue.sections()))
    return PriceList(decode(sections, type=dict[str, Raw]))


def prepare() -> None:
    """Have a child process make the file, so that a daemon never holds genai-prices in memory."""
    if _read() is not None:
        return
    import subprocess

    argv = sys.executable, "-Pm", "hydrad.prices.catalogue"
    with suppress(OSError, subprocess.SubprocessError):
        subprocess.run(argv, input=b"", capture_output=True, timeout=PREPARE_TIMEOUT)


def write(sections: bytes) -> None:
    content = encode(_File(made_from(), zlib.crc32(sections), Raw(sections)))
    with suppress(OSError):
        _path().parent.mkdir(0o700, parents=True, exist_ok=True)
        write_atomically(_path(), content, durable=False)


@cache
def made_from() -> tuple[Signature | None, ...]:
    """Return the signatures of the code that decides a price: genai-prices' data, and our rules."""
    spec, here = find_spec("genai_prices"), Path(__file__).parent
    data = Path(spec.origin).with_name("data.py") if spec and spec.origin else Path()
    rules = (
        *sorted(here.glob("*.py")),
        here.parent / "spend/rates.py",
        here.parent / "spend/pricing.py",
    )
    return tuple(map(signature_of, (data, *rules)))


def _read() -> Raw | bytes | None:
    with suppress(OSError, *jsonl.UNREADABLE):
        file = decode(read_document(_path()), type=_File)
        if (file.made_from, file.checksum) == (made_from(), zlib.crc32(file.sections)):
            return file.sections
    return None


def _path() -> Path:
    return paths.cache_dir() / "prices.json"
