"""A charge: the record of one thing that was paid for. Every total is a sum of charges.

A charge is known by its key, so reading the same row again changes nothing. That is what makes it
safe to read a transcript twice, or a copy of it.
"""

from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from hydrad.protocol.bounds import LARGEST
from hydrad.spend.pricing import Basis, PriceOf, cost_of
from hydrad.spend.rates import Product, Usage

# Costs are whole billionths of a dollar, so that a sum is the same in any order.
NANODOLLARS = 10**9

Kind = Literal[
    "response",
    "estimate",  # of a side call that leaves no row, such as a compaction
    "correction",  # what the client's own total adds to the estimates; it can be negative
    "carried",  # a total from before hydrad recorded charges; its cost is fixed
]


class Amount(NamedTuple):
    """Spend as a budget counts it, with unpriced tokens at their guessed price."""

    usd: float = 0.0
    tokens: int = 0
    unpriced: int = 0

    def plus(self, other: "Amount") -> "Amount":
        usd = round(self.usd + other.usd, 9)
        return Amount(usd, self.tokens + other.tokens, self.unpriced + other.unpriced)

    def minus(self, other: "Amount") -> "Amount":
        return self.plus(Amount(-other.usd, -other.tokens, -other.unpriced))


class Charge(Struct, frozen=True, gc=False, array_like=True):
    key: str  # unique among its agent's charges, whichever file it is read from
    at: float
    session: str
    kind: Kind
    product: Product
    usage: Usage
    stated_usd: float | None  # the client's own figure
    nanodollars: int
    basis: Basis
    # In a correction as it is read: what the subagents' responses cost in the files that are there.
    subagents_nanodollars: int = 0

    @property
    def is_side_call(self) -> bool:
        return self.kind in ("estimate", "correction")

    @property
    def amount(self) -> Amount:
        tokens = 0 if self.is_side_call else self.usage.tokens
        unpriced = tokens if self.basis == "guess" else 0
        return Amount(self.nanodollars / NANODOLLARS, tokens, unpriced)


def priced(
    key: str,
    at: float,
    session: str,
    kind: Kind,
    product: Product,
    usage: Usage,
    stated_usd: float | None,
    price_of: PriceOf,
) -> Charge:
    """Make a charge for a response or an estimate, at the prices that `price_of` gives."""
    cost = cost_of(price_of(product), usage, at, stated_usd)
    nanodollars = round(cost.usd * NANODOLLARS)
    if nanodollars > LARGEST:
        nanodollars = LARGEST
    if kind == "estimate" and cost.basis == "guess":
        nanodollars = 0  # a guessed size at a guessed price is worth nothing
    return Charge(key, at, session, kind, product, usage, stated_usd, nanodollars, cost.basis)


def repriced(charge: Charge, price_of: PriceOf) -> Charge:
    """Return the charge at today's prices. One that is a sum of dollars stays as it is."""
    if charge.kind not in ("response", "estimate"):
        return charge
    return priced(
        charge.key,
        charge.at,
        charge.session,
        charge.kind,
        charge.product,
        charge.usage,
        charge.stated_usd,
        price_of,
    )


def revised(recorded: Charge, read: Charge) -> Charge | None:
    """Return what a recorded charge becomes when it is read again, or None if it stays.

    A response is written in several rows, each with its output so far, so the largest counts. At
    the same size its own file has the last word: a newer reader may see a tier that was missed.
    """
    growth = read.usage.tokens - recorded.usage.tokens
    if growth < 0 or (growth == 0 and read.session != recorded.session):
        return None
    facts = read.product, read.usage, read.stated_usd
    if facts == (recorded.product, recorded.usage, recorded.stated_usd):
        return None
    return replace(read, at=recorded.at, session=recorded.session)
