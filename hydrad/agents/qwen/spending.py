"""What a Qwen Code session pays for.

The client records a turn's response twice: as a telemetry event, and as an assistant row. Newer
releases keep the events in a second file, which may be late, or may not have been copied with the
chat. So whichever record is read first is charged. The two share no id, so a response is known by
the size of its input, and by how many earlier responses of the session had that size.

Side calls, such as compaction, have only the event. They are known by its id, because the client
prunes old events, after which a count of the earlier ones would start again.
"""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from hydrad.agents.interface.reading import NOTHING
from hydrad.agents.interface.seen import SeenIds
from hydrad.agents.qwen.rows import Row
from hydrad.sessions.observations import Observation, Spent
from hydrad.spend.rates import Product, Usage


class Spending(Struct, gc=False):
    auth_type: str = ""  # the latest that a row named; it is all that tells of the provider
    repeats: dict[str, int] = field(default_factory=dict)  # only of sizes that came more than once

    def switch_provider(self, auth_type: str | None) -> None:
        """Charge later responses to the provider that `auth_type` names. None is unknown."""
        self.auth_type = auth_type or ""

    def of_main_session(
        self, record: Literal["event", "row"], row: Row, model: str, usage: Usage, seen: SeenIds
    ) -> Sequence[Observation]:
        """Return the charge for a response, unless its other record has been charged."""
        if not usage.tokens or (row.uuid and not seen.add(f"{row.uuid} {row.timestamp}")):
            return NOTHING
        size = usage.input + usage.cache_read
        if not seen.add(name := f"{record} {size}"):
            self.repeats[name] = self.repeats.get(name, 0) + 1
        key = f"{row.session_id} {size} {self.repeats.get(name, 0)}"
        return (self._spent(row, key, model, usage),) if seen.add(key) else NOTHING

    def of_only_record(
        self, row: Row, model: str, usage: Usage, seen: SeenIds
    ) -> Sequence[Observation]:
        """Return the charge for a side call's event, or for a row in a subagent's file."""
        key = f"{row.uuid} {row.timestamp} {usage.tokens}"
        return (self._spent(row, key, model, usage),) if usage.tokens and seen.add(key) else NOTHING

    def _spent(self, row: Row, key: str, model: str, usage: Usage) -> Spent:
        if self.auth_type == "anthropic" and "claude" in model.lower():
            # The client records no cache writes. But it asks Anthropic to cache each request up
            # to its last message, so whatever was not read from the cache was written to it.
            usage = replace(usage, input=0, cache_write=usage.input)
        return Spent(row.timestamp, key, Product(model, self.auth_type), usage)
