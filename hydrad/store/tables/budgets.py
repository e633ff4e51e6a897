"""What was added to each standing budget, and what has been said of it. Its state is not stored."""

from msgspec import Struct

from hydrad.store.table import Table


class StoredBudget(Struct, gc=False):
    id: str  # its name, with a session's id if the row is about one
    period: str  # the day, week or month that the rest is about; empty for a session's own budget
    added: dict[str, float]  # by a limit's field
    announced: str  # the state in its last event
    told: str  # the state that the person in that session was last told of
    advised: list[str]  # the topics of the advice that the model has had


BUDGETS = Table("budgets", StoredBudget, key=["id"])
