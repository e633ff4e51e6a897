"""hydrad uninstall"""

import click

from hydrad.cli import quick_imports
from hydrad.cli.commands.install import agent_option, carry_out, dry_run_option


@click.command()
@dry_run_option
@agent_option("Take out only this agent's hooks, and leave the service. Repeatable.")
def uninstall(dry_run: bool, agents: list[str]) -> None:
    """Undo `hydrad install`.

    Stops and removes the units, and takes hydrad out of the agents' settings. Edits that you
    have made since stay.

    \b
    Example:
      hydrad uninstall && pipx uninstall hydrad
    """
    with quick_imports():
        from hydrad.ops.setup import uninstalling

    carry_out(uninstalling(agents), dry_run)
