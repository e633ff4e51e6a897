"""hydrad watch"""

import click

from hydrad.cli.options import (
    DURATION,
    MODES,
    activity_option,
    cwd_option,
    json_option,
    session_option,
)
from hydrad.cli.render.events import event_line, tell, tell_of_hosts
from hydrad.cli.target import id_to_follow, source_option
from hydrad.client import Client
from hydrad.ops.actions import run_for
from hydrad.ops.signals import exit_on_signals
from hydrad.protocol import encode
from hydrad.protocol.display import Record
from hydrad.protocol.events import EVENT_TYPES, HOST_TYPES, Filter

_TYPES = sorted(EVENT_TYPES | HOST_TYPES)


@click.command()
@json_option
@session_option
@click.option("--run", help="Only this run and its sessions, by name or id.")
@cwd_option("Only sessions and runs in or below this folder.")
@click.option("--mode", type=MODES, help="Only transitions to this mode or a more urgent one.")
@activity_option("Only changes to these activities; with --mode, those as well.")
@click.option(
    "--type",
    "types",
    type=click.Choice(_TYPES),
    multiple=True,
    metavar="TYPE",
    help=f"Only this type; may be repeated. One of {', '.join(_TYPES)}.",
)
@click.option("--exec", "command", metavar="CMD", help="Run this shell command for each event.")
@click.option(
    "--exec-timeout",
    type=DURATION,
    default="60s",
    show_default=True,
    help="End a command that takes longer; 0 for never.",
)
@source_option
def watch(
    client: Client,
    as_json: bool,
    mode: str | None,
    activities: frozenset[str],
    types: tuple[str, ...],
    command: str | None,
    exec_timeout: float,
    session: str | None,
    run: str | None,
    cwd: str | None,
) -> None:
    """Follow events as they happen, or act on them.

    It resumes across restarts of the daemon. Commands run one at a time and in order, with the
    event as JSON on stdin, and each of its fields in a variable such as HYDRAD_SESSION.

    \b
    Examples:
      hydrad watch --json | jq -c 'select(.to == "critical")'
      hydrad watch --mode warning --exec 'notify-send "Context at $HYDRAD_PCT%"'
      hydrad watch --activity waiting,stalled --exec 'echo "$HYDRAD_CWD"'
    """
    if command is not None and not command.strip():
        raise click.BadParameter("the command is empty", param_hint="--exec")
    too_calm = MODES.choices[: MODES.choices.index(mode)] if mode else ()
    implied = ["mode"] * bool(mode and not types) + ["activity"] * bool(activities)
    wanted = Filter(types=frozenset([*types, *implied]) or None)
    heard = wanted.types and (wanted.types | HOST_TYPES if client.nats else wanted.types)
    session = id_to_follow(client, session)
    for message in client.subscribe(session=session, run=run, cwd=cwd, types=heard):
        is_wanted = False
        if message["type"] == "disconnected":
            tell(f"lost the {'NATS server' if client.nats else 'daemon'}; waiting for it")
        elif message["type"] != "status":
            is_wanted = wanted.takes(message["type"])
        elif message.get("gap"):
            tell("some events were missed; see `hydrad status`")
        else:
            tell(f"watching {len(message['sessions'])} session(s)")
        if not is_wanted or as_json or command:  # else stdout says it in the same words
            tell_of_hosts(message)
        if activities and message["type"] == "activity":
            is_wanted = message["to"] in activities
        elif message.get("mode") in too_calm:
            is_wanted = False
        if is_wanted:
            if as_json or not command:
                click.echo(encode(message).rstrip() if as_json else event_line(message))
            if command:
                _act(message, command, exec_timeout)


def _act(event: Record, command: str, timeout: float) -> None:
    exit_on_signals()
    if failure := run_for(event, command, timeout or None):
        names = map(event.get, ("session", "run", "name", "agent", "host"))
        subject = next(filter(None, names), None)
        number = f" (seq {event['seq']})" if "seq" in event else ""
        tell(f"the command {failure} on the {event['type']} event of {subject}{number}")
