"""Events, one to a line, and the notices on stderr."""

from datetime import datetime

import click

from hydrad.budget.gauges import gauges
from hydrad.budget.words import spent
from hydrad.config.zones import display_zone
from hydrad.protocol.display import (
    ACTIVITY_COLOURS,
    BUDGET_COLOURS,
    MODE_COLOURS,
    Record,
    bar,
    level,
    outlook,
    printable,
    quota,
    short_id,
    tokens,
)
from hydrad.protocol.events import HOST_TYPES, SHAPES
from hydrad.runs.endings import why_over
from hydrad.system.times import to_seconds


def tell(news: str) -> None:
    click.echo(f"hydrad: {printable(news)}", err=True)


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
    ahead = with_outlook and event["type"] == "mode"
    details = click.style(f"  {outlook(event)}", dim=True) if ahead else ""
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
        return f"quota  {quota(event, (), to_seconds(event['time']) or 0)}  {_change(event)}"
    if "session" not in event:
        what = kind.replace("_", " ")
        what += f", {event['outcome']}" if event.get("outcome") else ""
        why = event.get("why") or why_over(event)
        figures = f"{why}; {spent(event)}" if why else spent(event)
        return printable(f"{event.get('name') or event['run']}  {what}: {figures}")
    if kind == "mode":
        to = click.style(event["to"], fg=MODE_COLOURS[event["to"]], bold=True)
        what = f"{event['from'] or 'new'} → {to} ({printable(event['reason'])})"
    elif kind == "activity":
        to = click.style(printable(event["to"]), fg=ACTIVITY_COLOURS.get(event["to"]), bold=True)
        until = (
            f" until {_clock(event['resets_at'], '%b %d %H:%M')}" if event.get("resets_at") else ""
        )
        what = f"{printable(event['from'] or 'new')} → {to}{until}"
    elif kind == "compacted":
        what = f"compacted from {tokens(event['before'])}"
    else:
        what = f"ended ({printable(event['reason'])})" if kind == "ended" else event["mode"]
    name = short_id(event["session"])
    return f"{name}  {bar(event['pct'])} {level(event):>5}  {what}"


def _budget_news(event: Record) -> str:
    """Describe a change of a standing budget, or of a run's own limits."""
    if "run" in event:
        name = event["name"] or event["run"]
    else:
        name = f"budget {event['name']}"
        name += f" of {short_id(event['session'])}" if event["session"] else ""
    figures = next((gauge.words for gauge in gauges(event)), "")
    return printable(f"{name}  {figures}  ") + _change(event)


def _change(event: Record) -> str:
    to = click.style(printable(event["to"]), fg=BUDGET_COLOURS.get(event["to"]), bold=True)
    return f"{printable(event['from'])} → {to}"
