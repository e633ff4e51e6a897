"""hydrad notify"""

import sys
from typing import TYPE_CHECKING

import click

from hydrad.cli.render.notices import tell
from hydrad.config import paths
from hydrad.errors import HydradError
from hydrad.protocol.display import printable

if TYPE_CHECKING:
    from hydrad.ops.notify.notifier import Channel


@click.command()
@click.option("--test", "is_test", is_flag=True, help="Send one message to each, and exit.")
def notify(is_test: bool) -> None:
    """Send a message when an agent needs you.

    The setting `notify` in config.yaml says where to: `desktop`, or any URL of Apprise's. Once it
    is set, `hydrad install` runs this as a service.

    \b
    Example:
      hydrad notify --test
    """
    from hydrad.agents.configuration import read_settings
    from hydrad.ops.notify.notifier import Notifier, open_channels
    from hydrad.ops.signals import exit_on_signals

    if not (channels := open_channels()):
        read_settings()  # which names the mistake, if `notify` is misspelt
        raise HydradError(f"add `notify: [{{to: desktop}}]` to {paths.settings_file()} first")
    if is_test:
        sys.exit(0 if _test(channels) else 1)
    exit_on_signals()
    Notifier(tell).run()


def _test(channels: "list[Channel]") -> bool:
    """Send to all at once, and report on each as it finishes. Returns True if all took it."""
    from concurrent.futures import ThreadPoolExecutor, as_completed

    from hydrad.ops.notify.words import TEST

    with ThreadPoolExecutor(len(channels)) as pool:
        sending = {pool.submit(channel.send, TEST): channel for channel in channels}
        for done in as_completed(sending):
            if error := done.exception():
                tell(f"{sending[done].place}: {error}")
            else:
                click.echo(printable(f"{sending[done].place}: sent"))
    return not any(done.exception() for done in sending)
