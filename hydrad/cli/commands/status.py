"""hydrad status"""

import sys
import time

import click

from hydrad.cli.options import json_option, session_option
from hydrad.cli.render.run_words import run_name, state_line
from hydrad.cli.target import full_id, source_option
from hydrad.client import Client
from hydrad.errors import HydradError
from hydrad.protocol import display, encode


@click.command()
@json_option
@session_option
@source_option
def status(client: Client, as_json: bool, session: str | None) -> None:
    """Show every live session, the most urgent first.

    \b
    Example:
      hydrad status --json | jq '.sessions[] | {session, pct, mode}'
    """
    reply = client.status(full_id(client, session))
    if as_json:  # a program reads `sessions` and `ended`
        sys.stdout.buffer.write(encode(reply))
        return
    if session and not reply["sessions"]:
        state = "has ended" if reply.get("ended") else "is not known"
        raise HydradError(f"the session {session} {state}; `hydrad status` lists the live ones")
    if reply["sessions"]:
        from hydrad.cli.render.tables import print_sessions

        print_sessions(reply["sessions"])
    else:
        click.echo("No live sessions. `hydrad runs` shows how runs have ended.")
    if reply["runs"]:
        click.echo()
    for run in reply["runs"]:
        name = run_name(run) + (f" on {run['host']}" if "host" in run else "")
        lost = "; host lost" if run.get("lost") else ""
        click.echo(display.printable(f"run {name}: {state_line(run, time.time())}{lost}"))
    if budgets := reply.get("budgets"):
        from hydrad.cli.render import budgets as render

        click.echo()
        render.print_table(render.with_folders(render.fullest_of_each(budgets), reply["sessions"]))
    if quotas := reply.get("quota", []):  # an earlier release's daemon has none
        click.echo()
    for quota in sorted(quotas, key=lambda quota: -quota["used_pct"]):
        where = f" on {display.printable(quota['host'])}" if "host" in quota else ""
        click.echo(f"quota{where}: {display.quota(quota, quotas, time.time())}")
    if hosts := reply.get("hosts"):
        click.echo(f"{len(hosts)} host(s), {sum(host['lost'] for host in hosts)} lost.")
    for problem in reply["health"]["problems"]:
        click.secho(f"problem: {display.printable(problem)}", fg="yellow", err=True)
