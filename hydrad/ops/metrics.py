"""The Prometheus exporter. Gauges come from a status at each scrape, counters from events."""

import time
from collections import Counter as Tally
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import product
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, disable_created_metrics, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from hydrad.budget.gauges import STATES, gauges, urgency
from hydrad.budget.limits import LIMITS
from hydrad.budget.words import shares
from hydrad.client import Client
from hydrad.errors import HydradError
from hydrad.ops.board import URGENCY, by_urgency
from hydrad.protocol import display
from hydrad.protocol.display import Record
from hydrad.protocol.events import EndReason, Reason
from hydrad.protocol.records import NEEDS_A_PERSON, ActivityName, is_measured, mode_risk
from hydrad.system.times import to_seconds

TIMEOUT = 5.0  # under Prometheus's own scrape timeout
HISTORY_TIMEOUT = 3.0
OTHER_PROJECTS = "other"
PAUSE_REASONS = "usage_limit", "quota", "budget", "rate_limit", "overloaded", "network"

_SESSION_LABELS = "session", "agent", "project", "model"
_SESSION_GAUGES = {
    "context_ratio": "The share of its window that a session has used.",
    "used_tokens": "Tokens in a session's context.",
    "window_tokens": "The window that a session works against.",
    "risk_ratio": "The risk that decides a session's mode.",
    "mode": "A session's mode, from 0 (normal) to 5 (emergency).",
    "window_assumed": "1 if a session's window is a guess.",
    "spent_dollars": "What a session has spent at list prices, side calls included.",
    "spent_tokens": "The tokens of a session's own responses, of all four kinds.",
    "unpriced_tokens": "Those of them that have no known price.",
}
_SPEND_GAUGES = {  # not counters, as a lower price lowers them
    "spent_dollars": "All that was ever spent, at list prices, side calls included.",
    "spent_tokens": "The tokens of all responses.",
    "unpriced_tokens": "Those of them that have no known price.",
    "responses": "All responses.",
}
_HEALTH_GAUGES = {
    "unreadable_transcripts": "Transcripts with responses but no readable usage.",
    "watching": "1 while file events work.",
    "subscribers": "Clients that follow events.",
}
_HEALTH_COUNTERS = {
    "skipped_lines": "Damaged transcript lines.",
    "dropped_subscribers": "Subscribers that were dropped for not reading.",
    "unlogged_events": "Events that could not be written to the log.",
}


class Exporter(Collector):
    def __init__(self, most: int) -> None:
        """At most `most` sessions, and as many runs and projects, get series of their own."""
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._client, self._most = Client(timeout=TIMEOUT), most
        self._registry = CollectorRegistry()
        self._registry.register(self)
        self._transitions = self._counter("transitions", "Changes of mode.", "to", "reason")
        self._exceeded = self._counter("limits_exceeded", "Runs that hit a limit.", "limit")
        self._compactions = self._counter("compactions", "Compactions.")
        self._activities = self._counter("activity_changes", "Changes of activity.", "to")
        self._ends = self._counter("sessions_ended", "Sessions that have ended.", "reason")
        self._budgets = self._counter("budget_changes", "Changes of a standing budget.", "to")
        self._quotas = self._counter("quota_changes", "Changes of a usage limit's state.", "to")
        # A series that appears at 1 shows no increase.
        for labels in product(URGENCY, get_args(Reason)):
            self._transitions.labels(*labels)
        for name in get_args(ActivityName):
            self._activities.labels(name)
        for reason in get_args(EndReason):
            self._ends.labels(reason)
        for name in *(limit.name for limit in LIMITS), "budget":
            self._exceeded.labels(name)
        for counter, state in product((self._budgets, self._quotas), STATES):
            counter.labels(state)

    def listen(self, host: str, port: int) -> int:
        """Serve from a thread. Returns the port, which the system picks for 0."""
        try:
            return start_http_server(port, host, self._registry)[0].server_port
        except (OSError, UnicodeError) as error:
            why = getattr(error, "strerror", error)
            raise HydradError(f"cannot listen on {host}:{port}: {why}; change --listen") from None

    def count_events(self) -> None:
        """Runs for good, whether the daemon is up or not."""
        for event in self._client.subscribe(wait=True):
            if event["type"] == "mode":
                self._transitions.labels(event["to"], event["reason"]).inc()
            elif event["type"] == "limit_exceeded":
                self._exceeded.labels(event["limit"]).inc()
            elif event["type"] == "activity":
                self._activities.labels(event["to"]).inc()
            elif event["type"] == "ended":
                self._ends.labels(event["reason"]).inc()
            elif event["type"] == "compacted":
                self._compactions.inc()
            elif event["type"] == "budget" and "run" not in event:
                self._budgets.labels(event["to"]).inc()
            elif event["type"] == "quota":
                self._quotas.labels(event["to"]).inc()

    def collect(self) -> Iterator[Metric]:
        try:
            status = self._client.status()
        except HydradError:
            status = None
        yield GaugeMetricFamily("hydrad_up", "1 if the daemon answered.", status is not None)
        if status:
            yield from _health(status["health"])
            yield from _sessions(status["sessions"], self._most)
            yield from _activities(status["sessions"], self._most)
            yield from _quota(status.get("quota", []))
            yield from _budgets(status.get("budgets", []), self._most)
            yield from _runs(status["runs"], self._most)
            yield from _spend(self._history(), self._most)

    def _history(self) -> Sequence[Record]:
        """Return all spend by agent and project. There is none until every file has been read."""
        deadline = time.monotonic() + HISTORY_TIMEOUT

        def give_up_if_late(done: int, total: int) -> None:
            if time.monotonic() > deadline:
                raise HydradError("the daemon is still reading")

        with suppress(HydradError):
            return self._client.spend(by="agent,project", since="all", progress=give_up_if_late)
        return []

    def _counter(self, name: str, help: str, *labels: str) -> Counter:
        return Counter(f"hydrad_{name}", help, labels, registry=self._registry)


def _health(health: Record) -> Iterator[Metric]:
    yield GaugeMetricFamily("hydrad_problems", "See `hydrad doctor`.", len(health["problems"]))
    yield GaugeMetricFamily("hydrad_uptime_seconds", "The daemon's age.", health["uptime"])
    for name, help in _HEALTH_GAUGES.items():
        yield GaugeMetricFamily(f"hydrad_{name}", help, health[name])
    for name, help in _HEALTH_COUNTERS.items():
        yield CounterMetricFamily(f"hydrad_{name}", help, health[name])


def _sessions(sessions: Sequence[Record], most: int) -> Iterator[Metric]:
    modes = Tally(record["mode"] for record in sessions)
    yield _gauge("sessions", "Live sessions.", ["mode"], (([m], modes[m]) for m in URGENCY))
    rows = [(_labels(record), _figures(record)) for record in by_urgency(sessions)[:most]]
    for name, help in _SESSION_GAUGES.items():
        samples = ((labels, figures[name]) for labels, figures in rows)
        yield _gauge(f"session_{name}", help, _SESSION_LABELS, samples)


def _activities(sessions: Sequence[Record], most: int) -> Iterator[Metric]:
    known = [record for record in sessions if record.get("activity")]
    counts = Tally(record["activity"] for record in known)
    totals = (([name], counts[name]) for name in get_args(ActivityName))
    yield _gauge("sessions_by_activity", "Live sessions.", ["activity"], totals)
    known.sort(key=lambda record: record["activity"] not in NEEDS_A_PERSON)
    samples = (([*_labels(record), record["activity"]], 1) for record in known[:most])
    labels = *_SESSION_LABELS, "activity"
    yield _gauge("session_activity", "1 for what a session is doing.", labels, samples)


def _spend(rows: Sequence[Record], most: int) -> Iterator[Metric]:
    """Give the dearest `most` rows a series each. The others are summed, so that none is lost."""
    series: dict[tuple[str, str], Tally[str]] = defaultdict(Tally)
    for place, row in enumerate(sorted(rows, key=lambda row: -row["usd"] - row["side_usd"])):
        project = (row["project"] or "") if place < most else OTHER_PROJECTS
        series[row["agent"] or "", _as_text(project)].update(
            spent_dollars=row["usd"] + row["side_usd"],
            spent_tokens=row["tokens"],
            unpriced_tokens=row["unpriced"],
            responses=row["responses"],
        )
    for name, help in _SPEND_GAUGES.items():
        samples = (([*labels], figures[name]) for labels, figures in series.items())
        yield _gauge(name, help, ["agent", "project"], samples)


def _quota(windows: Sequence[Record]) -> Iterator[Metric]:
    labels = ["agent", "account", "window"]
    rows = [([window.get(label, "") for label in labels], window) for window in windows]
    used = ((names, window["used_pct"] / 100) for names, window in rows)
    yield _gauge("quota_used_ratio", "The share of a usage limit that is gone.", labels, used)
    resets = ((names, to_seconds(window["resets_at"] or "")) for names, window in rows)
    yield _gauge("quota_reset_timestamp_seconds", "When it resets.", labels, resets)
    ends = ((names, to_seconds(window.get("runs_out_at") or "")) for names, window in rows)
    help = "When it will be used up at its pace so far, if that is before it resets."
    yield _gauge("quota_runs_out_timestamp_seconds", help, labels, ends)


def _budgets(budgets: Sequence[Record], most: int) -> Iterator[Metric]:
    """Give a series to each budget of a period, and to the fullest `most` of the sessions'."""
    of_sessions = sorted((x for x in budgets if x["session"]), key=urgency, reverse=True)
    shown = [*(x for x in budgets if not x["session"]), *of_sessions[:most]]
    labels = "budget", "per", "session", "action"
    rows = [([x["name"], x["per"], x["session"] or "", x["action"]], x) for x in shown]
    states = ((names, STATES.index(x["state"])) for names, x in rows)
    yield _gauge("budget_state", "0 is ok, 1 is warning and 2 is spent.", labels, states)
    resets = ((names, to_seconds(x["resets_at"] or "")) for names, x in rows)
    yield _gauge("budget_reset_timestamp_seconds", "When a budget renews.", labels, resets)

    by_limit = *labels, "limit"
    used = (
        ([*names, limit.name], x["counters"].get(limit.counter))
        for names, x in rows
        for limit in LIMITS
        if limit.field in x["limits"]
    )
    yield _gauge("budget_spent", "What a budget has spent, in the limit's unit.", by_limit, used)
    ratios = (([*names, gauge.limit], gauge.share) for names, x in rows for gauge in gauges(x))
    yield _gauge("budget_spent_ratio", "The share of a limit that is spent.", by_limit, ratios)


def _labels(record: Record) -> list[str]:
    return [record["session"], record["agent"], display.project(record), record["model"] or ""]


def _figures(record: Record) -> dict[str, float | None]:
    spend = record.get("spend")
    return {
        "spent_dollars": spend and spend["usd"] + spend["side_usd"],
        "spent_tokens": spend and spend["tokens"],
        "unpriced_tokens": spend and spend["unpriced"],
        "context_ratio": record["pct"] / 100,
        "used_tokens": record["used"],
        "window_tokens": record["window"],
        "risk_ratio": mode_risk(record),
        "mode": URGENCY[record["mode"]],
        "window_assumed": record["window_source"] == "assumed" and is_measured(record),
    }


def _runs(runs: Sequence[Record], most: int) -> Iterator[Metric]:
    yield GaugeMetricFamily("hydrad_runs", "Open runs.", len(runs))
    paused = Tally(run.get("paused_for") for run in runs if display.is_paused(run))
    counts = (([reason], paused[reason]) for reason in PAUSE_REASONS)
    yield _gauge(
        "runs_paused", "Runs that wait for a reset or for an outage to end.", ["reason"], counts
    )
    runs = sorted(runs, key=lambda run: -max(shares(run).values(), default=0))[:most]
    spent = (([r["run"], x.name], r["counters"].get(x.counter)) for r in runs for x in LIMITS)
    yield _gauge("run_spent", "What a run has spent, in the limit's unit.", ["run", "limit"], spent)
    ratios = (([r["run"], x.name], share) for r in runs for x, share in shares(r).items())
    yield _gauge("run_spent_ratio", "The share of a limit that is spent.", ["run", "limit"], ratios)
    ends = (
        ([r["run"], r["paused_for"]], to_seconds(r["paused_until"]))
        for r in runs
        if display.is_paused(r)
    )
    yield _gauge(
        "run_paused_until_timestamp_seconds", "When a paused run goes on.", ["run", "reason"], ends
    )
    waited = (([r["run"]], r.get("waited")) for r in runs)
    yield _gauge("run_waited_seconds", "How long a run has been paused in all.", ["run"], waited)


def _gauge(
    name: str, help: str, labels: Sequence[str], samples: Iterable[tuple[list[str], float | None]]
) -> Metric:
    family = GaugeMetricFamily(f"hydrad_{name}", help, labels=labels)
    series = {tuple(map(_as_text, values)): figure for values, figure in samples}  # each once
    for values, figure in series.items():
        if figure is not None:
            family.add_metric(values, figure)
    return family


def _as_text(label: str) -> str:
    """A scrape may end up on a terminal. Spelt out, control characters still tell ids apart."""
    if label.isprintable():
        return label
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in label)
