"""What the user, our registry and the price list say of a model's window."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from msgspec.structs import replace

from hydrad.config.models import Model
from hydrad.context import DEFAULT_WINDOW
from hydrad.prices import cache, providers
from hydrad.prices.book import PriceBook
from hydrad.prices.lookup import offers_of
from hydrad.prices.names import bedrock_region, plain_name, split_variant
from hydrad.prices.own import OwnModels
from hydrad.protocol.records import WindowSource
from hydrad.sessions.clues import Size
from hydrad.sessions.evidence import normalise
from hydrad.windows.registry import packaged_registry, read_registry

_WHOLE_WINDOW_RESELLERS = providers.BEDROCK, "google", "azure", providers.RESELLER


class Windows:
    """The `models` of config.yaml, over Hydra's `registry` file, over what hydrad knows."""

    def __init__(
        self,
        registry: Path | None = None,
        fallback: int = DEFAULT_WINDOW,
        forced: int | None = None,
        models: Sequence[Model] = (),
    ) -> None:
        packaged = packaged_registry()
        self._known = {normalise(model.id)[0]: model for model in packaged.models}
        self._long = int(packaged.long_window or fallback)
        self._fallback, self._forced = int(fallback), forced
        self._own = own_models(models, registry)
        self.prices = PriceBook(self._own)
        self.configured = lru_cache(maxsize=256)(self._configured)
        self.listed = lru_cache(maxsize=256)(self._listed)

    def prices_like(self, other: "Windows") -> bool:
        return self.prices.fingerprint == other.prices.fingerprint

    def knows(self, model: str) -> bool:
        return normalise(model)[0] in self._known

    def _configured(self, model: str, provider: str, client_told: bool) -> int | None:
        """Return the user's own size for a model, if there is one."""
        if self._forced:
            return self._forced
        is_long = normalise(model)[1]
        entries = [x for x in self._own.matching(model, provider) if normalise(x.id)[1] == is_long]
        if sized := next((x for x in entries if x.context_window), None):
            return sized.window
        # An entry with neither size nor price asks for Hydra's default, unless we know better.
        bare = next((x for x in entries if not x.price), None)
        return bare.window if bare and not (client_told or self.knows(model)) else None

    def _listed(self, model: str, provider: str = "") -> Size:
        """Return a model's whole window at this provider. A size from elsewhere is `assumed`."""
        name, is_long = normalise(model)
        if is_long:
            return Size("expected", self._long, "registry")
        seller, maker = providers.seller_of(provider, model), providers.maker_of(plain_name(model))
        if seller == providers.LOCAL:  # the server's settings decide, not the model
            return self._size(self._fallback, "assumed")
        is_whole = not seller or seller == maker
        is_whole |= maker in providers.CLOSED_MAKERS and seller in _WHOLE_WINDOW_RESELLERS
        known = self._known.get(name)
        if known and is_whole:
            return _of_entry(known, "registry")
        lister, size = self._in_price_list(model, seller)
        if size and (lister == seller or (is_whole and lister == maker)):
            return self._size(size, "registry")
        if size and not known:
            return self._size(size, "assumed")
        base, variant = split_variant(model)
        if variant and not split_variant(base)[1]:
            return replace(self._listed(base, provider), source="assumed")
        # An id that ends in `-*` stands for the rest of its family.
        if known := known or self._known.get(f"{name.partition('-')[0]}-*"):
            return _of_entry(known, "assumed")
        return self._size(self._fallback, "assumed")

    def _in_price_list(self, model: str, seller: str) -> tuple[str, int | None]:
        """Return the first provider whose entry for the model has a window, and that window."""
        if not model:
            return "", None
        price_list, is_global = cache.price_list(), bedrock_region(model) == "global"
        offers = (
            x for asked in (seller, "") for x in offers_of(price_list, asked, model, is_global)
        )
        return next(((x.seller, x.listing.window) for x in offers if x.listing.window), ("", None))

    def _size(self, size: int, source: WindowSource) -> Size:
        return Size("expected", size, source, if_outgrown=self._long)


def own_models(models: Sequence[Model], registry: Path | None) -> OwnModels:
    """Return the user's models: those of config.yaml, over those in Hydra's registry file."""
    hydras = read_registry(registry) if registry else None
    return OwnModels(models, hydras.models if hydras else ())


def _of_entry(entry: Model, source: WindowSource) -> Size:
    return Size("expected", entry.window, source, if_outgrown=int(entry.long_window or 0))
