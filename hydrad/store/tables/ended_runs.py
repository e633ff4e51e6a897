"""The runs' history. It is kept for good, as charges refer to it."""

from typing import Any

from msgspec import Struct

from hydrad.protocol import Message
from hydrad.store.table import Table


class EndedRun(Struct, gc=False):
    id: str
    name: str | None
    parent: str | None
    time: str
    event: dict[str, Any]  # `run_ended`; or the last one, if an earlier release lost its end

    @classmethod
    def of(cls, event: Message) -> "EndedRun":
        return cls(event["run"], event.get("name"), event.get("parent"), event["time"], event)


ENDED_RUNS = Table("ended_runs", EndedRun, key=["id"], indexes=["time"])
