"""What has changed since the last commit: the events to send, and the things to store."""

from collections.abc import Iterable
from itertools import islice
from typing import Protocol

from hydrad.protocol import Message
from hydrad.store.cache import Cache
from hydrad.store.store import Store
from hydrad.system.times import Now


class Storable(Protocol):
    def save(self, store: Store, cache: Cache, now: Now) -> None:
        """Put into the store whatever of this thing has changed since the last call."""


class Alarm(Protocol):
    """Has the engine run, for changes that no caller is waiting on."""

    def soon(self) -> None: ...

    def at(self, steady: float) -> None: ...


class Changes:
    def __init__(self, alarm: Alarm) -> None:
        self._alarm = alarm
        self._events: list[Message] = []
        self._due: dict[Storable, None] = {}  # ordered sets
        self._can_wait: dict[Storable, None] = {}
        self._caches: dict[Storable, None] = {}

    @property
    def due(self) -> int:
        return len(self._due)

    @property
    def can_wait(self) -> int:
        return len(self._can_wait)

    def emit(self, events: Iterable[Message]) -> None:
        self._events += events
        self._alarm.soon()

    def wake_engine(self) -> None:
        self._alarm.soon()

    def save(self, thing: Storable) -> None:
        """Store a thing with the next commit."""
        self._due[thing] = None
        self._alarm.soon()

    def save_later(self, thing: Storable) -> None:
        """Store a thing within a few seconds, as its change has made no event."""
        self._can_wait[thing] = None

    def save_as_cache(self, thing: Storable) -> None:
        """Store a thing now and then. A crash before that only means that a file is read again."""
        self._caches[thing] = None

    def include_caches(self) -> None:
        """Have the changed caches stored with the other things that can wait."""
        self._can_wait, self._caches = self._can_wait | self._caches, {}

    def drop(self, thing: Storable) -> None:
        """Do not store a thing after all, as it is being deleted."""
        for waiting in self._due, self._can_wait, self._caches:
            waiting.pop(thing, None)

    def hurry(self, most: int) -> None:
        """Make some of the things that could wait due now."""
        self._due |= dict.fromkeys(islice(self._can_wait, most))

    def take(self) -> tuple[list[Message], list[Storable]]:
        """Return the events and the things that are due, and forget them."""
        events, due = self._events, list(self._due)
        self._events, self._due = [], {}
        for thing in due:
            self._can_wait.pop(thing, None)
            self._caches.pop(thing, None)
        return events, due
