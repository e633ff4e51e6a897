"""hydrad run"""

import os
import signal
from contextlib import suppress
from pathlib import Path
from typing import Any, Unpack

import click

from hydrad.cli import quick_imports
from hydrad.cli.options import DURATION, limit_options
from hydrad.cli.render.run_words import last_line
from hydrad.config.limits import as_option
from hydrad.protocol import encode
from hydrad.protocol.display import printable
from hydrad.protocol.points import stop_point
from hydrad.protocol.records import RunLimits

_STDOUT = Path("-")


class _Run(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """As in `timeout`, a mistake of ours is 125: 2 could be the command's own status."""
        try:
            rest = super().parse_args(ctx, args)
            if ctx.params.get("handoffs") and not ctx.params.get("stop_at"):
                ctx.fail("--handoffs needs --stop-at, such as --stop-at 70%")
            if ctx.params.get("resume") and not ctx.params.get("name"):
                ctx.fail("--resume needs --name, by which it finds the run to carry on")
            return rest
        except click.UsageError as error:
            with suppress(OSError):
                error.show()
            os._exit(125)


def _writable(ctx: click.Context, param: click.Parameter, path: Path | None) -> Any:
    if path and path != _STDOUT and not os.access(path if path.exists() else path.parent, os.W_OK):
        raise click.BadParameter(f"cannot write {path}")
    return path


def _stop_point(ctx: click.Context, param: click.Parameter, typed: str | None) -> str | None:
    try:
        return typed if typed is None else stop_point(typed)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _name(ctx: click.Context, param: click.Parameter, name: str | None) -> str | None:
    if name is not None and not (name.strip() and name.isprintable() and len(name) <= 100):
        raise click.BadParameter("give 1 to 100 printable characters")
    return name


@click.command(
    cls=_Run, context_settings={"allow_interspersed_args": False, "token_normalize_func": as_option}
)
@click.option("--name", callback=_name, help="For `hydrad runs`, `stop` and `extend`.")
@limit_options
@click.option(
    "--stop-at",
    metavar="70%|MODE",
    callback=_stop_point,
    help="End between steps once the main session is at it.",
)
@click.option(
    "--handoffs",
    type=click.IntRange(0, 10**6),
    default=0,
    metavar="N",
    help="At --stop-at, go on from the agent's note in a fresh session, at most N times.",
)
@click.option(
    "--max-wait",
    type=DURATION,
    help="Pause for a usage limit, quota, a budget or an outage, this long in all, such as 8h.",
)
@click.option(
    "--resume", is_flag=True, help="Carry on the latest run of this --name here, unless it is done."
)
@click.option(
    "--advise", is_flag=True, help="Tell agents of a rising mode or a nearly spent limit."
)
@click.option(
    "--report",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    callback=_writable,
    help="Write the run_ended event to this file; - is stdout.",
)
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def run(
    name: str | None,
    stop_at: str | None,
    handoffs: int,
    max_wait: float | None,
    resume: bool,
    advise: bool,
    report: Path | None,
    command: tuple[str, ...],
    **limits: Unpack[RunLimits],
) -> None:
    """Run an agent, and all its subagents, under one hard budget.

    Exits with the command's own status, or 121 (`hydrad stop`), 122 (--stop-at),
    123 (a counter), 124 (the deadline), 125 (hydrad could not govern),
    126 (not executable) or 127 (not found).

    \b
    Example:
      hydrad run --max-calls 200 --timeout 30m -- claude -p "Fix the tests"
    """
    with quick_imports():
        from hydrad.supervisor.front import supervise
        from hydrad.supervisor.plan import Plan

    outcome = supervise(Plan(command, limits, stop_at, advise, name, handoffs, max_wait, resume))
    status, why, event = outcome.status, outcome.why, outcome.report
    summary = last_line(event, why) if event and not outcome.was_done else why
    if report:
        try:
            # Also when the run never began: an earlier run's report must not pass for this one's.
            never_began = {
                "type": "run_ended",
                "outcome": "ungoverned" if status == 125 else "failed",
            }
            with click.open_file(report, "wb") as file:
                file.write(encode({**(event or never_began), "status": status, "why": why}))
                file.flush()
        except OSError as error:
            summary += f"; cannot write {report}: {error.strerror}"
    with suppress(OSError):  # a stderr that is closed or full must not change the status
        os.write(2, f"hydrad: {printable(summary)}\n".encode())
    if outcome.interrupted:  # a shell leaves a loop only if Ctrl-C killed the command
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
    os._exit(status)  # an orderly shutdown of Python takes a tenth of a short run
