"""What a budgeted hook that got no answer cannot do by itself: start a daemon, or word a refusal.

The hook runs this as a program, and tries again if that fails: an upgrade may have taken the
package away for a moment.
"""

import sys
from contextlib import suppress

from hydrad.client.starter import CannotStart, Starter
from hydrad.config import paths


def start_daemon() -> None:
    with suppress(CannotStart):
        Starter(paths.state_dir()).start_if_due(resuming=True)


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
    else:
        refuse(*sys.argv[2:])
