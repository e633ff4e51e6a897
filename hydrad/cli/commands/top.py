"""hydrad top"""

import os
import sys

import click

from hydrad.cli import quick_imports
from hydrad.cli.target import source_option
from hydrad.client import Client
from hydrad.errors import HydradError


@click.command()
@source_option
def top(client: Client) -> None:
    """Show every agent live, and first those that need you.

    Arrows move, Enter shows a session's details, B the budgets, d the last 30 days' spend, and /
    filters. s stops a session's run, or else its turn. e extends the limit that it is nearest to.
    q quits. A `~` marks an estimate, and a `?` an assumed window.

    \b
    Example:
      hydrad top
    """
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise HydradError("top needs a terminal; for a pipe, use `hydrad status` or `hydrad watch`")
    if os.environ.get("TERM") == "dumb":
        raise HydradError("top needs a terminal that can move its cursor; use `hydrad status`")
    with quick_imports():
        from hydrad.cli.top.app import show

    show(client)
