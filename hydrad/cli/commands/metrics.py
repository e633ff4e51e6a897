"""hydrad metrics"""

import re

import click

from hydrad.errors import MissingExtra

LOOPBACK = "127.0.0.1"


def _address(ctx: click.Context, param: click.Parameter, text: str) -> tuple[str, int]:
    found = re.fullmatch(r"(?:(\[[^]]+\]|[^:]*):)?([0-9]{1,5})", text.strip())
    if not (found and text.isprintable()) or int(found[2]) > 65535:
        raise click.BadParameter(f"{text!r} is no address; write it like {LOOPBACK}:9477")
    return found[1] or LOOPBACK, int(found[2])


@click.command()
@click.option(
    "--listen",
    default=f"{LOOPBACK}:9477",
    show_default=True,
    metavar="HOST:PORT",
    callback=_address,
    help="Where to serve /metrics.",
)
@click.option(
    "--max-sessions",
    type=click.IntRange(0),
    default=200,
    show_default=True,
    metavar="N",
    help="Only this many sessions, runs and projects get series of their own.",
)
def metrics(listen: tuple[str, int], max_sessions: int) -> None:
    """Serve sessions, budgets and health to Prometheus.

    \b
    Example:
      hydrad metrics --listen 127.0.0.1:9477
    """
    try:
        from hydrad.ops.metrics import Exporter
    except ModuleNotFoundError:
        raise MissingExtra("metrics") from None
    exporter, (host, port) = Exporter(max_sessions), listen
    port = exporter.listen(host.strip("[]"), port)
    click.echo(f"hydrad: serving http://{host}:{port}/metrics", err=True)
    exporter.count_events()
