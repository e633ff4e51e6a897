"""hydrad forward"""

import signal
import socket

import click

from hydrad.cli.render.events import tell
from hydrad.client import AsyncClient

DAEMON_TIMEOUT = 5.0  # a daemon that takes longer over a status counts as hung


def _host_name(_context: click.Context, _option: click.Parameter, name: str) -> str:
    if not (name.strip() and name.isprintable() and len(name) <= 255):
        raise click.BadParameter("must be 1 to 255 printable characters")
    return name


@click.command()
@click.option(
    "--nats",
    "urls",
    metavar="URL",
    required=True,
    envvar="NATS_URL",
    show_envvar=True,
    help="The NATS server, or several with commas between them.",
)
@click.option(
    "--host",
    metavar="NAME",
    default=socket.gethostname,
    callback=_host_name,
    envvar="HYDRAD_HOST",
    show_envvar=True,
    help="This machine's name in the fleet; its host name by default.",
)
def forward(urls: str, host: str) -> None:
    """Send this machine's events and sessions to the fleet's NATS server.

    Credentials come from the URL, or from NATS_USER and NATS_PASSWORD, NATS_TOKEN, NATS_CREDS or
    NATS_NKEY. TLS uses NATS_CA, NATS_CERT and NATS_KEY.

    \b
    Example:
      hydrad forward --nats nats://hub:4222 &
      hydrad status --nats nats://hub:4222
    """
    import anyio

    from hydrad.fleet.forwarder import Forwarder

    async def until_stopped() -> None:
        import asyncio

        with anyio.CancelScope() as scope:
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, scope.cancel)
            await Forwarder(urls, host, AsyncClient(timeout=DAEMON_TIMEOUT), tell).run()

    anyio.run(until_stopped)
