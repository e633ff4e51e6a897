"""Each model's listing, looked up once and kept in a small file, so the catalogue rarely loads."""

import hashlib
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

from msgspec import Raw, Struct
from msgspec.json import decode, encode

from hydrad.config import paths
from hydrad.prices.listing import DEAREST, Listing
from hydrad.sessions.evidence import LONG_SUFFIX
from hydrad.spend.rates import FREE, Price, Product, Rates, Tariff
from hydrad.system import jsonl
from hydrad.system.files import Signature, read_document, signature_of, write_atomically

KEPT_ON_DISK = 600
PREPARING_PATIENCE = 10.0

_DATED = re.compile(r"^(claude-[a-z]+-\d-\d)-\d{8}$")  # such a date never changes the price
_LOCAL = "ollama", "lmstudio", "llama.cpp", "vllm", "oss"


class _Cached(Struct):
    made_from: tuple[Signature | None, ...]
    listings: dict[str, Raw] = {}  # few of them are ever decoded
    has_common: bool = False


class PriceBook:
    def __init__(self, own_rates: Callable[[str], Rates | None], own_digest: str = "") -> None:
        """`own_rates` are the user's, which outrank the catalogue's."""
        made_from = own_digest, _read(_cache_file()).made_from
        self.fingerprint = hashlib.sha256(encode(made_from)).hexdigest()[:16]
        self._own_rates = own_rates
        self.price_of = lru_cache(maxsize=1024)(self._price_of)

    def _price_of(self, product: Product) -> Price:
        model = product.model
        if rates := self._own_rates(model):
            return Price((Tariff((rates,)),), is_own=True)
        if product.is_free or product.provider in _LOCAL or model.endswith((":free", "-free")):
            return FREE
        known = listing_of(model) if model else Listing()
        if not known.usual and product.answered_by:
            known = listing_of(product.answered_by)
        if not known.usual:
            return Price(listing_of(DEAREST).usual, is_guess=True)
        return Price(
            known.fast if product.tier in ("fast", "priority") else known.usual,
            surcharge=1.1 if product.region == "us" else 1.0,
        )


@lru_cache(maxsize=1024)
def listing_of(model: str) -> Listing:
    name = _DATED.sub(r"\1", model.strip().lower().removesuffix(LONG_SUFFIX))
    if model and not name:
        return Listing()
    listings = _read(path := _cache_file()).listings
    with suppress(KeyError, *jsonl.UNREADABLE):
        return decode(listings[name], type=Listing)
    from hydrad.prices import catalogue

    found = catalogue.dearest() if name == DEAREST else catalogue.look_up(name)
    if len(listings) < KEPT_ON_DISK:
        listings[name] = Raw(encode(found))
        _write(path)
    return found


def prepare() -> None:
    """Have a child list the common models, once a release, so that we need never load the rest."""
    if (cached := _read(path := _cache_file())).has_common:
        return
    import subprocess

    argv = sys.executable, "-Pm", "hydrad.prices.catalogue"
    with suppress(OSError, subprocess.SubprocessError, *jsonl.UNREADABLE):
        done = subprocess.run(argv, input=b"", capture_output=True, timeout=PREPARING_PATIENCE)
        cached.listings |= decode(done.stdout, type=dict[str, Raw])
        cached.has_common = True
        _write(path)


def _cache_file() -> Path:
    return paths.cache_dir() / "prices.json"


def _write(path: Path) -> None:
    with suppress(OSError):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        write_atomically(path, encode(_read(path)), durable=False)


@cache
def _read(path: Path) -> _Cached:
    """Empty if the catalogue, or our way of reading it, has been upgraded since."""
    spec = find_spec("genai_prices")
    sources = Path(spec.origin or "" if spec else ""), Path(__file__).with_name("catalogue.py")
    made_from = tuple(map(signature_of, sources))
    with suppress(OSError, *jsonl.UNREADABLE):
        if (cached := decode(read_document(path), type=_Cached)).made_from == made_from:
            return cached
    return _Cached(made_from)
