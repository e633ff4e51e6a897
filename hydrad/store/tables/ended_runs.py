"""The runs' history. It is kept for good, as charges refer to it."""

from typing import Any

from msgspec import Struct

from hydrad.protocol import Message
from hydrad.store.table import Table


class EndedRun(Struct, gc=False):
    id: str
    name: str | None
    parent: str | None
    cwd: str | None
    resumes: str | None
    time: str
    event: dict[str, Any]  # `run_ended`; or the last one, if an earlier release lost its end

    @classmethod
    def of(cls, event: Message) -> "EndedRun":
        name, parent, cwd, resumes = map(event.get, ("name", "parent", "cwd", "resumes"))
        return cls(event["run"], name, parent, cwd, resumes, event["time"], event)


ENDED_RUNS = Table(
    "ended_runs", EndedRun, key=["id"], indexes=["time", "name, cwd, time", "parent", "resumes"]
)
