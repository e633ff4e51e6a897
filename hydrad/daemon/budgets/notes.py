"""What is kept of a standing budget: its extensions, and what has been said of it, and to whom."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from hydrad.daemon.saving.changes import Changes
from hydrad.protocol.records import BudgetStateName
from hydrad.store.store import Store
from hydrad.store.tables.budgets import BUDGETS, StoredBudget


class Notes:
    """A note is known by a budget's name, and by a session if it is about one."""

    def __init__(self, store: Store, changes: Changes) -> None:
        self._store, self._changes = store, changes
        self._known: dict[str, StoredBudget] = {}  # a cache of the store's

    def get(self, name: str, session: str | None, period: str) -> StoredBudget:
        """Return a note. In a new period all of it starts again, but for the chain of events."""
        id = f"{name}\n{session or ''}"
        if (note := self._known.get(id)) is None:
            blank = StoredBudget(id, period, {}, "ok", "ok", [])
            note = self._known[id] = self._store.get(BUDGETS, id) or blank
        if note.period != period:
            return StoredBudget(id, period, {}, note.announced, "ok", [])
        return note

    def add(self, note: StoredBudget, amounts: Mapping[str, float]) -> None:
        added = {field: note.added.get(field, 0) + amount for field, amount in amounts.items()}
        self._put(replace(note, added=note.added | added))

    def announce(self, note: StoredBudget, state: BudgetStateName) -> None:
        self._put(replace(note, announced=state))

    def tell(self, note: StoredBudget, state: BudgetStateName) -> None:
        self._put(replace(note, told=state, advised=[] if state == "ok" else note.advised))

    def advise(self, note: StoredBudget, topics: Iterable[str]) -> None:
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
