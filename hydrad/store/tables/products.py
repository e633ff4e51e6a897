"""What responses were bought as, and the price at which the charges for each stand."""

from msgspec import Struct

from hydrad.store.table import Table


class StoredProduct(Struct, gc=False):
    id: int  # of the fields from `model` to `is_free`
    model: str
    provider: str
    tier: str
    region: str
    answered_by: str
    is_free: bool
    price: int | None  # a digest of it; None while its charges are being repriced
    price_book: str  # the fingerprint of the book that last gave that price


PRODUCTS = Table("products", StoredProduct, key=["id"])
