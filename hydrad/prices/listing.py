"""What is known of one model."""

from msgspec import Struct

from hydrad.spend.rates import Tariff

DEAREST = ""  # the name under which the highest rates are listed


class Listing(Struct, frozen=True, gc=False, array_like=True):
    usual: tuple[Tariff, ...] = ()  # empty if it has no known price
    fast: tuple[Tariff, ...] = ()
    window: int | None = None
