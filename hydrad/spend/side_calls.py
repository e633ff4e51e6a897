"""What a session pays for side calls, which leave no row: compactions, titles and the like.

A compaction is estimated at once. Later the client may state a running total, for the session and
its subagents together. What that total has gained beyond their rows was spent on side calls, and
its difference from the estimates is charged as a correction. This works only while the client uses
the same prices as we do. If it does not, the estimates stay.

Times here are RFC 3339 text, which sorts in order of time.
"""

from zlib import crc32

from msgspec import Struct

from hydrad.spend.charges import NANODOLLARS, Charge
from hydrad.spend.rates import Price, Product, Usage
from hydrad.system.structs import fast_assignment

USUAL_SUMMARY = 4000  # tokens that a compaction writes
REMEMBERED_PROMPTS = 16
REMEMBERED_RESPONSES = 16  # a later row of one of these may have more output
REMEMBERED_SPANS = 32
OPEN = "9"  # the end of a span that has none yet: it is later than any time

Spans = list[tuple[str, str]]


class ClientTotal(Struct, frozen=True, gc=False):
    usd: float
    began: str  # when it was 0
    seconds: float  # for which it has been running
    exact: bool  # False if `began` is only worked out from `seconds`


class Subagents(Struct, frozen=True, gc=False):
    """What the files of a session's subagents show, within the spans that its totals cover."""

    usd: float = 0.0  # for their responses
    estimated: float = 0.0  # for their compactions
    has_clients_prices: bool = True
    nanodollars: int = 0  # for all their responses, also outside the spans

    def __add__(self, other: "Subagents") -> "Subagents":
        return Subagents(
            self.usd + other.usd,
            self.estimated + other.estimated,
            self.has_clients_prices and other.has_clients_prices,
            self.nanodollars + other.nanodollars,
        )


class Fork(Struct, frozen=True, gc=False):
    """A fork's first total, which goes on from a total in its parent's file."""

    parent: str
    began: str  # the same in both totals
    before: str  # the parent's total was stated before this time
    beyond_rows: float  # what the total has beyond the fork's own rows
    estimated: float  # counts for its side calls unless the parent's total is found


@fast_assignment
class SideCalls(Struct, gc=False):
    """What is known of a main session's side calls, at one point in its transcript."""

    listed_by_client: str  # see `Agent.totals_at_list_price`
    has_clients_prices: bool = True  # for every model so far
    # The session's own rows.
    rows_usd: float = 0.0
    first_row_at: str = ""
    first_key: str = ""  # kept whole, as it is part of each correction's key
    latest_rows: dict[int, int] = {}  # the nanodollars of each, by a checksum of its charge's key
    prompts: list[tuple[str, float]] = []  # the latest, each with `rows_usd` at its time
    copied_at: str | None = None  # the time of the latest row that a fork copied
    copied_from: str = ""  # the session that paid for that row, where the row says
    # The time of its latest prompt, response or estimate. It dates a correction, which is then
    # the same whether or not the rows that cost nothing are read.
    active_at: str = ""
    # Its estimates.
    estimated: float = 0.0  # since the latest total
    estimated_at: str = ""
    replaced: float = 0.0  # before the latest total, which has taken their place
    # The client's totals.
    last: ClientTotal | None = None
    last_at: str = ""
    active_at_last: str = ""
    rows_usd_at_last: float = 0.0
    spans: Spans = []  # the times that they cover
    unexplained: float = 0.0  # what they have gained beyond the session's own rows
    # The same, less its subagents' rows. That needs other files, so it is worked out by `settle`.
    settled: float = 0.0
    subagents_replaced: float = 0.0
    is_settled: bool = True
    fork: Fork | None = None  # set while the total of a fork's parent is still to be looked up

    @property
    def must_settle_now(self) -> bool:
        """Whether to settle before reading on, so that the next total's calls are kept apart."""
        return not self.is_settled and not (self.spans and self.spans[-1][1] == OPEN)

    @property
    def has_usable_total(self) -> bool:
        """Whether the latest total is at the same prices as the rows."""
        return bool(self.spans) and self.spans[-1][1] >= self.last_at

    def note_price(self, product: Product, price: Price) -> None:
        self.has_clients_prices &= is_clients_price(product, price, self.listed_by_client)

    def note_response(self, charge: Charge, time: str) -> None:
        digest, latest = crc32(charge.key.encode()), self.latest_rows
        self.rows_usd += charge.nanodollars / NANODOLLARS - latest.get(digest, 0) / NANODOLLARS
        latest[digest] = charge.nanodollars
        if len(latest) > REMEMBERED_RESPONSES:
            del latest[next(iter(latest))]
        self.active_at = time
        if not self.first_row_at:
            self.first_row_at, self.first_key = time, charge.key

    def note_estimate(self, charge: Charge, time: str) -> None:
        self.estimated += charge.nanodollars / NANODOLLARS
        self.estimated_at = self.active_at = time

    def note_copy(self, time: str, owner: str) -> None:
        if self.copied_at is None or time >= self.copied_at:
            self.copied_at, self.copied_from = time, owner

    def note_prompt(self, time: str) -> None:
        """Remember the dollars so far: a later total may turn out to start at this prompt."""
        self.prompts = [*self.prompts[-REMEMBERED_PROMPTS:], (time, self.rows_usd)]
        self.active_at = time
        self._close_span(time)

    def take_total(self, total: ClientTotal, time: str) -> None:
        """Take in a total that the client stated after the row at `time`. Call `settle` next."""
        if self.has_clients_prices:
            self.unexplained += self._cover(total, time)
        else:
            self.unexplained += self.estimated
            self._close_span(self.last_at)
        self.last, self.last_at, self.rows_usd_at_last = total, time, self.rows_usd
        self.active_at_last = self.active_at or time
        self.settled += self.estimated
        self.replaced += self.estimated
        self.estimated, self.is_settled = 0.0, False

    def inherit(self, parents_usd: float | None) -> None:
        """Take in the total from which a fork went on. None means that it cannot be found."""
        fork, self.fork = self.fork, None
        if fork and self.copied_at and parents_usd is not None:
            self.unexplained += max(fork.beyond_rows - parents_usd, 0) - fork.estimated
            self.spans = [(self.copied_at, self.spans[0][1]), *self.spans[1:]]

    def settle(self, subagents: Subagents, session: str, at: float) -> Charge:
        """Take the subagents out of the totals, and return the sum of all corrections so far."""
        if subagents.has_clients_prices:
            self.settled = max(self.unexplained - subagents.usd, 0)
            self.subagents_replaced = subagents.estimated
        else:
            self.has_clients_prices = False
        self.is_settled = True
        usd = self.settled - self.replaced - self.subagents_replaced
        key = f"correction {self.first_key or session} {self.active_at_last}"  # the same in a copy
        cost = round(usd * NANODOLLARS)
        seen = subagents.nanodollars
        return Charge(
            key, at, session, "correction", Product(""), Usage(), None, cost, "client", seen
        )

    def _cover(self, total: ClientTotal, time: str) -> float:
        """Extend the spans to this total, and return what it gained beyond the session's rows."""
        spans, last = self.spans, self.last
        if last and _continues(last, total):
            start, spans = spans[-1][0], spans[:-1]
            gained = total.usd - last.usd - (self.rows_usd - self.rows_usd_at_last)
        elif last is None and self._is_inherited(total):
            start, gained = time, self.estimated
            if total.exact:
                before, beyond_rows = self.first_row_at or time, total.usd - self.rows_usd
                self.fork = Fork(self.copied_from, total.began, before, beyond_rows, gained)
        else:
            start = total.began
            gained = total.usd - (self.rows_usd - self._rows_usd_before(start))
            if self.estimated_at < start:  # an earlier process made those calls
                gained += self.estimated
        if len(spans) > REMEMBERED_SPANS:
            # Merged and not dropped, or the subagents in it would pass for side calls.
            spans = [(spans[0][0], spans[1][1]), *spans[2:]]
        self.spans = [*spans, (start, OPEN)]
        return max(gained, 0)

    def _is_inherited(self, total: ClientTotal) -> bool:
        """Tell whether this is a fork, whose total starts from its parent's.

        A status line's `began` is too late to tell by, so any of its totals may be inherited.
        """
        if not (self.copied_at and total.usd):
            return False
        return total.began < self.copied_at or not total.exact

    def _close_span(self, time: str) -> None:
        if self.spans and self.spans[-1][1] == OPEN:
            self.spans = [*self.spans[:-1], (self.spans[-1][0], time)]

    def _rows_usd_before(self, time: str) -> float:
        if time <= self.first_row_at or not self.prompts or time <= self.prompts[0][0]:
            return self.rows_usd_at_last
        return next((usd for at, usd in self.prompts if at >= time), self.rows_usd)


def is_clients_price(product: Product, price: Price, listed_by_client: str) -> bool:
    """Tell whether the client's total has this product at the price that we charge for it."""
    is_listed = not (price.is_guess or price.is_own or price.is_free)
    model = product.model.lower()
    # Claude Code's total leaves out the 10% that Bedrock adds for a region.
    is_on_bedrock = product.provider == "amazon-bedrock" or "anthropic." in model
    is_regional = is_on_bedrock and "global." not in model
    return is_listed and listed_by_client in model and not is_regional


def compaction_usage(used: int, kept: int | None) -> Usage:
    """Estimate the call that compacted a context of `used` tokens, as if it hit the cache."""
    return Usage(cache_read=used, output=kept or USUAL_SUMMARY)


def _continues(last: ClientTotal, total: ClientTotal) -> bool:
    """Tell whether a total goes on from the last. One from a killed client starts again at 0."""
    if last.exact and total.exact:
        return last.began == total.began
    return total.usd >= last.usd and total.seconds >= last.seconds
