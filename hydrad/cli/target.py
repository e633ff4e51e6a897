"""Where a command looks: at this machine's daemon, or at the whole fleet."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import click

from hydrad import hook
from hydrad.cli.render.notices import tell
from hydrad.cli.render.progress import progress_line
from hydrad.client import Client, DaemonUnavailable, RequestError
from hydrad.errors import HydradError
from hydrad.protocol.display import short_id

_Command = TypeVar("_Command", bound=Callable[..., Any])


def source_option(command: _Command) -> _Command:
    """Add `--nats URL`, and pass the command the `client` that it selects."""
    # No envvar: a NATS_URL that is meant for another program must not switch the view.
    return click.option(
        "--nats",
        "client",
        metavar="URL",
        callback=lambda _context, _option, url: Client() if url is None else Client(nats=url),
        help="Show the whole fleet, from this NATS server.",
    )(command)


def full_id(client: Client, given: str | None) -> str | None:
    """The live session that is shown as `given`. Any other id is taken as it is, at no cost."""
    return _live_id(client, given) or given


def id_to_follow(client: Client, given: str | None) -> str | None:
    """Like `full_id`, but warn of an unknown short id, which a command could wait for forever."""
    found = _live_id(client, given)
    if given and not found:
        tell(f"{given} is short for no live session, so it is taken as a full id")
    return found or given


def _live_id(client: Client, given: str | None) -> str | None:
    """Expand a short id, or return None if no live session has it. Other ids pass unchanged."""
    if not (given and short_id(given) == given and re.search("(^|/)[0-9a-f]{8}(/|$)", given)):
        return given
    sessions = client.status()["sessions"]
    live = {name for record in sessions for name in (record["session"], record["parent"]) if name}
    if given in live:
        return given
    # Below its parent, a subagent is shown by its own part alone.
    found = [name for name in live if given in (short_id(name), short_id(name).partition("/")[2])]
    if len(found) > 1:
        raise HydradError(f"{given} is short for {' and '.join(sorted(found))}; give the full id")
    return found[0] if found else None


def up_to_date_daemon(client: Client) -> None:
    """Wait until a daemon has the latest settings, and all the spend that is on the disk."""
    if not start_daemon_if_gone(client):
        _wait_for_history(client)


def start_daemon_if_gone(client: Client) -> bool:
    """Start a daemon if none listens, even if the settings have a mistake. True if it did."""
    try:
        client.request("run.list")
        return False
    except DaemonUnavailable as error:
        if error.is_hung:
            raise
    from hydrad.client.runs import with_a_daemon  # slow to import

    with_a_daemon(lambda: client.request("run.list"), hook.socket_paths(), resuming=True)
    _wait_for_history(client)
    return True


def _wait_for_history(client: Client) -> None:
    """Ask for a report, as that is answered only once every transcript has been read."""
    with suppress(RequestError), progress_line("Reading transcripts") as progress:
        try:
            client.spend(since="today", progress=progress)
        except RequestError:  # a refused config.yaml bars a report, but not this
            client.request("spend.stamps")


@contextmanager
def steering(run: str) -> Iterator[None]:
    """With no daemon, the likely cause is that the last run has ended and taken its own along."""
    try:
        yield
    except DaemonUnavailable as error:
        why = str(error).partition(". Start one")[0]
        raise HydradError(f"found no live run called {run}: {why}. See `hydrad runs`") from None
