"""What a session has spent: its own responses, and the side calls that leave no row."""

from msgspec import Struct, field

from hydrad.protocol.bounds import LARGEST
from hydrad.protocol.records import SpendRecord
from hydrad.sessions.observations import Spent, Stated
from hydrad.sessions.side_calls import SideCalls
from hydrad.spend.pricing import PriceOf, cost_of
from hydrad.spend.rates import Product, Usage
from hydrad.system.times import to_seconds

USUAL_SUMMARY = 4000  # tokens
LONGEST_OUTPUT = 128_000


def largest_response(window: int) -> Usage:
    return Usage(cache_write=window, output=LONGEST_OUTPUT, cache_write_1h=window)


class Spend(Struct, gc=False):
    input: int = 0
    cache_write: int = 0
    cache_read: int = 0
    output: int = 0
    usd: float = 0.0
    unpriced: int = 0
    unpriced_usd: float = 0.0  # at the dearest known rates
    first_at: str = ""
    recent: dict[str, tuple[int, float]] = {}  # the output and dollars of the latest responses
    latest: Product | None = None
    latest_at: str = ""
    before_latest: tuple[int, float, int] = 0, 0.0, 0  # tokens, all dollars, and unpriced tokens
    side: SideCalls = field(default_factory=SideCalls)

    @property
    def tokens(self) -> int:
        return min(self.input + self.cache_write + self.cache_read + self.output, LARGEST)

    def record(self) -> SpendRecord:
        return {
            "input": self.input,
            "cache_write": self.cache_write,
            "cache_read": self.cache_read,
            "output": self.output,
            "tokens": self.tokens,
            "usd": self.usd,
            "unpriced": self.unpriced,
            "side_usd": self.side.usd,
        }

    @classmethod
    def from_record(cls, record: SpendRecord) -> "Spend":
        kinds = record["input"], record["cache_write"], record["cache_read"], record["output"]
        side = SideCalls(unexplained=record["side_usd"], settled=record["side_usd"])
        return cls(*kinds, record["usd"], record["unpriced"], side=side)

    def add(self, spent: Spent, price_of: PriceOf, time: str) -> None:
        """A total never falls, and never passes what JSON can count."""
        usage, price = spent.usage, price_of(spent.product)
        cost = cost_of(price, usage, to_seconds(time) or 0, spent.stated_usd)
        usd, counted = cost.usd, self.recent.get(spent.key)
        self.recent[spent.key] = usage.output, usd
        if len(self.recent) > 32:
            del self.recent[next(iter(self.recent))]
        if counted:
            usd, usage = max(usd - counted[1], 0), Usage(output=max(usage.output - counted[0], 0))
        else:
            self.latest_at = time
            self.before_latest = self.tokens, self.usd + self.unpriced_usd, self.unpriced
        self.input += usage.input
        self.cache_write += usage.cache_write
        self.cache_read += usage.cache_read
        self.output += usage.output
        if cost.basis == "guess":
            self.unpriced = min(self.unpriced + usage.tokens, LARGEST)
            self.unpriced_usd += usd
        else:
            self.usd += usd
        if self.input + self.cache_write + self.cache_read + self.output > LARGEST:
            self.input, self.cache_write = min(self.input, LARGEST), min(self.cache_write, LARGEST)
            self.cache_read, self.output = min(self.cache_read, LARGEST), min(self.output, LARGEST)
        if (latest := spent.product) != self.latest:
            self.first_at, self.latest = self.first_at or time, latest
            self.side.used(spent.product.model, price)

    def prompted(self, time: str) -> None:
        self.side.prompted(time, self.usd)

    def estimate_compaction(
        self, used: int, kept: int | None, price_of: PriceOf, time: str
    ) -> None:
        """As if it hit the cache. One that a fork copied came before any response of its own."""
        if self.latest and not (price := price_of(self.latest)).is_guess:
            self.side.estimated += price.of(
                Usage(cache_read=used, output=kept or USUAL_SUMMARY), to_seconds(time) or 0
            )
            self.side.estimated_at = time

    def take_total(self, stated: Stated, price_of: PriceOf, time: str) -> None:
        # The latest model once more, because its price may have been edited since.
        for model in (*stated.models, *([self.latest.model] if self.latest else ())):
            self.side.used(model, price_of(Product(model)))
        self.side.take_total(stated, time, self.usd, self.first_at)
