"""Events, one to a line, and the notices on stderr."""

from datetime import datetime

import click

from hydrad.budget.gauges import gauges
from hydrad.cli.render.notices import tell as tell
from hydrad.cli.render.run_words import ending_line, run_name, state_line
from hydrad.config.zones import display_zone
from hydrad.protocol import display
from hydrad.protocol.display import (
    ACTIVITY_COLOURS,
    BUDGET_COLOURS,
    MODE_COLOURS,
    Record,
    printable,
)
from hydrad.protocol.events import HOST_TYPES, SHAPES
from hydrad.system.times import to_seconds

NAME_WIDTH = 24  # shorter names are padded to this, so that the columns mostly line up

_REASONS = {"compaction": " (compacted)", "window": " (another window)"}  # the level shows the rest


def tell_of_hosts(message: Record) -> None:
    """A filter must not make a host that we cannot hear look calm."""
    if message["type"] in HOST_TYPES:
        tell(f"{message['host']}: {click.unstyle(_news(message))}")
    for host in message.get("hosts", ()):
        if host["lost"]:
            tell(f"{host['host']}: host lost: {host['reason']}")


def event_line(event: Record, with_outlook: bool = True) -> str:
    """One event on one line. `click.echo` drops the colours when the output is piped."""
    when = click.style(_clock(event["time"]), dim=True)
    host = f"{printable(event['host'])}  " if "host" in event else ""
    late = click.style("  (late)", dim=True) if event.get("late") else ""
    details = ""
    is_mode = with_outlook and event["type"] == "mode"
    if is_mode and (outlook := display.outlook(event, to_seconds(event["time"]))):
        details = click.style(f"  {outlook}", dim=True)
    return f"{when}  {host}{_news(event)}{details}{late}"


def _clock(time: str, form: str = "%H:%M:%S") -> str:
    """Return a time as the user's clock shows it."""
    if (seconds := to_seconds(time)) is None:
        return printable(time[11:19])
    return datetime.fromtimestamp(seconds, display_zone()).strftime(form)


def _news(event: Record) -> str:
    kind = event["type"]
    if kind == "host_lost":
        return click.style(f"host lost: {printable(event['reason'])}", fg="red", bold=True)
    if kind == "host_back":
        return click.style("host back", fg="green")
    if kind == "gap":
        return click.style("events are missing: its log no longer held them", fg="yellow")
    if kind not in SHAPES:  # from a newer release
        return printable(f"{event.get('session') or event.get('run') or ''}  {kind}".strip())
    if kind == "budget":
        return _budget_news(event)
    if kind == "quota":
        return (
            f"quota  {display.quota(event, (), to_seconds(event['time']) or 0)}  {_change(event)}"
        )
    if "session" not in event:
        return printable(f"{run_name(event):{NAME_WIDTH}}  {_run_news(event)}")
    context = f"{display.bar(event['pct'], 5)} {display.level(event):>5}"
    return f"{display.title(event):{NAME_WIDTH}}  {context}  {_session_news(event)}"


def _run_news(event: Record) -> str:
    kind, now = event["type"], to_seconds(event["time"]) or 0
    if kind == "run_ended":
        return f"run ended: {ending_line(event)}"
    if kind == "run_started" and all(x is None for x in event["limits"].values()):
        return "run started"
    if kind == "run_paused":
        return f"run {state_line(event, now)}"
    return f"{kind.replace('_', ' ')}: {state_line(event, now)}"


def _session_news(event: Record) -> str:
    kind = event["type"]
    if kind == "mode":
        to = click.style(display.mode(event["to"]), fg=MODE_COLOURS[event["to"]], bold=True)
        before = display.mode(event["from"] or "new")
        return f"{before} → {to}{_REASONS.get(event['reason'], '')}"
    if kind == "activity":
        to = click.style(printable(event["to"]), fg=ACTIVITY_COLOURS.get(event["to"]), bold=True)
        if event.get("resets_at"):
            to += f" until {_clock(event['resets_at'], '%b %d %H:%M')}"
        elif event["to"] == "failed" and event.get("error"):
            to += f" ({display.cause(event['error'])})"
        return f"{printable(event['from'] or 'new')} → {to}"
    if kind == "compacted":
        return f"compacted from {display.tokens(event['before'])}"
    if kind == "ended":
        cost = display.cost(event.get("spend"))
        return f"ended ({printable(event['reason'])})" + f", {cost}" * bool(cost)
    return display.mode(event["mode"])


def _budget_news(event: Record) -> str:
    """Describe a change of a standing budget, or of a run's own limits."""
    if "run" in event:
        name = run_name(event)
    else:
        name = f"budget {event['name']}"
        name += f" of {display.short_id(event['session'])}" if event["session"] else ""
    figures = next((gauge.words for gauge in gauges(event)), "")
    return printable(f"{name:{NAME_WIDTH}}  {figures}  ") + _change(event)


def _change(event: Record) -> str:
    to = click.style(printable(event["to"]), fg=BUDGET_COLOURS.get(event["to"]), bold=True)
    return f"{printable(event['from'])} → {to}"
