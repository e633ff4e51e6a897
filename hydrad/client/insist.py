"""What a budgeted hook that got no answer needs the package for.

The hook runs this as a program, and tries again if that fails: an upgrade may have taken the
package away for a moment.
"""

import os
import socket
import sys
import time
from contextlib import suppress

from hydrad import hook
from hydrad.client.starter import CannotStart, Starter
from hydrad.config import paths


def start_daemon() -> None:
    with suppress(CannotStart):
        Starter(paths.state_dir()).start_if_due(resuming=True)


def revive_daemon() -> None:
    """Start a daemon and wait until it listens, or print why it cannot be started."""
    starter, deadline = Starter(paths.state_dir()), time.monotonic() + hook.TIMEOUT_STANDING / 2
    try:
        while time.monotonic() < deadline:
            with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
                hook.connect(connection, hook.socket_paths())
                return
            starter.start_if_due(resuming=True)
            time.sleep(0.01)
    except CannotStart as error:
        print(error, end="")


def warn(agent: str, why: str) -> None:
    """Print the answer that tells the person that the budgets are not held, and allows all."""
    from hydrad import agents  # slow to import
    from hydrad.protocol import encode
    from hydrad.protocol.hooks import ALLOW

    notice = f"hydrad: no budget is being held, as the daemon is down: {why}. See `hydrad doctor`."
    if dialect := agents.AGENTS.get(agent, agents.DEFAULT).dialect:
        kind = dialect.guess_kind(sys.stdin.buffer.read())
        if dialect.shows_notice(kind):
            sys.stdout.buffer.write(encode(dialect.answer(kind, ALLOW._replace(notice=notice))))


def tell_if_free(run: str) -> None:
    """Print a line if the hook is in no run after all, whatever its environment says."""
    from hydrad.agents.services import is_from_service  # slow to import

    if is_from_service(run, os.getppid()):
        print("free")


def refuse(agent: str, why: str) -> None:
    """Print the answer that refuses the hook whose payload is on stdin."""
    from hydrad import agents  # slow to import
    from hydrad.protocol import encode
    from hydrad.protocol.hooks import refusal

    if dialect := agents.AGENTS.get(agent, agents.DEFAULT).dialect:
        kind = dialect.guess_kind(sys.stdin.buffer.read())
        if answer := dialect.answer(kind, refusal(kind, why)):
            sys.stdout.buffer.write(encode(answer))


if __name__ == "__main__":
    if sys.argv[1] == "start":
        start_daemon()
    elif sys.argv[1] == "revive":
        revive_daemon()
    elif sys.argv[1] == "warn":
        warn(*sys.argv[2:])
    elif sys.argv[1] == "free":
        tell_if_free(sys.argv[2])
    else:
        refuse(*sys.argv[2:])
