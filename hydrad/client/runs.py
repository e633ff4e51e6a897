"""`Client.run`: a run that lasts as long as a `with` block. The async client shares it."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeVar

from hydrad import hook
from hydrad.agents.interface.launching import SCRATCH_PREFIX
from hydrad.budget.limits import LIMITS, QUOTA, flags_of
from hydrad.client import environment, wire
from hydrad.client.starter import CannotStart, Starter
from hydrad.client.wire import GovernedRun
from hydrad.config import paths
from hydrad.config.limits import read_limits

if TYPE_CHECKING:
    from hydrad.client.blocking import Client

DAEMON_TIMEOUT = 30.0
_PAUSE = 0.02

T = TypeVar("T")


@contextmanager
def governed(
    client: "Client",
    sockets: list[str],
    name: str | None,
    stop_at: str | None,
    advise: bool,
    typed: Mapping[str, object],
) -> Iterator[GovernedRun]:
    limits = parse_limits(typed)
    with TemporaryDirectory(prefix=SCRATCH_PREFIX, ignore_cleanup_errors=True) as scratch:
        record = with_a_daemon(
            lambda: client.run_start(name=name, stop_at=stop_at, advise=advise, **limits), sockets
        )
        run = GovernedRun(record)
        status: int | None = 1
        try:
            socket = os.path.abspath(next(filter(os.path.exists, sockets), sockets[0]))
            flags = flags_of(limits, stop_at, advise)
            run.began(environment.for_every_agent(run.id, socket, flags, Path(scratch)))
            yield run
            status = None
        except SystemExit as leaving:
            status = status if leaving.code else None
            raise
        finally:
            try:
                run.ended(
                    with_a_daemon(
                        lambda: client.run_end(run.id, status=status), sockets, resuming=True
                    )
                )
            except wire.RequestError as error:
                if error.code != "unknown_run":  # or someone else has ended it
                    raise


def parse_limits(typed: Mapping[str, object]) -> dict[str, Any]:
    """Parse limits that are each a number, or what its flag takes, such as "30m"."""
    by_field = {limit.field: limit for limit in LIMITS}
    limits = read_limits(typed)
    for field, given in limits.items():
        if (limit := by_field.get(field)) is None:
            raise TypeError(f"{field!r} is not a limit; use any of {', '.join(by_field)}")
        if given is not None and limit is not QUOTA:  # which is text, and checked already
            limit.check(field, given)
    return limits


def with_a_daemon(ask: Callable[[], T], sockets: list[str], resuming: bool = False) -> T:
    """Make a request, and start a daemon for it if none listens. That leaves after its last run."""
    starter, give_up_at = Starter(paths.state_dir()), time.monotonic() + DAEMON_TIMEOUT
    while True:
        try:
            return ask()
        except wire.DaemonUnavailable:
            if sockets[0] not in hook.socket_paths() or time.monotonic() > give_up_at:
                raise
        try:
            if daemon := starter.start_if_due(resuming):
                threading.Thread(target=daemon.wait, daemon=True).start()  # or it stays a zombie
        except CannotStart as error:
            raise wire.DaemonUnavailable(sockets[0], OSError(str(error))) from None
        time.sleep(_PAUSE)
