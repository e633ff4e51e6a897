"""hydrad extend"""

from typing import Unpack

import click

from hydrad.budget.words import spent
from hydrad.cli.options import limit_options
from hydrad.cli.render.budgets import summary
from hydrad.cli.render.events import tell
from hydrad.cli.target import full_id, start_daemon_if_gone, steering
from hydrad.client import Client
from hydrad.client.amounts import LimitAmounts
from hydrad.config.limits import as_option
from hydrad.protocol.display import Record


@click.command(context_settings={"token_normalize_func": as_option})
@click.argument("run", required=False)
@click.option("--budget", metavar="NAME", help="Add to this standing budget, for this period.")
@click.option("--session", metavar="ID", help="With a budget per session: for this session.")
@limit_options
def extend(
    run: str | None, budget: str | None, session: str | None, **more: Unpack[LimitAmounts]
) -> None:
    """Add to the limits of a live run, or of a standing budget.

    RUN is a name or an id. A run that is spent stays spent, but a standing budget is free again at
    once.

    \b
    Examples:
      hydrad extend port-tests --max-cost 5 --timeout 1h
      hydrad extend --budget daily --max-cost 10
      hydrad extend --budget runaway --max-cost 5 --session 0b6fa83a
    """
    if (run is None) == (budget is None):
        raise click.UsageError("name either a run, or a standing budget with --budget")
    if session is not None and budget is None:
        raise click.UsageError("--session goes with --budget")
    if all(amount is None for amount in more.values()):
        raise click.UsageError("name a limit to add to, such as --max-cost 5")
    client = Client()
    if budget is not None:
        start_daemon_if_gone(client)
        tell(extended(client.budget_extend(budget, session=full_id(client, session), **more)))
    elif run is not None:
        with steering(run):
            tell(f"{run} is now at {spent(client.run_extend(run, **more))}")


def extended(budget: Record) -> str:
    """Return what a person is told of a budget that they have added to."""
    outcome = "extended, but still spent" if budget["state"] == "spent" else "extended"
    return f"{summary(budget)}; {outcome}"
