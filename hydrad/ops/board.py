"""A client's own picture of the sessions and runs, kept true by a subscription."""

import queue
import threading
from collections import deque
from collections.abc import Iterable
from contextlib import suppress

from hydrad.client import SpendReport
from hydrad.protocol.display import MODE_COLOURS, Record
from hydrad.protocol.events import HOST_TYPES, RUN_TYPES
from hydrad.protocol.records import NEEDS_A_PERSON, RUN_DEFAULTS

Key = tuple[str | None, str | None]  # the host, and a session or run
BudgetKey = tuple[str | None, str, str | None]  # the host, the name and the session

URGENCY = {mode: rank for rank, mode in enumerate(MODE_COLOURS)}

RECENT_EVENTS = 20
BACKLOG = 10_000


def key(record: Record, field: str) -> Key:
    return record.get("host"), record[field]


def by_urgency(sessions: Iterable[Record]) -> list[Record]:
    return sorted(sessions, key=lambda r: (-URGENCY[r["mode"]], -r["pct"], r["session"]))


def in_tree_order(sessions: Iterable[Record]) -> list[Record]:
    """Families that need a person first, then the fullest; each parent above its subagents."""
    families: dict[Key, list[Record]] = {}
    by_mode = by_urgency(sessions)
    for record in sorted(by_mode, key=lambda r: r.get("activity") not in NEEDS_A_PERSON):
        family = key(record, "parent" if record["parent"] else "session")
        families.setdefault(family, []).append(record)
    return [r for f in families.values() for r in sorted(f, key=lambda r: r["parent"] is not None)]


class Board:
    """Give it a subscription with observations.

    Threads only carry messages to it: it changes in `update`, and nowhere else.
    """

    def __init__(self, subscription: Iterable[Record]) -> None:
        self.sessions: dict[Key, Record] = {}
        self.runs: dict[Key, Record] = {}
        self.recent: deque[Record] = deque(maxlen=RECENT_EVENTS)
        self.problems: list[str] = []
        self.quota: list[Record] = []
        self.budgets: dict[BudgetKey, Record] = {}
        self.spend: SpendReport | None = None  # of the last 30 days, by day
        self.spend_lately: SpendReport | None = None  # of the last minutes, by session
        self.connected = self.answering = False
        self.poll_is_due = threading.Event()
        self._status: Record = {}
        self._inbox: queue.Queue[Record | Exception] = queue.Queue(BACKLOG)
        self.listen(subscription)
        self.update(None)

    def listen(self, messages: Iterable[Record]) -> None:
        def carry() -> None:
            try:
                for message in messages:
                    self._inbox.put(message)
            except Exception as error:
                self._inbox.put(error)

        threading.Thread(target=carry, daemon=True).start()

    def update(self, timeout: float | None) -> bool:
        """Take in what has come, waiting that long for the first. True if there was any."""
        taken = 0
        with suppress(queue.Empty):
            while taken < BACKLOG:
                message = self._inbox.get(not taken, timeout)
                if isinstance(message, Exception):
                    raise message
                self._apply(message)
                taken += 1
        return taken > 0

    def _apply(self, message: Record) -> None:
        match message["type"]:
            case "status":
                self._start_from(message)
            case "disconnected":
                self.connected = False
            case "spend":
                self.spend, self.spend_lately = message["days"], message["lately"]
            case "poll_failed":
                self.answering = False
            case "poll":  # what changes without an event
                self.problems, self.answering = message["health"]["problems"], True
                self.quota = message.get("quota", [])
                self.budgets = _budgets_by_key(message.get("budgets", ()))
                polled = _by_key(message["runs"])
                self.runs = {name: polled.get(name, run) for name, run in self.runs.items()}
            case kind:
                if kind in HOST_TYPES or kind == "quota":
                    self.poll_is_due.set()
                if kind != "observation":
                    self.recent.append(message)
                if not self._is_in_status(message):
                    self._apply_event(message)

    def _start_from(self, status: Record) -> None:
        self.sessions = {key(record, "session"): record for record in status["sessions"]}
        self.runs = _by_key(status["runs"])
        self.problems, self._status = status["health"]["problems"], status
        self.quota = status.get("quota", [])
        self.budgets = _budgets_by_key(status.get("budgets", ()))
        self.connected = self.answering = True

    def _is_in_status(self, event: Record) -> bool:
        """After a resume, the missed events come behind a status that is newer than they are."""
        seq = event.get("fleet_seq", event.get("seq"))
        return seq is not None and seq <= self._status["seq"]

    def _apply_event(self, event: Record) -> None:
        match event["type"]:
            case "ended":
                self.sessions.pop(key(event, "session"), None)
            case "observation":  # one comes with every transition, and when a host is lost
                self.sessions[key(event, "session")] = event
            case "run_ended":
                self.runs.pop(key(event, "run"), None)
            case "budget" if "run" not in event:
                self.budgets |= _budgets_by_key([event])
            case kind if kind in RUN_TYPES:
                self.runs |= _by_key([event])


def _by_key(runs: Iterable[Record]) -> dict[Key, Record]:
    """Their daemon may be of an earlier release."""
    return {key(run, "run"): {**RUN_DEFAULTS, **run} for run in runs}


def _budgets_by_key(budgets: Iterable[Record]) -> dict[BudgetKey, Record]:
    return {(x.get("host"), x["name"], x["session"]): x for x in budgets}
