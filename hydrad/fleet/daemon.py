"""What a forwarder needs of the local daemon. `hydrad.client`, a layer above, provides it."""

from collections.abc import AsyncGenerator
from typing import Any, Protocol


class Daemon(Protocol):
    async def request(self, op: str, **fields: object) -> Any: ...

    def subscribe(self, *, since: int, epoch: str, wait: bool) -> AsyncGenerator[Any, None]: ...
