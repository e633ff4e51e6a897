"""The products that charges refer to, and which of them have had a change of price."""

import zlib
from collections.abc import Iterable

from msgspec.json import encode
from msgspec.structs import asdict, astuple

from hydrad.prices.book import PriceBook
from hydrad.spend.rates import Product
from hydrad.store.ids import id_for
from hydrad.store.store import Store
from hydrad.store.tables.products import PRODUCTS, StoredProduct


class Products:
    def __init__(self, store: Store, prices: PriceBook) -> None:
        self.stale: frozenset[int] = frozenset()  # some of their charges are at an earlier price
        self._store = store
        self._by_id: dict[int, Product] = {}
        self._ids: dict[Product, int] = {}
        self.use_prices(prices)

    def use_prices(self, prices: PriceBook) -> None:
        """Switch to another price book, and mark each product whose price differs in it."""
        self.prices = prices
        stale = set()
        for stored in self._store.each(PRODUCTS):
            product = Product(*astuple(stored)[1:-2])
            self._by_id[stored.id], self._ids[product] = product, stored.id
            if stored.price is None:
                stale.add(stored.id)
            elif stored.price_book != prices.fingerprint:
                is_stale = stored.price != self._digest(product)
                self._save(stored.id, is_stale)
                stale.update([stored.id] if is_stale else [])
        self.stale = frozenset(stale)

    def mark_repriced(self, ids: Iterable[int]) -> None:
        for id in ids:
            self._save(id, is_stale=False)
        self.stale = self.stale.difference(ids)

    def id_of(self, product: Product) -> int:
        if (id := self._ids.get(product)) is None:
            id = id_for(encode(product).decode())
            self._by_id[id], self._ids[product] = product, id
            self._save(id, is_stale=False)
        return id

    def numbered(self, id: int) -> Product:
        """Return a product. One whose row was lost has no name until it is read again."""
        return self._by_id.get(id) or Product("")

    def save_all(self) -> None:
        for id in self._by_id:
            self._save(id, id in self.stale)

    def _save(self, id: int, is_stale: bool) -> None:
        product = self._by_id[id]
        price = None if is_stale else self._digest(product)
        row = StoredProduct(id, price=price, price_book=self.prices.fingerprint, **asdict(product))
        self._store.put(PRODUCTS, row)

    def _digest(self, product: Product) -> int:
        return zlib.crc32(encode(self.prices.price_of(product)))
