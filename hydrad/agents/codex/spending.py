"""What Codex's responses cost: each one once, at the tier and from the provider then in force."""

from collections.abc import Sequence

from msgspec import Struct

from hydrad.agents.codex.tiers import FAST, omits_fast
from hydrad.protocol.bounds import Count, Name
from hydrad.sessions.observations import Observation, Spent, Unmetered
from hydrad.spend.rates import Product, Usage
from hydrad.system.times import to_seconds

COPYING = 0.5  # seconds; a fork replays its parent's rows in milliseconds, under new times

_STANDARD_TIERS = "default", "auto"


class TokenUsage(Struct, gc=False):
    """The cached and the written tokens are inside the input, and reasoning inside the output."""

    input_tokens: Count | None = None
    cached_input_tokens: Count | None = None
    cache_write_input_tokens: Count | None = None
    output_tokens: Count | None = None
    total_tokens: Count | None = None

    @property
    def lacks_a_count(self) -> bool:
        is_absent = self.input_tokens is None or self.output_tokens is None
        return is_absent and (self.total_tokens or 0) != self.split().tokens

    def split(self) -> Usage:
        """Return the same tokens as kinds that do not overlap."""
        whole = self.input_tokens or 0
        read = min(self.cached_input_tokens or 0, whole)
        written = min(self.cache_write_input_tokens or 0, whole - read)
        return Usage(whole - read - written, written, read, self.output_tokens or 0)


class ThreadSettings(Struct, gc=False):
    """All of a thread's settings, so a missing tier means that none is chosen."""

    model_provider_id: Name | None = None
    service_tier: Name | None = None


class Spending(Struct, gc=False):
    """New versions write a record for each response. Old ones have only the running counts."""

    thread: str = ""
    provider: str = ""
    tier: str = "standard"
    home: str = ""  # Codex's folder
    release: str = ""  # the one that started the thread
    has_records: bool = False
    running_sum: int = 0
    copying_until: float | None = None  # in a fork, until it has a response of its own

    def note_file(self, path: str) -> None:
        self.home = path.replace("/archived_sessions/", "/sessions/").rpartition("/sessions/")[0]

    def begin(
        self, time: str, thread: str | None, provider: str | None, release: str, is_fork: bool
    ) -> None:
        """Take in a `session_meta` row. Only the first counts: a fork replays its parent's."""
        if self.thread:
            return
        self.thread, self.provider, self.release = thread or "?", provider or "", release
        if is_fork:
            self.copying_until = (to_seconds(time) or 0) + COPYING

    def note_usage_record(self) -> None:
        """Stop charging by the running counts, as this version records each response."""
        self.has_records = True

    def apply(self, settings: ThreadSettings) -> None:
        self.provider = settings.model_provider_id or self.provider
        tier = settings.service_tier
        self.tier = tier if tier and tier not in _STANDARD_TIERS else "standard"

    def saw_response(self, time: str) -> None:
        if self.copying_until and (to_seconds(time) or 0) > self.copying_until:
            self.copying_until = None

    @property
    def is_copying(self) -> bool:
        return self.copying_until is not None

    def is_new_count(self, running_sum: int) -> bool:
        is_new, self.running_sum = running_sum != self.running_sum, running_sum
        return is_new and not self.has_records and not self.is_copying

    def spent(
        self, time: str, name: str, model: str | None, tokens: TokenUsage
    ) -> Sequence[Observation]:
        """Return the charge for one response. `name` tells it from others of the same moment."""
        if not (usage := tokens.split()).tokens:
            return ()
        is_omitted = self.tier == FAST and omits_fast(model or "", self.release, self.home)
        product = Product(model or "", self.provider, "standard" if is_omitted else self.tier)
        spent = Spent(time, f"{self.thread} {time} {name}", product, usage)
        return (spent, Unmetered(time)) if tokens.lacks_a_count else (spent,)
