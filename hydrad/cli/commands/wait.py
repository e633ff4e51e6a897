"""hydrad wait"""

import signal
import sys
import time
from collections.abc import Iterator
from typing import NoReturn

import click

from hydrad.budget.gauges import STATES
from hydrad.budget.quota import quota_state
from hydrad.cli.options import DURATION, MODES, activity_option, json_option
from hydrad.cli.render.budgets import summary
from hydrad.cli.render.events import tell, tell_of_hosts
from hydrad.cli.target import id_to_follow, source_option
from hydrad.client import Client
from hydrad.client.wire import FIRST_STATUS, LONGEST_WAIT
from hydrad.protocol import display, encode
from hydrad.protocol.display import Record
from hydrad.protocol.events import HOST_TYPES

ENDED, TIMED_OUT = 3, 124

_STATE = click.Choice(STATES[1:], case_sensitive=False)


@click.command()
@click.option("--mode", type=MODES, help="This mode or a more urgent one.")
@activity_option("Any of these activities; with --mode, whichever comes first.")
@click.option("--budget", type=_STATE, help="A standing budget in this state, or a worse one.")
@click.option("--quota", type=_STATE, help="A usage limit in this state, or a worse one.")
@click.option("--session", metavar="ID", help="Only this session, not its subagents.")
@click.option("--timeout", type=DURATION, help="Give up after this long, with status 124.")
@json_option
@source_option
def wait(
    client: Client,
    mode: str | None,
    activities: frozenset[str],
    budget: str | None,
    quota: str | None,
    session: str | None,
    timeout: float | None,
    as_json: bool,
) -> None:
    """Exit 0 once a session is at a mode or in an activity, and print that session.

    With --budget or --quota it waits for that instead, and prints it.

    Exits 3 if the session that --session names has ended first.

    \b
    Examples:
      hydrad wait --mode critical --timeout 2h && notify-send "Nearly full"
      hydrad wait --activity ready,waiting --session 0b6fa83a
      hydrad wait --budget warning --quota warning
    """
    if not (mode or activities or budget or quota):
        raise click.UsageError("say what to wait for: --mode, --activity, --budget or --quota")
    if (budget or quota) and (mode or activities or session):
        raise click.UsageError(
            "--budget and --quota do not go with --mode, --activity or --session"
        )
    if timeout is not None and timeout < LONGEST_WAIT:  # it covers a daemon that hangs, too
        signal.signal(signal.SIGALRM, lambda number, frame: sys.exit(TIMED_OUT))
        signal.setitimer(signal.ITIMER_REAL, max(timeout, FIRST_STATUS))
    try:
        if budget or quota:
            found = _limit_at(client, budget, quota, timeout)
        else:
            found = _session_at(client, mode, activities, id_to_follow(client, session), timeout)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    if found is None:
        sys.exit(TIMED_OUT)
    record, words = found
    click.echo(encode(record).rstrip() if as_json else display.printable(words))


def _session_at(
    client: Client,
    mode: str | None,
    activities: frozenset[str],
    session: str | None,
    timeout: float | None,
) -> tuple[Record, str] | None:
    """Return the first session that is at the mode or in an activity, and words for that."""
    enough = MODES.choices[MODES.choices.index(mode) :] if mode else ()
    for record in _records(client, session, timeout):
        is_reached = record.get("mode") in enough
        if is_reached or record.get("activity") in activities:
            return record, _describe(record, record["mode" if is_reached else "activity"])
    return None


def _describe(session: Record, state: str) -> str:
    """Describe a session. Its full id comes first, for a script to cut out."""
    name = session.get("run_name") or display.project(session)
    notes = ", ".join(filter(None, (name, display.mode(state) if state == "compact" else "")))
    words = f"{session['session']}{_where(session)} is {state} at {display.level(session)}"
    return f"{words} ({notes})" if notes else words


def _limit_at(
    client: Client, budget: str | None, quota: str | None, timeout: float | None
) -> tuple[Record, str] | None:
    """Return the first budget or quota that has reached its state, and words for that."""
    types = ["budget", "quota", *(HOST_TYPES if client.nats else ())]
    message: Record
    for message in client.subscribe(types=types, timeout=timeout):
        tell_of_hosts(message)
        if message["type"] == "host_back":  # its events are late, so they may no longer be true
            message = client.status()
        for record in _present(message, "budget", "budgets"):
            if budget and "run" not in record and record["state"] in _from(budget):
                return record, f"{summary(record)}{_where(record)}"
        for record in _present(message, "quota", "quota"):
            if quota and record.get("to", quota_state(record["used_pct"])) in _from(quota):
                return record, f"{display.quota(record, (), time.time())}{_where(record)}"
    return None


def _present(message: Record, kind: str, field: str) -> list[Record]:
    """Return an event of this kind, or the records in this field of a status, unless stale."""
    records = message.get(field, ()) if message["type"] == "status" else ()
    records = [message] if message["type"] == kind else records
    return [record for record in records if not (record.get("lost") or record.get("late"))]


def _from(state: str) -> tuple[str, ...]:
    return STATES[STATES.index(state) :]


def _where(record: Record) -> str:
    return f" on {record['host']}" if "host" in record else ""


def _records(client: Client, session: str | None, timeout: float | None) -> Iterator[Record]:
    """Each present state of that session, or of any."""
    # A host that returns tells its past in late events, and its present in observations.
    types = ["mode", "activity", "ended", *(["observation", *HOST_TYPES] if client.nats else [])]
    was_listed = False
    for message in client.subscribe(session=session, types=types, timeout=timeout):
        tell_of_hosts(message)
        records: list[Record] = [message]
        if message["type"] == "status":
            records = [r for r in message["sessions"] if session in (None, r["session"])]
            if message.get("gap"):
                tell("some events were missed")
            if session and not records and (message.get("ended") or was_listed):
                _give_up(session)
        for record in records:
            if session not in (None, record.get("session")) or "session" not in record:
                continue
            if record.get("type") == "ended":
                if session and not record.get("late"):
                    _give_up(session)
                continue
            was_listed = True
            if not (record.get("lost") or record.get("late")):
                yield record


def _give_up(session: str) -> NoReturn:
    tell(f"{session} has ended")
    sys.exit(ENDED)
