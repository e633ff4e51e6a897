"""hydrad stop"""

import time
from contextlib import suppress

import click

from hydrad.cli.render.events import tell
from hydrad.cli.target import steering
from hydrad.client import Client, DaemonUnavailable
from hydrad.config import paths
from hydrad.errors import HydradError
from hydrad.store import history

TIMEOUT = 30.0  # a run gives its tools 10 s, and its processes a few more


@click.command()
@click.argument("run")
def stop(run: str) -> None:
    """End a live run, as a limit would. Its `hydrad run` exits 121.

    RUN is a name or an id. It returns once the run has ended.

    \b
    Example:
      hydrad stop port-tests
    """
    client = Client()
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
