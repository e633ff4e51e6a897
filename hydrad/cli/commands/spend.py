"""hydrad spend"""

import sys
import time
from collections.abc import Callable
from typing import Unpack

import click

from hydrad.cli import quick_imports
from hydrad.cli.options import json_option
from hydrad.cli.render import spend as render
from hydrad.cli.render.progress import progress_line
from hydrad.client import Client, DaemonUnavailable, RequestError
from hydrad.client.spend import SpendReport, with_full_path
from hydrad.errors import BadQuery, HydradError
from hydrad.protocol import encode
from hydrad.protocol.spend import KEYS, SpendOptions


@click.command()
@click.option(
    "--by",
    multiple=True,
    metavar="KEYS",
    callback=lambda _context, _option, given: ",".join(given) if given else None,
    help=f"A row for each {', '.join(KEYS[:-1])} or, with --nats, host.  [default: day]",
)
@click.option("--since", metavar="WHEN", help="From this time on.  [default: the last 30 days]")
@click.option("--until", metavar="WHEN", help="Up to this time. A day is included.")
@click.option("--project", metavar="DIR", help="Only the project that holds this folder.")
@click.option("--agent", metavar="NAME", help="Only this agent.")
@click.option("--model", metavar="NAME", help="Only this model.")
@click.option("--session", metavar="ID", help="Only this session and its subagents.")
@click.option("--run", metavar="RUN", help="Only this run, and the runs inside it.")
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, with a header.")
@click.option("--nats", metavar="URL", help="Add up the whole fleet, from this NATS server.")
def spend(as_json: bool, as_csv: bool, nats: str | None, **options: Unpack[SpendOptions]) -> None:
    """Show what your agents have cost, at list prices. It needs no daemon.

    WHEN is a date such as 2027-01-04, a duration such as 12h or 1w, today, yesterday or all.

    \b
    Examples:
      hydrad spend
      hydrad spend --since 2027-01-01 --by project,model --csv
    """
    if as_json and as_csv:
        raise click.UsageError("give --json or --csv, not both")
    try:
        with progress_line("Reading transcripts") as progress:
            report = _of_fleet(nats, options) if nats is not None else _local(options, progress)
    except BadQuery as error:
        raise click.UsageError(str(error)) from None
    except RequestError as error:
        if error.code == "bad_request":
            raise click.UsageError(str(error)) from None
        if error.code == "unknown_op":
            raise HydradError("the daemon is of an earlier release; restart it") from None
        raise
    if as_json:
        sys.stdout.buffer.writelines(map(encode, report))
    elif as_csv:
        render.write_csv(report, sys.stdout)
    else:
        click.echo(render.table(report) if report else render.nothing(report, options, nats))
    if report.uncounted:
        sys.stdout.flush()
        named = render.uncounted(report.uncounted, in_full=as_json or as_csv)
        click.echo(f"hydrad: {named}", err=True)


def _of_fleet(url: str, options: SpendOptions) -> SpendReport:
    return Client(nats=url).spend(**options)


def _local(options: SpendOptions, progress: Callable[[int, int], None]) -> SpendReport:
    """Ask the daemon. With none, read the files here, unless the store needs a daemon's care."""
    try:
        return Client().spend(progress=progress, **options)
    except DaemonUnavailable as error:
        if error.is_hung:
            raise
    with quick_imports():
        from hydrad.config import paths
        from hydrad.config.zones import configured_zone
        from hydrad.history.filling.alone import NeedsDaemon, fill
        from hydrad.history.reports import stored
        from hydrad.history.reports.query import read_query

    query = read_query(with_full_path(options), configured_zone(), time.time(), in_fleet=False)
    try:
        uncounted = fill(paths.state_dir(), progress)
        with stored.reading(paths.state_dir()) as db:
            reply = stored.report(db, query, time.time())
    except (NeedsDaemon, stored.DamagedHistory):
        from hydrad import hook
        from hydrad.client.runs import with_a_daemon

        return with_a_daemon(
            lambda: Client().spend(progress=progress, **options), hook.socket_paths()
        )
    reply["uncounted"] = [{"path": path, "reason": reason} for path, reason in uncounted]
    return SpendReport(reply)
