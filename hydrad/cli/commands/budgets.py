"""hydrad budgets"""

import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import cast

import click

from hydrad import hook
from hydrad.budget.standing import STOP_AT, how_to_go_on, record_of
from hydrad.cli.options import json_option
from hydrad.cli.render import budgets as render
from hydrad.cli.target import full_id, source_option, up_to_date_daemon
from hydrad.client import Client, DaemonUnavailable
from hydrad.config import paths
from hydrad.errors import ConfigError, HydradError
from hydrad.protocol import encode
from hydrad.protocol.display import Record, printable
from hydrad.protocol.records import BudgetRecord

MOST_HINTS = 5
MOST_SESSIONS = 10  # for each budget, of those that are `ok`

_HOW_TO_SET = """\
No budget is set. To hold every session of every agent to a limit, add this to
{file}:

  budgets:
    - {{name: daily, per: day, max_cost: 50}}
    - {{name: runaway, per: session, max_cost: 10}}

It applies at once. `hydrad spend` shows what your days have cost so far."""


@click.command()
@json_option
@click.option("--session", metavar="ID", help="Only the budgets that cover this session.")
@source_option
def budgets(client: Client, as_json: bool, session: str | None) -> None:
    """Show how much of each standing budget is used.

    They are set under `budgets` in config.yaml. If no daemon runs, one is started.

    \b
    Example:
      hydrad budgets
    """
    if hook.has_budgets() and not client.nats:
        up_to_date_daemon(client)
    try:
        status: Record = client.status(full_id(client, session))
    except DaemonUnavailable as error:
        if error.is_hung or hook.has_budgets():
            raise
        status = {"budgets": [], "sessions": [], "health": {"problems": []}}
    if "budgets" not in status:
        raise HydradError("the daemon is of an earlier release; restart it")
    if not (status["budgets"] or client.nats or (paths.state_dir() / hook.BUDGETS_FILE).exists()):
        from hydrad.agents import configuration  # slow to import

        configuration.read_settings()  # a mistake may be why none is in force
    found = render.with_folders(status["budgets"], status["sessions"])
    if as_json:
        sys.stdout.buffer.writelines(map(encode, status["budgets"]))
    elif found := [*found, *(() if client.nats or session else _without_a_session(found))]:
        shown = render.fullest_of_each(found, MOST_SESSIONS)
        render.print_table(sorted(shown, key=lambda budget: budget["per"] == "session"))
        if left_out := len(found) - len(shown):
            click.echo(f"and {left_out:,} more with less used, which --json lists")
        for hint in _hints(found):
            click.echo(printable(hint))
    elif session:
        click.echo(f"No budget covers a live session called {printable(session)}.")
    elif client.nats:
        click.echo("No host shows a budget.")
    else:
        click.echo(_HOW_TO_SET.format(file=printable(str(paths.settings_file()))))
    sys.stdout.flush()
    for problem in status["health"]["problems"]:
        click.secho(f"problem: {printable(problem)}", fg="yellow", err=True)


def _without_a_session(shown: Sequence[Record]) -> Iterator[Record]:
    """Yield the budgets in force that cover no live session, and so are not in the status."""
    if not (copy := paths.state_dir() / hook.BUDGETS_FILE).exists():
        return
    from hydrad.agents import configuration  # slow to import
    from hydrad.budget.limits import LIMITS

    names, nothing = {x["name"] for x in shown}, {limit.counter: 0 for limit in LIMITS}
    with suppress(ConfigError):
        for budget in configuration.read_settings(copy).budgets:
            if budget.per == "session" and budget.name not in names:
                yield record_of(budget, nothing, {})


def _hints(shown: Sequence[Record]) -> Iterator[str]:
    """Yield how to go on under each budget that holds an agent on this machine."""
    spent = [x for x in shown if (x["state"], x["action"]) == ("spent", "stop") and "host" not in x]
    for budget in spent[:MOST_HINTS]:
        yield ""
        where = f" in {render.scope(budget)}" if budget["exceeded"] == STOP_AT else ""
        yield f"{budget['name']} is spent{where}. {how_to_go_on(cast(BudgetRecord, budget))}"
    if any(budget["counters"].get("unpriced") for budget in shown):
        yield ""
        yield "Some tokens have no known price, and are charged at a similar model's rate."
