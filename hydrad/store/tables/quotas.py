"""How much of each account's usage limits is gone."""

from msgspec import Struct

from hydrad.protocol.records import BudgetStateName
from hydrad.store.table import Table


class StoredQuota(Struct, gc=False):
    id: str  # the next three together
    agent: str
    account: str
    window: str
    used_pct: float
    resets_at: str | None
    seen_at: float
    provider: str = ""  # through which the figure came, where the client names one
    announced: BudgetStateName = "ok"  # the state in its latest event


def quota_id(agent: str, account: str, window: str) -> str:
    return f"{agent} {window} {account}"


QUOTAS = Table("quotas", StoredQuota, key=["id"])
