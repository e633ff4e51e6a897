"""What is stored of a standing budget: its extensions, and who has been told what about it."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from hydrad.daemon.saving.changes import Changes
from hydrad.protocol.records import BudgetStateName
from hydrad.store.store import Store
from hydrad.store.tables.budgets import BUDGETS, StoredBudget


class Notes:
    """One note for each budget, and one for each pair of a budget and a session."""

    def __init__(self, store: Store, changes: Changes) -> None:
        self._store, self._changes = store, changes
        self._known: dict[str, StoredBudget] = {}  # a cache of the store's

    def get(self, name: str, session: str | None, period: str) -> StoredBudget:
        """Return a note. A new period resets all of it but the state that was last announced."""
        id = f"{name}\n{session or ''}"
        if (note := self._known.get(id)) is None:
            blank = StoredBudget(id, period, {}, "ok", "ok", [])
            note = self._known[id] = self._store.get(BUDGETS, id) or blank
        if note.period != period:
            return StoredBudget(id, period, {}, note.announced, "ok", [])
        return note

    def add(self, note: StoredBudget, amounts: Mapping[str, float]) -> None:
        """Extend the budget's limits by these amounts."""
        added = {field: note.added.get(field, 0) + amount for field, amount in amounts.items()}
        self._put(replace(note, added=note.added | added))

    def announce(self, note: StoredBudget, state: BudgetStateName) -> None:
        """Record the state that subscribers have had an event for."""
        self._put(replace(note, announced=state))

    def tell(self, note: StoredBudget, state: BudgetStateName) -> None:
        """Record the state that the person has been told of, in their client."""
        self._put(replace(note, told=state, advised=[] if state == "ok" else note.advised))

    def advise(self, note: StoredBudget, topics: Iterable[str]) -> None:
        """Record the topics on which the model has been advised."""
        self._put(replace(note, advised=[*dict.fromkeys([*note.advised, *topics])]))

    def save_all(self) -> None:
        for note in self._known.values():
            self._store.put(BUDGETS, note)

    def keep_only(self, sessions: Iterable[str]) -> None:
        """Drop the cached notes of all other sessions."""
        kept = {"", *sessions}
        self._known = {id: x for id, x in self._known.items() if id.partition("\n")[2] in kept}

    def _put(self, note: StoredBudget) -> None:
        self._known[note.id] = note
        self._store.put(BUDGETS, note)
        self._changes.wake_engine()
