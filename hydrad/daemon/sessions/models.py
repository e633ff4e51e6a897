"""Each model's latest call, from any source."""

from msgspec import Struct

from hydrad.context import Snapshot, mode_for, percentage
from hydrad.context.mode import MODE_NAMES
from hydrad.context.tracker import Source
from hydrad.daemon.saving.changes import Changes
from hydrad.protocol.records import ModelRecord
from hydrad.sessions.session import Session
from hydrad.store.cache import Cache
from hydrad.store.store import Store
from hydrad.store.tables.models import MODELS, StoredModel
from hydrad.system.times import Now, to_seconds, to_text

MAX_MODELS = 256


class _Call(Struct, frozen=True, gc=False):
    used: int
    window: int
    source: Source
    at: float

    @classmethod
    def of(cls, record: ModelRecord) -> "_Call":
        at = to_seconds(record["updated_at"] or "") or 0
        return cls(record["used"], record["window"], record["source"], at)

    def record(self, model: str) -> ModelRecord:
        pct = percentage(self.used, self.window)
        return {
            "model_id": model,
            "used": self.used,
            "window": self.window,
            "pct": pct,
            "mode": MODE_NAMES[mode_for(pct)],
            "source": self.source,
            "updated_at": to_text(self.at),
        }


class Models:
    def __init__(self, store: Store, changes: Changes) -> None:
        self._latest = {row.id: _Call.of(row.record) for row in store.each(MODELS)}
        self._changes = changes
        self._unsaved: set[str] = set()

    def records(self) -> list[ModelRecord]:
        return [call.record(model) for model, call in self._latest.items()]

    def note_session(self, session: Session, now: Now) -> None:
        if (model := session.evidence.model) and session.used is not None:
            at = to_seconds(session.updated_at) or now.wall
            self._note(model, _Call(session.used, session.window, session.source, at), now)

    def note_snapshot(self, snapshot: Snapshot, written_at: float, now: Now) -> None:
        at = snapshot.updated_at.timestamp() if snapshot.updated_at else written_at
        call = _Call(snapshot.used, snapshot.window, snapshot.source, at)
        self._note(snapshot.model_id, call, now)

    def save_all(self) -> None:
        self._unsaved.update(self._latest)
        self._changes.save_later(self)

    def save(self, store: Store, cache: Cache, now: Now) -> None:
        unsaved, self._unsaved = self._unsaved, set()
        for model in unsaved:
            if call := self._latest.get(model):
                store.put(MODELS, StoredModel(model, call.record(model)))
            else:
                store.delete(MODELS, model)

    def _note(self, model: str, call: _Call, now: Now) -> None:
        held = self._latest.get(model)
        # An old transcript must not hide a later call, nor a time in the future all others.
        if held and call.at < held.at <= now.wall:
            return
        self._latest.pop(model, None)
        self._latest[model] = call
        self._unsaved.add(model)
        if len(self._latest) > MAX_MODELS:
            self._unsaved.add(oldest := next(iter(self._latest)))
            del self._latest[oldest]
        self._changes.save_as_cache(self)  # its sessions give the latest calls again
