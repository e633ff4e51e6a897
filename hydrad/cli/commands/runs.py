"""hydrad runs"""

import shutil
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress

import click

from hydrad.cli.options import json_option
from hydrad.cli.render.runs import details, table
from hydrad.cli.target import source_option
from hydrad.client import Client, wire
from hydrad.config import paths
from hydrad.config.units import parse_seconds
from hydrad.config.zones import display_zone
from hydrad.errors import BadQuery, HydradError
from hydrad.protocol import encode
from hydrad.protocol.display import Record
from hydrad.runs.tasks import tasks_of
from hydrad.store import history
from hydrad.system.times import to_text

DAEMON_TIMEOUT = 2.0  # the history alone is nearly as good


def _since(ctx: click.Context, param: click.Parameter, typed: str | None) -> str:
    """Return the time that `--since` names, in the form that the history has its own."""
    if typed is None:
        return ""
    with suppress(ValueError):
        return to_text(max(time.time() - parse_seconds(typed), 0))
    from hydrad.history.reports.query import time_named  # slow to import

    try:
        return to_text(max(time_named("since", typed, display_zone(), time.time()).start, 0))
    except BadQuery as error:
        raise click.UsageError(str(error)) from None


@click.command()
@click.argument("run", required=False)
@click.option(
    "--since",
    metavar="WHEN",
    callback=_since,
    help="Only runs that were live since then: 12h, today, 2027-01-04.",
)
@json_option
@source_option
def runs(client: Client, run: str | None, since: str, as_json: bool) -> None:
    """Show live and ended runs: how each turned out, and what it cost.

    With a name or an id, show that run in full, and how to carry it on. It needs no daemon.

    \b
    Examples:
      hydrad runs --since 12h
      hydrad runs port-tests
    """
    found = _of_fleet(client, since) if client.nats else _of_this_machine(since, run)
    namesakes = found = _in_order(found)
    if run is not None:
        found = [_one(namesakes, run)]
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
    if as_json:
        sys.stdout.buffer.writelines(map(encode, found))
    elif run is not None:
        click.echo(details(found[0], _around(client, found[0], namesakes), width))
    else:
        click.echo(table(found, width) if found else "No runs.")


def _in_order(found: Iterable[Record]) -> list[Record]:
    return sorted(found, key=lambda record: record["started_at"] or record.get("time", ""))


def _around(client: Client, run: Record, known: Sequence[Record]) -> list[Record]:
    """Return the runs since a run's first attempt, among which are all that are inside it."""
    if client.nats:
        return list(known)
    if run.get("resumes"):
        known = _of_this_machine("", run["name"])
    first = next((x.attempts[0] for x in tasks_of(known) if run in x.attempts), run)
    return _in_order(_of_this_machine(first["started_at"] or "", None))


def _of_this_machine(after: str, run: str | None) -> list[Record]:
    live: list[Record] | None = None
    with suppress(HydradError):  # first, so that a run which ends meanwhile is not missed
        live = Client(timeout=DAEMON_TIMEOUT).request("run.list")["runs"]
    try:
        return _merged(live, history.runs_in(paths.state_dir(), after, run))
    except OSError as error:
        raise HydradError(f"{error.filename} cannot be read: {error.strerror}") from None


def _of_fleet(client: Client, after: str) -> list[Record]:
    from hydrad.fleet import blocking

    view = wire.fleet_view(client.nats or "", None)
    return _merged(client.status()["runs"], blocking.ended_runs(view, after))


def _merged(live: Iterable[Record] | None, stored: Iterable[Record]) -> list[Record]:
    """Return one record for each run. `live` is None if no daemon answers."""
    by_id = {(record.get("host"), record["run"]): record for record in live or ()}
    for record in stored:
        if record.get("type") == "run_ended":
            by_id[record.get("host"), record["run"]] = record
        else:
            by_id.setdefault((None, record["run"]), {**record, "lost": live is None})
    return list(by_id.values())


def _one(found: list[Record], given: str) -> Record:
    """Return the run with this id or name. A name that is used again means the latest."""
    matches = [record for record in found if given in (record["run"], record["name"])]
    live = [x for x in matches if x.get("type") != "run_ended" and not x.get("lost")]
    if len(live) > 1:
        ids = " and ".join(record["run"] for record in live)
        raise HydradError(f"{ids} are live and called {given}; give an id")
    if not matches:
        raise HydradError(f"no run is called {given}; `hydrad runs` lists them")
    return (live or matches)[-1]
