"""What a budgeted hook that got no answer needs the package for.

The hook runs this as a program, and tries again if that fails: an upgrade may have taken the
package away for a moment.
"""

import os
import sys
from contextlib import suppress

from hydrad.client.starter import CannotStart, Starter
from hydrad.config import paths


def start_daemon() -> None:
    with suppress(CannotStart):
        Starter(paths.state_dir()).start_if_due(resuming=True)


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
    elif sys.argv[1] == "free":
        tell_if_free(sys.argv[2])
    else:
        refuse(*sys.argv[2:])
