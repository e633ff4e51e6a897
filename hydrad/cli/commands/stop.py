"""hydrad stop"""

import time
from contextlib import suppress

import click

from hydrad.cli.render.events import tell
from hydrad.cli.target import full_id, steering
from hydrad.client import Client, DaemonUnavailable
from hydrad.config import paths
from hydrad.errors import HydradError
from hydrad.protocol.display import short_id
from hydrad.store import history

TIMEOUT = 30.0  # a run gives its tools 10 s, and its processes a few more


@click.command()
@click.argument("run", required=False)
@click.option("--session", metavar="ID", help="End this session's turn instead.")
def stop(run: str | None, session: str | None) -> None:
    """End a live run, or the turn of a session.

    RUN is a name or an id. It ends as at a limit, and its `hydrad run` exits 121. This returns once
    it has ended.

    A session's turn ends at its next hook. Its client stays open, and it can go on later.

    \b
    Examples:
      hydrad stop port-tests
      hydrad stop --session 0b6fa83a
    """
    client = Client()
    if run is not None and session is None:
        _stop_run(client, run)
    elif run is None and session:
        tell(stop_turn(client, full_id(client, session) or session))
    else:
        raise click.UsageError("name either a run, or a session with --session")


def stop_turn(client: Client, session: str) -> str:
    """Have a session's turn end, and return what a person is told of that."""
    if client.session_stop(session):
        return f"{short_id(session)} stops at its next hook. A new prompt lets it go on"
    return f"{short_id(session)} is in no turn, so there is nothing to stop"


def _stop_run(client: Client, run: str) -> None:
    with steering(run):
        reply = client.run_stop(run)
    if reply["program"] is None:
        tell(f"{run} is stopped. Its tools are denied; its orchestrator must end its processes")
        return
    until = time.monotonic() + TIMEOUT
    while not _has_ended(reply["run"]):
        if time.monotonic() > until:
            raise HydradError(f"{run} is told to stop, but has not ended; is its job suspended?")
        time.sleep(0.05)
    tell(f"{run} is stopped")


def _has_ended(run: str) -> bool:
    """Ask the daemon, or else the store.

    One that was started on demand leaves with its last run.
    """
    with suppress(DaemonUnavailable):
        return all(live["run"] != run for live in Client().request("run.list")["runs"])
    with suppress(OSError):
        return all(
            x.get("type") == "run_ended" for x in history.runs_in(paths.state_dir(), run=run)
        )
    return True
