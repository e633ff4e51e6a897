"""How much of each account's usage limits is gone."""

from msgspec.structs import replace

from hydrad.protocol.records import QuotaRecord
from hydrad.sessions.observations import Quota
from hydrad.store.store import Store
from hydrad.store.tables.quotas import QUOTAS, StoredQuota, quota_id
from hydrad.system.times import Now, to_seconds, to_text

MOST_QUOTAS = 100
UNDATED_LASTS = 86_400  # seconds, for a window whose reset is unknown
SAME_RESET = 120  # seconds by which two reports of one window's reset can differ


class Quotas:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._known = {quota.id: quota for quota in store.each(QUOTAS)}

    def note(self, agent: str, account: str, quota: Quota, now: Now) -> None:
        id, at = quota_id(agent, account, quota.window), to_seconds(quota.time) or now.wall
        seen = quota.window, quota.used_pct, quota.resets_at, min(at, now.wall)
        report, known = StoredQuota(id, agent, account, *seen), self._known.get(id)
        if (current := _merged(known, report, now) if known else report) == known:
            return
        self._known[id] = current
        self._store.put(QUOTAS, current)
        if len(self._known) > MOST_QUOTAS:
            del self._known[oldest := min(self._known, key=lambda x: self._known[x].seen_at)]
            self._store.delete(QUOTAS, oldest)

    def records(self, now: Now) -> list[QuotaRecord]:
        """Return the windows that have not reset. How much of the next one is gone is unknown."""
        return [
            {
                "agent": quota.agent,
                "account": quota.account,
                "window": quota.window,
                "used_pct": quota.used_pct,
                "resets_at": quota.resets_at,
                "seen_at": to_text(quota.seen_at),
            }
            for _, quota in sorted(self._known.items())
            if not _has_reset(quota, now)
        ]

    def save_all(self) -> None:
        for quota in self._known.values():
            self._store.put(QUOTAS, quota)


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
        return replace(known, used_pct=used_pct, seen_at=seen_at)
    return known if report.seen_at < known.seen_at <= now.wall else report


def _has_reset(quota: StoredQuota, now: Now) -> bool:
    return now.wall >= (to_seconds(quota.resets_at or "") or quota.seen_at + UNDATED_LASTS)
