"""Every charge, for good. Once a transcript is gone, nothing else has them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta, Struct

from hydrad.spend.charges import Charge, Kind
from hydrad.spend.pricing import Basis
from hydrad.spend.rates import Product, Usage
from hydrad.spend.totals import Totals
from hydrad.store.table import Table

if TYPE_CHECKING:
    from hydrad.store.store import Store

# A row holds a place in each of these, so they can only be added to.
KINDS: tuple[Kind, ...] = "response", "estimate", "correction", "carried"
BASES: tuple[Basis, ...] = "list", "client", "user", "free", "guess"

PAGE_OF_CHARGES = 100

Place = tuple[int, float, int]  # in the order of the table: a spender, a time and an id
FIRST_PLACE: Place = -(2**63), 0.0, 0


class StoredCharge(Struct, gc=False):
    spender: int  # an id in `spenders`
    at: float
    id: int  # of its agent and its key
    product: int  # an id in `products`
    kind: Annotated[int, Meta(ge=0, lt=len(KINDS))]
    input: int
    cache_write: int
    cache_read: int
    output: int
    cache_write_1h: int
    searches: int
    stated_usd: float | None
    nanodollars: int
    basis: Annotated[int, Meta(ge=0, lt=len(BASES))]

    @classmethod
    def of(cls, charge: Charge, id: int, spender: int, product: int) -> "StoredCharge":
        usage = charge.usage
        return cls(
            spender,
            charge.at,
            id,
            product,
            KINDS.index(charge.kind),
            usage.input,
            usage.cache_write,
            usage.cache_read,
            usage.output,
            usage.cache_write_1h,
            usage.searches,
            charge.stated_usd,
            charge.nanodollars,
            BASES.index(charge.basis),
        )

    def charge(self, session: str, product: Product) -> Charge:
        """Return the charge, but for its key, of which only a digest is stored."""
        tokens = self.input, self.cache_write, self.cache_read, self.output
        usage = Usage(*tokens, self.cache_write_1h, self.searches)
        cost = self.stated_usd, self.nanodollars, BASES[self.basis]
        return Charge("", self.at, session, KINDS[self.kind], product, usage, *cost)


# A session's charges lie together, so its sum is quick however many others there are.
CHARGES = Table("charges", StoredCharge, key=["id"], stored_by=["spender", "at", "id"])

_SUMS = """
    SELECT kind, basis, max(at), total(nanodollars),
           total(input), total(cache_write), total(cache_read), total(output)
    FROM charges WHERE spender = ? GROUP BY kind, basis
"""
_COSTS = """
    SELECT id, CAST(at AS REAL), CAST(nanodollars AS INTEGER) FROM charges
    WHERE spender = ? AND kind = ? AND at + nanodollars IS NOT NULL
"""
_NEXT_PAGE = f"""
    SELECT spender, at, id, product FROM charges WHERE (spender, at, id) > (?, ?, ?)
    ORDER BY spender, at, id LIMIT {PAGE_OF_CHARGES}
"""


def totals_of(store: "Store", spender: int) -> Totals | None:
    """Return the sum of a session's written charges, or None if it has none."""
    totals = None
    for kind, basis, at, nanodollars, *tokens in store.query(_SUMS, [spender]):
        if kind in range(len(KINDS)) and basis in range(len(BASES)):
            totals, usage = totals or Totals(), Usage(*map(int, tokens))
            cost = None, int(nanodollars), BASES[basis]
            totals.add(Charge("", at, "", KINDS[kind], Product(""), usage, *cost))
    return totals


def corrections_of(store: "Store", spender: int) -> Totals:
    """Return the sum of a session's corrections alone, the waiting ones too."""
    costs = _costs_of(store, spender, "correction").values()
    latest = max((at for at, _ in costs), default=0.0)
    return Totals(correction_nanodollars=sum(cost for _, cost in costs), corrected_at=latest)


def cost_of(store: "Store", spender: int, kind: Kind, after: float, until: float) -> int:
    """Return the nanodollars of a session's charges of one kind, the waiting ones too."""
    costs = _costs_of(store, spender, kind).values()
    return sum(cost for at, cost in costs if after < at <= until)


def side_calls_of(store: "Store", spender: int) -> list[StoredCharge]:
    """Return a session's estimates and corrections that are above 0, the waiting ones too."""
    costs = _costs_of(store, spender, "estimate") | _costs_of(store, spender, "correction")
    found = (store.get(CHARGES, id) for id, (_, cost) in costs.items() if cost > 0)
    return [charge for charge in found if charge]


def _costs_of(store: "Store", spender: int, kind: Kind) -> dict[int, tuple[float, int]]:
    """Return the time and the nanodollars of each charge, by its id."""
    number = KINDS.index(kind)
    costs = {id: (at, cost) for id, at, cost in store.query(_COSTS, [spender, number])}
    waiting = store.waiting_rows(CHARGES, "spender", spender)
    return costs | {x.id: (x.at, x.nanodollars) for x in waiting if x.kind == number}


def pages(store: "Store", after: Place) -> Iterator[tuple[list[tuple[int, int]], Place]]:
    """Yield the id and the product of every charge, a few at a time, with the place reached."""
    if waiting := store.waiting_rows(CHARGES):
        yield [(charge.id, charge.product) for charge in waiting], after
    while page := store.query(_NEXT_PAGE, after):
        after = page[-1][:3]
        yield [(id, product) for _, _, id, product in page], after
