"""hydrad jump"""

import os

import click

from hydrad.cli.render.notices import tell
from hydrad.cli.target import full_id
from hydrad.client import Client
from hydrad.errors import HydradError
from hydrad.protocol.display import Record


@click.command()
@click.argument("session", required=False)
def jump(session: str | None) -> None:
    """Go to the tmux pane of the agent that needs you.

    With SESSION, go to that one's. Outside tmux, this attaches if no terminal is attached yet.

    \b
    Examples:
      hydrad jump
      hydrad jump 0b6fa83a
    """
    from hydrad.ops.jump import neediest, select_pane

    client = Client()
    record = _named(client, session) if session else neediest(client.status()["sessions"])
    arrival = select_pane(record)
    if arrival.attach and os.isatty(0) and os.isatty(1) and not os.environ.get("TMUX"):
        os.execvp(arrival.attach[0], arrival.attach)
    tell(arrival.words)


def _named(client: Client, given: str) -> Record:
    status = client.status(name := full_id(client, given))
    for record in status["sessions"]:
        if record["session"] == name:
            return record
    state = "has ended" if status.get("ended") else "is not known"
    raise HydradError(f"the session {given} {state}; `hydrad status` lists the live ones")
