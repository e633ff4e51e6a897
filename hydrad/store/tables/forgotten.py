"""What hooks taught of the sessions that have been forgotten. No file could tell it again."""

from msgspec import Struct

from hydrad.store.table import Table
from hydrad.store.tables.sessions import StoredEvidence


class ForgottenSession(Struct, gc=False):
    id: str
    agent: str
    forgotten_at: float
    evidence: StoredEvidence


FORGOTTEN = Table("forgotten", ForgottenSession, key=["id"], indexes=["forgotten_at"])
