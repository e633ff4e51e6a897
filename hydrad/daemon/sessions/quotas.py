"""How much of each account's usage limits is gone, and the events for that."""

import math
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from hydrad.budget.quota import Reading, quota_state, runs_out_at
from hydrad.daemon.saving.changes import Alarm, Changes
from hydrad.protocol.records import QuotaRecord
from hydrad.sessions.observations import Quota
from hydrad.store.store import Store
from hydrad.store.tables.quotas import QUOTAS, StoredQuota, quota_id
from hydrad.system.times import Now, to_seconds, to_text

MOST_QUOTAS = 100
UNDATED_LASTS = 86_400  # seconds, for a window whose reset is unknown
SAME_RESET = 120  # seconds by which two reports of one window's reset can differ


class Quotas:
    def __init__(self, store: Store, changes: Changes, alarm: Alarm) -> None:
        self._store, self._changes, self._alarm = store, changes, alarm
        self._known = {quota.id: quota for quota in store.each(QUOTAS)}
        self._has_changed = True
        self._next_end = math.inf  # on the wall clock: when a figure next stops counting

    def note(self, agent: str, account: str, quota: Quota, now: Now, provider: str = "") -> None:
        id, at = quota_id(agent, account, quota.window), to_seconds(quota.time) or now.wall
        seen = quota.window, quota.used_pct, quota.resets_at, min(at, now.wall)
        report = StoredQuota(id, agent, account, *seen, provider)
        if (known := self._known.get(id)) is None:
            current = report
        else:
            known = self._announce(known, now)  # its window may have reset a moment ago
            current = replace(_merged(known, report, now), announced=known.announced)
        if current == known:
            return
        if not (known and known.resets_at and replace(known, seen_at=current.seen_at) == current):
            self.note_change()
        self._put(current)
        self._announce(current, now)
        if len(self._known) > MOST_QUOTAS:
            oldest = min(self._known.values(), key=lambda x: (x.announced != "ok", x.seen_at))
            del self._known[oldest.id]
            self._store.delete(QUOTAS, oldest.id)

    def note_change(self) -> None:
        """Have the limits on quota looked at again."""
        self._has_changed = True
        self._changes.wake_engine()

    def update(self, now: Now) -> bool:
        """Announce the windows that have reset. Returns True if any figure has changed."""
        if has_changed := self._has_changed or now.wall >= self._next_end:
            known = [self._announce(quota, now) for quota in list(self._known.values())]
            ends = [*map(_ends_at, known), *(_reading(quota).holds_until for quota in known)]
            self._next_end = min((end for end in ends if end > now.wall), default=math.inf)
            self._has_changed = False
        if self._next_end < math.inf:
            self._alarm.at(now.steady + self._next_end - now.wall)
        return has_changed

    def readings(self, agent: str, account: str, provider: str | None = None) -> list[Reading]:
        """Return an account's figures, or only those that came through one provider."""
        return [
            _reading(quota)
            for quota in self._known.values()
            if (quota.agent, quota.account) == (agent, account)
            and provider in (None, quota.provider)
        ]

    def records(self, now: Now) -> list[QuotaRecord]:
        """Return the windows that have not reset. How much of the next one is gone is unknown."""
        return [_record(x, now) for _, x in sorted(self._known.items()) if not _has_reset(x, now)]

    def continue_from(self, event: Mapping[str, Any]) -> None:
        """Take up a window's chain at a logged event that the store has not seen."""
        where = event["agent"], event["account"], event["window"]
        id = quota_id(*where)
        figures = float(event["used_pct"]), event["resets_at"], to_seconds(event["seen_at"]) or 0
        known = self._known.get(id)
        if event["to"] != "ok":
            provider = known.provider if known else ""
            self._put(StoredQuota(id, *where, *figures, provider, event["to"]))
        elif known:  # its window has reset, or has been replaced
            del self._known[id]
            self._store.delete(QUOTAS, id)

    def lose_chains(self) -> None:
        """Start each window's events again from `ok`, as the log no longer holds them."""
        for quota in list(self._known.values()):
            self._put(replace(quota, announced="ok"))

    def save_all(self) -> None:
        for quota in self._known.values():
            self._store.put(QUOTAS, quota)

    def _announce(self, quota: StoredQuota, now: Now) -> StoredQuota:
        """Emit an event if a window's state has changed, and return the window as it is then."""
        shown = quota
        if _has_reset(quota, now):
            shown = replace(quota, used_pct=0, resets_at=None)
        if (state := quota_state(shown.used_pct)) != quota.announced:
            link = {"from": quota.announced, "to": state}
            self._changes.emit([{"type": "quota", "time": now.text, **_record(shown, now), **link}])
            self._put(quota := replace(quota, announced=state))
        return quota

    def _put(self, quota: StoredQuota) -> None:
        self._known[quota.id] = quota
        self._store.put(QUOTAS, quota)


def _reading(quota: StoredQuota) -> Reading:
    return Reading(quota.window, quota.used_pct, quota.resets_at, quota.seen_at)


def _record(quota: StoredQuota, now: Now) -> QuotaRecord:
    runs_out = runs_out_at(_reading(quota), now.wall)
    return {
        "agent": quota.agent,
        "account": quota.account,
        "window": quota.window,
        "used_pct": quota.used_pct,
        "resets_at": quota.resets_at,
        "seen_at": to_text(quota.seen_at),
        "runs_out_at": None if runs_out is None else to_text(runs_out),
    }


def _merged(known: StoredQuota, report: StoredQuota, now: Now) -> StoredQuota:
    """Return what is known after one more report.

    A report can be stale though it is new: an idle session repeats the figure of its last response.
    So within one window the highest figure stands, and between windows the later report.
    """
    if _has_reset(known, now) or _has_reset(report, now):
        return known if _has_reset(report, now) else report
    known_reset, reset = (to_seconds(x.resets_at or "") for x in (known, report))
    if known_reset and abs(known_reset - (reset or known_reset)) <= SAME_RESET:
        used_pct, seen_at = max(known.used_pct, report.used_pct), max(known.seen_at, report.seen_at)
        provider = report.provider or known.provider
        return replace(known, used_pct=used_pct, seen_at=seen_at, provider=provider)
    return known if report.seen_at < known.seen_at <= now.wall else report


def _ends_at(quota: StoredQuota) -> float:
    return to_seconds(quota.resets_at or "") or quota.seen_at + UNDATED_LASTS


def _has_reset(quota: StoredQuota, now: Now) -> bool:
    return now.wall >= _ends_at(quota)
