"""What a person could be told just now, and who has been told, as the daemon's events give it."""

from collections.abc import Collection

from msgspec import Struct

from hydrad.budget.quota import quota_state
from hydrad.protocol.display import Record
from hydrad.protocol.records import NEEDS_A_PERSON
from hydrad.system.times import to_seconds

KEPT_FOR = 86_400.0  # seconds, for what is over and could not be sent

_LEVELS = {"warning": 1, "spent": 2}
_CONTEXT_LEVELS = {"critical": 1, "emergency": 2}
_CALM_MODES = "normal", "compact"


class Need(Struct, eq=False):
    """One thing to tell a person. It is kept until its cause is gone."""

    topic: str  # a word of `when`
    record: dict[str, object]  # of the session, budget, quota or run
    since: float
    level: int = 0  # of a budget, a quota or a context. A higher level is a new need
    is_over: bool = False  # such as a run's end: no event removes it, so it is kept until sent
    told: dict[str, float] = {}  # when, by receiver

    def mark_told(self, receiver: str, now: float) -> None:
        self.told[receiver] = now


class Needs(Struct):
    """All that is needed to go on after a restart: the needs as of one event in the log."""

    epoch: str | None = None
    seq: int | None = None
    by_key: dict[str, Need] = {}
    paused: dict[str, str | None] = {}  # the runs that will go on by themselves, with their agents

    def needs_a_person(self, need: Need) -> bool:
        """Tell whether a need is sent to an entry that has no `when`."""
        record = need.record
        if need.topic == "run":
            return record.get("outcome") not in ("done", "stopped")
        if need.topic == "quota":  # any other session that it stops is told of as `limited`
            return record["agent"] not in self.paused.values()
        if need.topic == "budget":
            return "run" not in record  # a run that nears its limit tells of its end soon enough
        if need.topic in ("limited", "failed") and record["run"] in self.paused:
            return False
        return need.topic in NEEDS_A_PERSON

    def take_event(self, event: Record, now: float) -> None:
        """Add, change or remove the needs that one event of the log is about."""
        self.epoch, self.seq = event["epoch"], event["seq"]
        kind, at = event["type"], min(to_seconds(event["time"]) or now, now)
        if kind == "activity":
            self.by_key.pop(f"activity {event['session']}", None)
            self._take_activity(event, now)
        elif kind == "mode":
            self._take_context(event, at)
        elif kind == "budget":
            self._take_budget(event, at)
        elif kind == "quota":
            self._take_quota(event, at)
        elif kind == "ended":
            self._end_session(event["session"])
        elif kind == "run_ended":
            self.paused.pop(event["run"], None)
            self.by_key.pop(f"budget {event['run']}", None)
            self.by_key[f"run {event['run']}"] = Need("run", dict(event), at, is_over=True)
            self._forget_errors_in(event["run"])
        elif kind == "run_paused":
            self.paused[event["run"]] = event.get("agent")
        elif kind == "run_resumed":
            self.paused.pop(event["run"], None)
            self._forget_errors_in(event["run"])

    def take_status(self, status: Record, now: float) -> None:
        """Make the needs match a status, keeping the note of who has been told of each."""
        self.epoch, self.seq = status["epoch"], status["seq"]
        self.paused = {x["run"]: x["agent"] for x in status["runs"] if x.get("paused_until")}
        listed = {f"budget {run['run']}" for run in status["runs"]}
        for session in status["sessions"]:
            listed |= {self._take_activity(session, now), self._take_context(session, now)}
        listed |= {self._take_budget(budget, now) for budget in status.get("budgets", ())}
        listed |= {self._take_quota(quota, now) for quota in status.get("quota", ())}
        self.by_key = {key: x for key, x in self.by_key.items() if key in listed or x.is_over}

    def drop_expired(self, now: float) -> None:
        """Drop what has been over for too long to be worth a message."""
        for key, need in list(self.by_key.items()):
            if need.is_over and now - need.since >= KEPT_FOR:
                del self.by_key[key]

    def drop_finished(self, unsent: Collection[Need]) -> None:
        """Drop what is over, unless it is still to be sent."""
        self.by_key = {key: x for key, x in self.by_key.items() if x in unsent or not x.is_over}

    # Each `_take_` method updates one need, and returns its key.

    def _take_activity(self, session: Record, now: float) -> str:
        key, activity = f"activity {session['session']}", session.get("activity")
        since = min(to_seconds(session.get("activity_since") or "") or now, now)
        need = self.by_key.pop(key, None)
        # A subagent's wait or stall is its parent's too, and its parent deals with its errors.
        if not activity or (session["parent"] is not None and activity != "looping"):
            return key
        # A prompt that began after the last was told is a new one: the daemon was down between.
        if need is None or need.topic != activity or any(since > at for at in need.told.values()):
            need = Need(activity, {}, since)
        need.record, need.since = dict(session), since
        self.by_key[key] = need
        return key

    def _take_context(self, session: Record, at: float) -> str:
        key, mode = f"context {session['session']}", session["mode"]
        if session["parent"] is not None:
            return key
        # A forecast goes in and out of `critical`, so once told, only a calm mode ends it.
        was_told = key in self.by_key and bool(self.by_key[key].told)
        if mode in _CONTEXT_LEVELS or mode in _CALM_MODES or not was_told:
            self._set_level(key, "context", session, _CONTEXT_LEVELS.get(mode, 0), at)
        return key

    def _take_budget(self, budget: Record, at: float) -> str:
        key = f"budget {budget.get('run') or (budget['name'], budget['session'])}"
        self._set_level(key, "budget", budget, _LEVELS.get(budget["state"], 0), at)
        return key

    def _take_quota(self, quota: Record, at: float) -> str:
        key = f"quota {quota['agent'], quota.get('account'), quota['window']}"
        self._set_level(key, "quota", quota, _LEVELS.get(quota_state(quota["used_pct"]), 0), at)
        return key

    def _set_level(self, key: str, topic: str, record: Record, level: int, at: float) -> None:
        """Make a new need if the level has risen, and remove the need at level 0."""
        known = self.by_key.get(key)
        if level == 0:
            self.by_key.pop(key, None)
        elif known and level <= known.level:
            known.record, known.is_over = dict(record), False
            if topic != "context":  # a budget that was extended can be spent again
                known.level = level
        else:
            self.by_key[key] = Need(topic, dict(record), at, level)

    def _end_session(self, session: str) -> None:
        for kind in "activity", "context":
            self.by_key.pop(f"{kind} {session}", None)
        for need in self.by_key.values():
            if need.topic == "budget" and need.record["session"] == session:
                need.is_over = True  # a headless client exits as soon as it is stopped

    def _forget_errors_in(self, run: str) -> None:
        """Drop the errors that a run has got over, or that its own end tells of."""
        for key, need in list(self.by_key.items()):
            if need.topic in ("limited", "failed") and need.record["run"] == run:
                del self.by_key[key]
