"""The sessions that have charges."""

from msgspec import Struct

from hydrad.store.table import Table


class Spender(Struct, gc=False):
    id: int  # of its agent and its session
    agent: str
    session: str
    parent: str | None
    cwd: str | None
    project: str | None = None  # known once `cwd` is; see `store/projects.py`


SPENDERS = Table("spenders", Spender, key=["id"], stored_by=["id"], indexes=["parent"])
