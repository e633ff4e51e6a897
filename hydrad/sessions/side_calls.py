"""What a session pays for calls that leave no row: compactions, titles and the like.

A compaction is estimated at once. A client may later state a running total, for the session and
its subagents together. What that has gained, less what their rows show for the same span, was
spent on the side. This holds only if the client's prices are ours; if not, the estimates stay.

Times are RFC 3339 text, which sorts as they do.
"""

from msgspec import Struct

from hydrad.sessions.observations import Copied, Stated
from hydrad.spend.rates import Price

REMEMBERED_PROMPTS = 16
REMEMBERED_SPANS = 32
OPEN = "9"  # later than any time

Spans = list[tuple[str, str]]


class Subagents(Struct, frozen=True, gc=False):
    """What their files show."""

    usd: float = 0.0  # their rows within the spans
    replaced: float = 0.0  # their estimates within the spans
    estimated: float = 0.0  # their other estimates
    has_clients_prices: bool = True  # for those rows

    def __add__(self, other: "Subagents") -> "Subagents":
        return Subagents(
            self.usd + other.usd,
            self.replaced + other.replaced,
            self.estimated + other.estimated,
            self.has_clients_prices and other.has_clients_prices,
        )


class Fork(Struct, frozen=True, gc=False):
    """Its first total, which goes on from one in its parent's file."""

    parent: str
    began: str  # the same in both
    before: str  # the parent's was stated before this time
    beyond_rows: float  # what the total has beyond the fork's own rows
    estimated: float  # what stands for its side calls unless the parent's total is found


class SideCalls(Struct, gc=False):
    listed_by_client: str = ""  # as `Agent.totals_at_list_price`
    is_in_parents: bool = False  # a subagent's show in its parent's record, beside the total
    has_clients_prices: bool = True  # every model so far
    estimated: float = 0.0  # for compactions since the latest total
    estimated_at: str = ""
    unexplained: float = 0.0  # what the totals gained beyond this session's own rows
    settled: float = 0.0  # the same, less its subagents' rows
    subagents: Subagents = Subagents()
    needs_subagents: bool = False  # `settled` waits for their files to be read
    fork: Fork | None = None  # and for its parent's
    spans: Spans = []  # the times that the totals cover
    last: Stated | None = None
    last_at: str = ""
    own_at_last: float = 0.0
    prompts: list[tuple[str, float]] = []  # the latest, each with the dollars of the rows before it
    copied: Copied | None = None  # the latest row that a fork copied

    @property
    def usd(self) -> float:
        """For its record."""
        own = self.settled + self.estimated
        return 0.0 if self.is_in_parents else own + self.subagents.estimated

    @property
    def charged(self) -> float:
        """For a run, which pays a subagent's estimate at once, and gets it back from the parent."""
        return self.settled + self.estimated - self.subagents.replaced

    def used(self, model: str, price: Price) -> None:
        is_listed = not (price.is_guess or price.is_own)
        self.has_clients_prices &= is_listed and self.listed_by_client in model.lower()

    def note_copy(self, copied: Copied) -> None:
        if self.copied is None or copied.time >= self.copied.time:
            self.copied = copied

    def prompted(self, time: str, own: float) -> None:
        """A client that starts afresh does so before some prompt, and only its total says which."""
        self.prompts = [*self.prompts[-REMEMBERED_PROMPTS:], (time, own)]
        self._close_span(time)

    def take_total(self, stated: Stated, time: str, own: float, first_at: str) -> None:
        """`own` is the dollars of the session's rows, the first of which was at `first_at`."""
        if self.has_clients_prices:
            self.unexplained += self._cover(stated, time, own, first_at)
        else:
            self.unexplained += self.estimated
            self._close_span(self.last_at)
        self.last, self.last_at, self.own_at_last = stated, time, own
        self.settled, self.estimated = self.settled + self.estimated, 0.0
        self.needs_subagents = True

    def inherit(self, parents_usd: float | None) -> None:
        """The total from which a fork went on; None if that cannot be found."""
        fork, self.fork = self.fork, None
        if fork and self.copied and parents_usd is not None:
            self.unexplained += max(fork.beyond_rows - parents_usd, 0) - fork.estimated
            self.spans = [(self.copied.time, self.spans[0][1]), *self.spans[1:]]

    def settle(self, subagents: Subagents) -> None:
        if subagents.has_clients_prices:
            self.settled = round(max(self.unexplained - subagents.usd, 0), 9)
            self.subagents = subagents
        else:  # only the estimates that an earlier total has replaced are gone
            replaced = self.subagents.replaced
            estimated = max(subagents.estimated + subagents.replaced - replaced, 0)
            self.subagents, self.has_clients_prices = Subagents(0, replaced, estimated), False
        self.needs_subagents = False

    def _cover(self, stated: Stated, time: str, own: float, first_at: str) -> float:
        """Have the spans take in this total. Returns what it gained beyond the session's rows."""
        spans, last = self.spans, self.last
        if last and _continues(last, stated):
            start, spans = spans[-1][0], spans[:-1]
            gained = stated.usd - last.usd - (own - self.own_at_last)
        elif last is None and self.copied and _is_inherited(stated, self.copied):
            start, gained = time, self.estimated
            if stated.exact:
                before, beyond_rows = first_at or time, stated.usd - own
                self.fork = Fork(self.copied.owner, stated.began, before, beyond_rows, gained)
        else:
            start = stated.began
            gained = stated.usd - (own - self._own_before(start, own, first_at))
            gained += self.estimated if self.estimated_at < start else 0
        if len(spans) > REMEMBERED_SPANS:  # if one were dropped, its subagents would be side calls
            spans = [(spans[0][0], spans[1][1]), *spans[2:]]
        self.spans = [*spans, (start, OPEN)]
        return max(gained, 0)

    def _close_span(self, time: str) -> None:
        if self.spans and self.spans[-1][1] == OPEN:
            self.spans = [*self.spans[:-1], (self.spans[-1][0], time)]

    def _own_before(self, time: str, own: float, first_at: str) -> float:
        if time <= first_at or not self.prompts or time <= self.prompts[0][0]:
            return self.own_at_last
        return next((usd for at, usd in self.prompts if at >= time), own)


def _is_inherited(stated: Stated, copied: Copied) -> bool:
    """A fork starts from its parent's total. A status line's `began` is too late to tell by."""
    return bool(copied.time and stated.usd) and (stated.began < copied.time or not stated.exact)


def _continues(last: Stated, stated: Stated) -> bool:
    """A resumed client goes on from its last total. One that was killed starts again at 0."""
    if last.exact and stated.exact:
        return last.began == stated.began
    return stated.usd >= last.usd and stated.seconds >= last.seconds
