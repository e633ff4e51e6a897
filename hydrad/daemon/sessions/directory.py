"""Finding a session by its id, and its relatives."""

from collections.abc import Iterator

from hydrad.daemon.sessions.tracked import Tracked
from hydrad.protocol.records import DEEPEST
from hydrad.sessions.evidence import Evidence
from hydrad.sessions.session import Session


class Directory:
    def __init__(self) -> None:
        self._by_id: dict[str, Tracked] = {}
        self._children: dict[str, dict[Tracked, None]] = {}  # by their parent's id; ordered sets

    def __iter__(self) -> Iterator[Tracked]:
        return iter(self._by_id.values())

    def __len__(self) -> int:
        return len(self._by_id)

    def __contains__(self, session: object) -> bool:
        return session in self._by_id

    def get(self, session: str | None) -> Tracked | None:
        return self._by_id.get(session or "")

    def session(self, id: str) -> Session | None:
        return tracked.session if (tracked := self._by_id.get(id)) else None

    def ids(self) -> Iterator[str]:
        return iter(self._by_id)

    def add(self, tracked: Tracked) -> None:
        session = tracked.session
        self._by_id[session.id] = tracked
        if session.parent:
            self._children.setdefault(session.parent, {})[tracked] = None

    def remove(self, tracked: Tracked) -> None:
        session = tracked.session
        del self._by_id[session.id]
        if session.parent:
            del self._children[session.parent][tracked]
            if not self._children[session.parent]:
                del self._children[session.parent]

    def evidence_of(self, session: str) -> Evidence | None:
        return tracked.session.evidence if (tracked := self._by_id.get(session)) else None

    def family(self, session: str) -> list[Tracked]:
        """Return a session, if it is followed, and the subagents directly below it."""
        own = [tracked] if (tracked := self._by_id.get(session)) else []
        return own + list(self._children.get(session, ()))

    def descendants(self, session: str, depth: int = DEEPEST) -> Iterator[Tracked]:
        """Yield a session's subagents, at any depth."""
        for child in list(self._children.get(session, ())) if depth else ():
            yield child
            yield from self.descendants(child.session.id, depth - 1)

    def with_descendants(self, tracked: Tracked) -> list[Tracked]:
        return [tracked, *self.descendants(tracked.session.id)]

    def ancestors(self, session: Session) -> Iterator[Tracked]:
        """Yield the sessions above one, the nearest first."""
        for _ in range(DEEPEST):
            if (parent := self.get(session.parent)) is None:
                return
            yield parent
            session = parent.session

    def main_of(self, tracked: Tracked) -> Tracked:
        """Return a session's topmost followed ancestor, or the session itself if it has none."""
        if tracked.session.parent is None:
            return tracked
        return [tracked, *self.ancestors(tracked.session)][-1]

    def lineage(self, session: Session) -> list[str]:
        """Return the ids of a session and of those above it. The topmost need not be followed."""
        if session.parent is None:
            return [session.id]
        above = (x.parent for x in (session, *(y.session for y in self.ancestors(session))))
        return [session.id, *filter(None, above)]
