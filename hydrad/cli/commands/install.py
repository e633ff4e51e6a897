"""hydrad install"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import click

from hydrad.cli import quick_imports
from hydrad.cli.render.events import tell
from hydrad.protocol.display import printable

if TYPE_CHECKING:
    from hydrad.ops.setup import Changes
    from hydrad.system.edits import Edit

dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Show what would change, and change nothing."
)


def agent_option(help: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(
        "--agent", "agents", multiple=True, metavar="NAME", callback=_with_hooks, help=help
    )


def _with_hooks(ctx: click.Context, param: click.Parameter, names: Sequence[str]) -> list[str]:
    from hydrad.agents import AGENTS

    choice = click.Choice([name for name, agent in AGENTS.items() if agent.installer])
    return [choice.convert(name, param, ctx) for name in dict.fromkeys(names)]


@click.command()
@dry_run_option
@agent_option("Hook into only this agent, even if it is not here yet. Repeatable.")
@click.option("--no-service", is_flag=True, help="Leave systemd alone.")
def install(dry_run: bool, agents: list[str], no_service: bool) -> None:
    """Start the service, and hook into your agents.

    Writes and starts the systemd user units, and adds hydrad's hooks to each agent that is on this
    machine. Every other setting stays, and a status line of yours keeps printing.

    \b
    Example:
      hydrad install --dry-run
    """
    with quick_imports():
        from hydrad.ops.setup import installing

    carry_out(installing(with_service=not no_service, names=agents), dry_run)


def carry_out(changes: "Changes", dry_run: bool) -> None:
    from hydrad.ops.service import systemctl
    from hydrad.system.edits import Edit

    for step in changes.steps:
        if isinstance(step, Edit):
            _show(step, dry_run)
            if not dry_run:
                step.apply()
        else:
            click.echo(f"run     systemctl --user {' '.join(step)}")
            if not dry_run:
                systemctl(*step)
    if not (changes.steps or changes.error):
        click.echo("Nothing to change.")
    for line in ["This was a dry run: nothing was changed."] if dry_run else changes.advice:
        click.echo(printable(line))
    for warning in changes.warnings:
        tell(warning)
    if changes.error:
        raise changes.error


def _show(edit: "Edit", in_full: bool) -> None:
    verb = "create" if edit.before is None else "remove" if edit.after is None else "change"
    click.echo(f"{verb}  {printable(str(edit.path))}" + (edit.why and f": {edit.why}"))
    for line in edit.shown if in_full else ():
        click.secho(f"  {printable(line)}", fg="green" if line[0] == "+" else "red")
