"""The price of a product. `spend.pricing` then weighs it against what the client stated."""

import hashlib
from functools import lru_cache

from msgspec.json import encode
from msgspec.structs import replace

from hydrad.prices import cache, providers
from hydrad.prices.cache import prepare
from hydrad.prices.guess import guessed_price
from hydrad.prices.lookup import listed_price
from hydrad.prices.names import split_variant
from hydrad.prices.own import OwnModels
from hydrad.spend.rates import FREE, Price, Product, Tariff

__all__ = ["PriceBook", "prepare"]


class PriceBook:
    def __init__(self, own: OwnModels | None = None) -> None:
        self._own = own or OwnModels()
        self.price_of = lru_cache(maxsize=1024)(self._price_of)
        # Changes whenever a price could, so that costs may be stored under it.
        self.fingerprint = hashlib.sha256(
            encode(cache.made_from()) + self._own.prices()
        ).hexdigest()

    def _price_of(self, product: Product) -> Price:
        price = self._known_price(product)
        if price is None and product.answered_by:
            price = self._known_price(replace(product, model=product.answered_by))
        return price or guessed_price(cache.price_list(), product)

    def _known_price(self, product: Product) -> Price | None:
        """Return the first that there is: the user's price, no charge, or the list's price."""
        for entry in self._own.matching(product.model, product.provider):
            if entry.price:
                return Price((Tariff((entry.price.rates,)),), is_own=True)
        if self._is_free(product):
            return FREE
        return listed_price(cache.price_list(), product)

    def _is_free(self, product: Product) -> bool:
        return (
            product.is_free
            or split_variant(product.model)[1] == "free"
            or providers.seller_of(product.provider, product.model) == providers.LOCAL
            or self._own.is_local(product.model, product.provider)
        )
