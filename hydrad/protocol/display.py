"""Records in words, for people: plain text, which the commands then colour."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from hydrad.protocol.records import compacts_early
from hydrad.system.times import to_seconds

Record = Mapping[str, Any]

MODE_COLOURS = {
    "normal": "green",
    "compact": "cyan",
    "caution": "yellow",
    "warning": "bright_yellow",
    "critical": "red",
    "emergency": "bright_red",
}
ACTIVITY_COLOURS = {
    "working": "green",
    "ready": "cyan",
    "waiting": "bright_yellow",
    "limited": "yellow",
    "failed": "bright_red",
    "stalled": "red",
    "looping": "red",
}
BUDGET_COLOURS = {"ok": "green", "warning": "bright_yellow", "spent": "bright_red"}
_BUSY = None, "working", "looping"  # None is an agent that reports only its levels
_CAUSES = {
    "overloaded": "API overloaded",
    "network": "network error",
    "auth": "login refused",
    "billing": "no credit",
    "other": "API error",
}
_SPARKS = "▁▂▃▄▅▆▇█"


def printable(text: str) -> str:
    """Ids and paths come from outside: no escape sequence in one may reach a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else "?" for c in text)


def bar(pct: int, width: int = 10) -> str:
    filled = (pct * width + 50) // 100
    return "█" * filled + "░" * (width - filled)


def sparkline(history: Sequence[int]) -> str:
    return "".join(_SPARKS[min(pct * len(_SPARKS) // 100, len(_SPARKS) - 1)] for pct in history)


def short_id(session: str) -> str:
    """A version 7 UUID starts with the time, so it is known by its end."""
    return printable("/".join(map(_shorten, session.split("/"))))


def _shorten(name: str) -> str:
    if len(name) == 36 and name.count("-") == 4:
        return name[-8:] if name[14] == "7" else name[:8]
    return name[:8] if len(name) == 17 and name.isalnum() else name


def tokens(count: int) -> str:
    if count >= 100_000_000:
        return f"{count / 1e6:,.0f}M"
    if count >= 999_500:
        return f"{count / 1e6:.3g}M"
    return f"{count / 1000:.0f}k" if count >= 1000 else str(count)


def dollars(amount: float) -> str:
    return "<$0.01" if 0 < amount < 0.005 else f"${amount:,.2f}"


def cost(*spends: Record | None) -> str:
    """Their sum. `+?` stands for tokens with no known price, which must not look free."""
    known = [spend for spend in spends if spend and spend["tokens"] + spend["usd"]]
    usd = sum(spend["usd"] + spend["side_usd"] for spend in known)
    if any(spend["unpriced"] for spend in known):
        return f"{dollars(usd)}+?" if usd else "$?"
    return dollars(usd) if known else ""


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f}s"
    if seconds < 6000:
        return f"{seconds / 60:.0f}m"
    return f"{seconds / 3600:.0f}h" if seconds < 100 * 3600 else f"{seconds / 86_400:.0f}d"


def span(seconds: float) -> str:
    """To two units, in a form that the options take: 0.4s, 3m20s, 8h."""
    if seconds < 59.95:
        return f"{round(seconds, 1):g}s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes}m" + f"{rest:02}s" * bool(rest)
    hours, rest = divmod(round(seconds / 60), 60)
    return f"{hours}h" + f"{rest:02}m" * bool(rest)


def level(record: Record) -> str:
    """`~` marks an estimate, and `?` an assumed window."""
    estimate = "~" if record["source"] == "estimate" else ""
    return f"{estimate}{record['pct']}%{'?' if record['window_source'] == 'assumed' else ''}"


def mode(name: str) -> str:
    """Return a mode's name for people. `compact` alone would read as "is compacting"."""
    return "compact advised" if name == "compact" else printable(name)


def is_busy(record: Record) -> bool:
    return record.get("activity") in _BUSY


def is_raised(record: Record) -> bool:
    """Tell whether a session's mode is above that of its level, because of how fast it grew."""
    return bool(record["mode"] != record["band"])


def time_left(record: Record, now: float | None) -> str:
    """Return the calls until the context is at 80%, and the time if `now` is given.

    Nothing is returned for an idle session, nor where the forecast contradicts a raised mode,
    which another model of risk may have set. A time that has passed already is left out.
    """
    forecast = record["forecast"] or {}
    calls, seconds = forecast.get("calls_left"), forecast.get("seconds_left")
    if not calls or record["pct"] >= 80 or not is_busy(record):
        return ""
    if is_raised(record) and calls > record.get("horizon", calls):
        return ""
    words = f"{calls} call{'s' * (calls != 1)}"
    if seconds and now is not None and now <= (to_seconds(record["updated_at"]) or 0) + seconds:
        return f"{words}, {duration(seconds)}"
    return words


def outlook(record: Record, now: float | None = None) -> str:
    """Say where the context is heading, as in "filling fast, 80% in 3 calls". May be empty."""
    parts = []
    if is_raised(record):
        parts.append("filling fast" if is_busy(record) else "filled fast")
    if left := time_left(record, now):
        parts.append(f"{'compacts' if compacts_early(record) else '80%'} in {left}")
    return ", ".join(parts)


def title(session: Record) -> str:
    """Return what a person knows a session by, and its short id: "billing-api 0b6fa83a"."""
    name = printable(session.get("run_name") or "") or project(session)
    return f"{name} {short_id(session['session'])}".lstrip()


def cause(name: str | None) -> str:
    """Return a kind of API error, or a reason for a pause, in words."""
    return _CAUSES.get(name or "") or printable(name or "").replace("_", " ")


def is_paused(run: Record | None) -> bool:
    return bool(run and run.get("paused_until") and run.get("type") != "run_ended")


def pause_left(run: Record, now: float) -> str:
    return f"{duration(max((to_seconds(run['paused_until']) or 0) - now, 0))} left"


def pause(run: Record, now: float) -> str:
    """Describe a paused run, as in "paused: usage limit, 2h left"."""
    return "paused: " + ", ".join(
        filter(None, (cause(run.get("paused_for")), pause_left(run, now)))
    )


def activity(record: Record, now: float) -> str:
    """With its age, as in "waiting 3m", or with the time to its reset."""
    name = printable(record.get("activity") or "")
    if (resets_at := to_seconds(record.get("resets_at") or "") or 0) > now:
        return f"{name}, {duration(resets_at - now)} left"
    since = to_seconds(record.get("activity_since") or "")
    return f"{name} {duration(max(now - since, 0))}" if name and since else name


def quota(record: Record, others: Iterable[Record], now: float) -> str:
    return f"{quota_owner(record, others)} {quota_window(record, now)}"


def quota_owner(record: Record, others: Iterable[Record]) -> str:
    """Return a quota's agent, and its account if `others` has another of the same agent."""
    own = record.get("account") or ""
    rest = {x.get("account") or "" for x in others if x["agent"] == record["agent"]} - {own}
    if not rest:
        return printable(record["agent"])
    folder = own.rpartition("/")[2]
    is_clear = all(x.rpartition("/")[2] != folder for x in rest)
    return printable(f"{record['agent']} ({folder if is_clear else own})")


def quota_window(record: Record, now: float) -> str:
    """Describe a quota without its owner, as in "five_hour 85%, runs out in 20m, resets in 2h"."""
    parts = [printable(f"{record['window']} {record['used_pct']:.0f}%")]
    runs_out_at = to_seconds(record.get("runs_out_at") or "") or 0
    if runs_out_at > now and record["used_pct"] < 100:
        parts.append(f"runs out in {duration(runs_out_at - now)}")
    if resets_at := to_seconds(record.get("resets_at") or ""):
        parts.append(f"resets in {duration(max(resets_at - now, 0))}")
    return ", ".join(parts)


def project(record: Record) -> str:
    return printable((record["cwd"] or "").rstrip("/").rpartition("/")[2])


def model(record: Record) -> str:
    return printable((record["model"] or "").removeprefix("claude-"))
