"""hydrad record"""

import click

from hydrad.cli.options import TOKENS, json_option
from hydrad.client import Client
from hydrad.config import units
from hydrad.protocol import encode
from hydrad.protocol.records import CallSpend

_KINDS = tuple(CallSpend.__annotations__)


def _spend(
    ctx: click.Context, param: click.Parameter, given: tuple[str, ...]
) -> dict[str, float] | None:
    amounts = {}
    for kind, _, amount in (pair.partition("=") for pair in given):
        if (name := kind.strip().replace("-", "_")) not in _KINDS:
            raise click.BadParameter(
                f"{kind!r} is none of {', '.join(_KINDS)}; write it like output=2k"
            )
        try:
            amounts[name] = (units.parse_dollars if name == "usd" else units.parse_tokens)(amount)
        except ValueError as error:
            raise click.BadParameter(f"{name}: {error}") from None
    return amounts or None


@click.command()
@click.argument("session")
@click.argument("model")
@click.argument("used", type=TOKENS)
@click.option("--window", type=TOKENS, help="Its window, if hydrad does not know MODEL.")
@click.option("--run", metavar="ID", help="The run that it is in, if not the caller's own.")
@click.option(
    "--spend",
    multiple=True,
    metavar="KIND=N",
    callback=_spend,
    help=f"What the call used; may be repeated. KIND is one of {', '.join(_KINDS)}.",
)
@json_option
def record(
    session: str,
    model: str,
    used: int,
    window: int | None,
    run: str | None,
    spend: CallSpend | None,
    as_json: bool,
) -> None:
    """Report the context of any other agent's latest model call.

    \b
    Examples:
      hydrad record my-loop llama3.3 24k --window 32k
      hydrad record my-loop gpt-5 24k --spend input=24k --spend output=900
    """
    reply = Client().record(session, model, used, window=window, run=run, spend=spend)
    if as_json:
        click.echo(encode(reply), nl=False)
