"""The one rule for what a response costs."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from hydrad.spend.rates import Price, Product, Usage

PriceOf = Callable[[Product], Price]
# Where a cost comes from. A `guess` is for budgets only: reports show its tokens as unpriced.
Basis = Literal["user", "client", "free", "list", "guess"]

MOST_STATED_USD = 1e9  # a larger figure is damage, not a cost


class Cost(Struct, frozen=True, gc=False):
    usd: float
    basis: Basis


def cost_of(price: Price, usage: Usage, at: float, stated_usd: float | None = None) -> Cost:
    """Return what a response cost. `stated_usd` is the client's own figure, if it gave one."""
    if price.is_own:
        return Cost(price.of(usage, at), "user")
    if stated_usd is not None and 0 < stated_usd <= MOST_STATED_USD:  # false for NaN too
        return Cost(stated_usd, "client")
    if price.is_free:
        return Cost(0.0, "free")
    return Cost(price.of(usage, at), "guess" if price.is_guess else "list")
