"""A message's words. They come from records, which hold none of the work."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hydrad.budget.gauges import gauges
from hydrad.ops.notify.needs import Need
from hydrad.protocol import display
from hydrad.protocol.display import Record, printable, short_id
from hydrad.protocol.records import NEEDS_A_PERSON
from hydrad.system.times import to_seconds

MOST_LINES = 10
LONGEST_NAME = 60

_ORDER = *NEEDS_A_PERSON, "budget", "quota", "run", "context", "ready", "working"
_ACTIVITIES = {"waiting": "is waiting for you", "failed": "failed on an API error"}


class Message(NamedTuple):
    title: str
    body: str


TEST = Message("hydrad: this is a test", "Messages from hydrad notify will reach you here.")


def compose(needs: Sequence[Need], sessions: Iterable[Record], now: float) -> Message:
    """Return one message for all of these. `sessions` has the latest costs, where there are any."""
    families: defaultdict[str, list[Record]] = defaultdict(list)  # a session, then its subagents
    for session in sessions:
        families[session["session"]].insert(0, session)
        families[session["parent"]].append(session)
    needs = sorted(needs, key=lambda need: (_ORDER.index(need.topic), need.since))
    parts = [_describe(need, families, now) for need in needs[:MOST_LINES]]
    lines = [printable(f"{what} ({', '.join(filter(None, details))})") for what, details in parts]
    title = printable(parts[0][0])
    if len(needs) > 1:
        title += f", and {len(needs) - 1} more"
    if len(needs) > MOST_LINES:
        lines.append(f"And {len(needs) - MOST_LINES} more: see hydrad top")
    return Message(title, "\n".join(lines))


def _describe(
    need: Need, families: defaultdict[str, list[Record]], now: float
) -> tuple[str, list[str]]:
    """Return what has happened to whom, and the details."""
    record: Record = need.record
    if need.topic == "quota":
        what = f"{record['agent']} has used {record['used_pct']:.0f}% of its quota"
        return what, [display.quota_window(record, now), record.get("account", "")]
    if need.topic == "run":
        return _run(record)
    family = families[record["session"]] if record["session"] else []
    if need.topic == "budget":
        return _budget(record, family[0] if family else record, now)
    if need.topic == "context":
        what = f"has used {display.level(record)} of its context"
    else:
        what = _ACTIVITIES.get(need.topic, f"is {need.topic}")
    has_pane = (family[0] if family else record).get("pane")
    details = [
        (record.get("error") or "").replace("_", " "),
        _reset(record, "resets", now),
        display.cost(*(x["spend"] for x in family or [record])),
        f"{'hydrad jump' if has_pane else 'session'} {short_id(record['session'])}",
    ]
    return f"{_folder(record)}{record['agent']} {what}", details


def _run(run: Record) -> tuple[str, list[str]]:
    name = f"run {run['name']}" if run.get("name") else run["run"]
    cost = display.dollars(run["counters"]["cost"])
    if run.get("unpriced"):
        cost = f"~{cost}"  # as `hydrad runs` marks a guess
    details = [run["why"], run.get("agent") or "", cost]
    return f"{_folder(run)}{name} ended: {run['outcome']}", details


def _budget(budget: Record, owner: Record, now: float) -> tuple[str, list[str]]:
    name = budget["name"] or budget["run"]
    name = f"the budget of run {name}" if "run" in budget else f"budget {name}"
    state = "is spent" if budget["state"] == "spent" else "is nearly spent"
    details = [
        next((gauge.words for gauge in gauges(budget)), ""),
        _reset(budget, "renews", now),
        owner.get("agent") or "",
        f"session {short_id(budget['session'])}" if budget["session"] else "",
    ]
    return f"{_folder(owner)}{name} {state}", details


def _folder(record: Record) -> str:
    path = record.get("project") or record.get("cwd") or ""
    name = path.rstrip("/").rpartition("/")[2][:LONGEST_NAME]
    return f"{name}: " if name else ""


def _reset(record: Record, verb: str, now: float) -> str:
    left = (to_seconds(record.get("resets_at") or "") or 0) - now
    return f"{verb} in {display.duration(left)}" if left > 0 else ""
