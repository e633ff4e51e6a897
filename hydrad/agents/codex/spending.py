"""What Codex's responses cost."""

from collections.abc import Sequence

from msgspec import Struct

from hydrad.protocol.bounds import Count
from hydrad.sessions.observations import Observation, Spent
from hydrad.spend.rates import Product, Usage
from hydrad.system.times import to_seconds

COPYING = 0.5  # seconds; a fork replays its parent's rows in milliseconds, under new times


class TokenUsage(Struct, gc=False):
    """The cached and the written tokens are inside the input, and reasoning inside the output."""

    input_tokens: Count | None = None
    cached_input_tokens: Count | None = None
    cache_write_input_tokens: Count | None = None
    output_tokens: Count | None = None
    total_tokens: Count | None = None

    def spent(self, time: str, key: str, model: str | None, fast: bool) -> Sequence[Observation]:
        whole = self.input_tokens or 0
        read = min(self.cached_input_tokens or 0, whole)
        written = min(self.cache_write_input_tokens or 0, whole - read)
        usage = Usage(whole - read - written, written, read, self.output_tokens or 0)
        product = Product(model or "", tier="fast" if fast else "standard")
        return (Spent(time, f"{time} {key}", product, usage),) if usage.tokens else ()


class Spending(Struct, gc=False):
    """New versions write a record for each response. Old ones have only the running counts."""

    has_records: bool = False
    running_sum: int = 0
    copying_until: float | None = None  # in a fork, until it has a response of its own

    def fork_begins(self, time: str) -> None:
        self.copying_until = (to_seconds(time) or 0) + COPYING

    def saw_response(self, time: str) -> None:
        if self.copying_until and (to_seconds(time) or 0) > self.copying_until:
            self.copying_until = None

    def is_new_count(self, running_sum: int) -> bool:
        is_new, self.running_sum = running_sum != self.running_sum, running_sum
        return is_new and not self.has_records and self.copying_until is None
