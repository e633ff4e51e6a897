"""A notice on stderr. It stands apart so that a quick command need not load the other displays."""

import click

from hydrad.protocol.display import printable


def tell(news: str) -> None:
    click.echo(f"hydrad: {printable(news)}", err=True)
