"""Option types that several commands share."""

from collections.abc import Callable
from typing import Any, get_args

import click

from hydrad.config import units
from hydrad.protocol.records import ActivityName, ModeName

MODES = click.Choice(get_args(ModeName), case_sensitive=False)


class _Quantity(click.ParamType[float]):
    def __init__(self, name: str, parse: Callable[[object], float], least: int = 0) -> None:
        self.name, self._parse, self._least = name, parse, least

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        try:
            amount = self._parse(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)
        if amount < self._least:
            self.fail(f"must be at least {self._least}", param, ctx)
        return amount


TOKENS = _Quantity("tokens", units.parse_tokens, least=1)
COUNT = _Quantity("n", units.parse_count)
DOLLARS = _Quantity("dollars", units.parse_dollars)
SIZE = _Quantity("size", units.parse_bytes)
DURATION = _Quantity("duration", units.parse_seconds)


class _Activities(click.ParamType[frozenset[str]]):
    name = "activities"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> frozenset[str]:
        one = click.Choice(get_args(ActivityName), case_sensitive=False)
        return frozenset(one.convert(name.strip(), param, ctx) for name in value.split(","))


def activity_option(help: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return click.option(
        "--activity",
        "activities",
        type=_Activities(),
        multiple=True,
        callback=lambda ctx, param, given: frozenset().union(*given),
        metavar="A,B",
        help=f"{help} Of {', '.join(get_args(ActivityName))}.",
    )


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
session_option = click.option(
    "--session", metavar="ID", help="Only this session and its subagents."
)


def cwd_option(help: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    # Agents record the real path of their folder.
    folder = click.Path(file_okay=False, resolve_path=True)
    return click.option("--cwd", type=folder, metavar="DIR", help=help)


def limit_options(command: Callable[..., None]) -> Callable[..., None]:
    from hydrad.budget.limits import LIMITS

    kinds = {"count": COUNT, "size": SIZE, "duration": DURATION, "dollars": DOLLARS}
    for limit in reversed(LIMITS):
        parsing: dict[str, Any] = {"type": kinds.get(limit.kind)}
        if limit.kind == "percent":
            parsing = {"multiple": True, "callback": _quota_limit, "metavar": "[WINDOW=]80%"}
        command = click.option(limit.flag, limit.field, help=limit.help, **parsing)(command)
    return command


def _quota_limit(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> str | None:
    from hydrad.budget.quota import QuotaLimit

    try:
        limits = [QuotaLimit.parse(typed) for typed in given]
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    if len({limit.window for limit in limits}) > 1:  # only the last would be held
        raise click.BadParameter("name one window, or none to limit them all")
    return str(limits[-1]) if limits else None
