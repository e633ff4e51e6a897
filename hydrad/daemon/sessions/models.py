"""Each model's latest call, from any source."""

from hydrad.context import Snapshot, mode_for, percentage
from hydrad.context.mode import MODE_NAMES
from hydrad.context.tracker import Source
from hydrad.daemon.saving.cache import Cache
from hydrad.daemon.saving.changes import Changes
from hydrad.protocol.records import ModelRecord
from hydrad.sessions.session import Session
from hydrad.store.store import Store
from hydrad.store.tables.models import MODELS, StoredModel
from hydrad.system.times import Now, to_seconds, to_text

MAX_MODELS = 256


class Models:
    def __init__(self, store: Store, changes: Changes) -> None:
        self.records: dict[str, ModelRecord] = {row.id: row.record for row in store.each(MODELS)}
        self._changes = changes
        self._unsaved: set[str] = set()

    def note_session(self, session: Session, now: Now) -> None:
        if (model := session.evidence.model) and session.used is not None:
            at = to_seconds(session.updated_at) or now.wall
            self._note(model, session.used, session.window, session.source, at, now)

    def note_snapshot(self, snapshot: Snapshot, written_at: float, now: Now) -> None:
        at = snapshot.updated_at.timestamp() if snapshot.updated_at else written_at
        self._note(snapshot.model_id, snapshot.used, snapshot.window, snapshot.source, at, now)

    def save_all(self) -> None:
        self._unsaved.update(self.records)
        self._changes.save_later(self)

    def save(self, store: Store, cache: Cache, now: Now) -> None:
        unsaved, self._unsaved = self._unsaved, set()
        for model in unsaved:
            if record := self.records.get(model):
                store.put(MODELS, StoredModel(model, record))
            else:
                store.delete(MODELS, model)

    def _note(
        self, model: str, used: int, window: int, source: Source, at: float, now: Now
    ) -> None:
        held = self.records.get(model)
        # An old transcript must not hide a later call, nor a time in the future all others.
        if held and at < (to_seconds(held["updated_at"] or "") or 0) <= now.wall:
            return
        pct = percentage(used, window)
        self.records.pop(model, None)
        self.records[model] = {
            "model_id": model,
            "used": used,
            "window": window,
            "pct": pct,
            "mode": MODE_NAMES[mode_for(pct)],
            "source": source,
            "updated_at": to_text(at),
        }
        self._unsaved.add(model)
        if len(self.records) > MAX_MODELS:
            self._unsaved.add(oldest := next(iter(self.records)))
            del self.records[oldest]
        self._changes.save_later(self)
