"""What is kept of a session that is no longer followed: its last record, and its window's clues."""

from contextlib import suppress

from hydrad.daemon.sessions.tracked import Tracked, restore_evidence, store_evidence
from hydrad.protocol.records import SessionRecord
from hydrad.sessions.evidence import Evidence
from hydrad.sessions.session import Session
from hydrad.store.store import Store
from hydrad.store.tables.forgotten import FORGOTTEN, ForgottenSession
from hydrad.system import jsonl
from hydrad.system.times import Now

REMEMBERED_ENDS = 1000
REMEMBERED_EVIDENCE = 10_000

_OLDEST = f"""
    SELECT id FROM forgotten WHERE forgotten_at IS NOT NULL
    ORDER BY forgotten_at DESC LIMIT -1 OFFSET {REMEMBERED_EVIDENCE}
"""


class ForgottenSessions:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._ended: dict[str, SessionRecord] = {}  # the oldest first
        self._has_grown = False

    def has_ended(self, session: str) -> bool:
        return session in self._ended

    def last_record(self, session: str) -> SessionRecord | None:
        return self._ended.get(session)

    def evidence_of(self, session: Session) -> Evidence | None:
        known = self._store.get(FORGOTTEN, session.id)
        with suppress(*jsonl.UNREADABLE):
            if known and known.agent == session.agent:
                return restore_evidence(known.evidence)
        return None

    def keep(self, tracked: Tracked, now: Now) -> None:
        """Keep whatever could not be read again from the session's transcript if it wakes."""
        session, stream = tracked.session, tracked.stream
        # A file of its own is read again when it wakes; a shared one goes on from its cursor.
        is_read_again = stream and stream.owner and len(stream.sessions) == 1
        has_hooks = session.evidence.environment is not None
        if has_hooks or (not is_read_again and (stream or session.window_source == "client")):
            evidence, self._has_grown = store_evidence(session.evidence), True
            self._store.put(
                FORGOTTEN, ForgottenSession(session.id, session.agent, now.wall, evidence)
            )
        if session.mode is not None:
            self._ended.pop(session.id, None)
            self._ended[session.id] = session.record()
            if len(self._ended) > REMEMBERED_ENDS:
                del self._ended[next(iter(self._ended))]

    def take_oldest(self) -> list[str]:
        """Return the oldest forgotten sessions, beyond the number whose evidence is kept."""
        has_grown, self._has_grown = self._has_grown, False
        return [session for (session,) in self._store.query(_OLDEST)] if has_grown else []

    def drop(self, session: str) -> None:
        self._store.delete(FORGOTTEN, session)
