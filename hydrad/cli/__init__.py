"""The `hydrad` command."""

import gc
import importlib
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from hydrad.errors import HydradError

GROUPS = {
    "Set up": ("install", "doctor", "serve", "uninstall"),
    "See who needs you": ("top", "status", "watch", "notify", "jump"),
    "Run an agent under a budget": ("run", "runs", "extend", "stop"),
    "See what it costs": ("spend", "budgets"),
    "Use it from a script": ("wait", "record", "replay"),
    "Connect other tools and machines": ("metrics", "forward", "feed"),
}
COMMANDS = tuple(name for names in GROUPS.values() for name in names)


@contextmanager
def quick_imports() -> Iterator[None]:
    """Imports make no garbage, and looking for it takes a tenth of a start."""
    gc.disable()
    yield
    gc.freeze()
    gc.enable()


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        with quick_imports():
            module = importlib.import_module(f"{__name__}.commands.{cmd_name}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        longest = max(map(len, COMMANDS))
        for title, names in GROUPS.items():
            rows = [
                (name.ljust(longest), command.get_short_help_str(formatter.width))
                for name in names
                if (command := self.get_command(ctx, name))
            ]
            with formatter.section(title):
                formatter.write_dl(rows)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in COMMANDS and not (args[0].startswith("-") or ctx.resilient_parsing):
            raise click.NoSuchCommand(args[0], possibilities=COMMANDS, ctx=ctx)
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
            sys.stdout.reconfigure(errors="replace")  # the locale may lack a character of a name
        try:
            return super().invoke(ctx)
        except HydradError as error:
            from hydrad.protocol.display import printable

            click.echo(f"hydrad: {printable(str(error))}", err=True)
            sys.exit(1)
        except KeyboardInterrupt:
            sys.exit(130)
        except BrokenPipeError:  # `| head` has seen enough
            os._exit(141)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="hydrad", message="hydrad %(version)s")
def main() -> None:
    """Follow your coding agents' context, cost and activity, and hold them to hard budgets.

    \b
    Example:
      hydrad install
      hydrad top
    """
