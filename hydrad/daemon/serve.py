"""The daemon's process: its sockets, signals and tasks, from start to exit."""

import asyncio
import gc
import logging
import os
import resource
import signal
import socket
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NoReturn

import anyio

from hydrad import hook
from hydrad.daemon import systemd
from hydrad.daemon.api.conversation import Conversations
from hydrad.daemon.daemon import Daemon
from hydrad.errors import HydradError
from hydrad.prices import book
from hydrad.server.listener import Listener, Server, turn_away_waiting
from hydrad.store.state_lock import StateDirLock

log = logging.getLogger("hydrad")

FIRST_RUN_TIMEOUT = 3.0  # how long a daemon that was started on demand waits for any run


async def serve(
    lock: StateDirLock, on_demand: bool, lenient: bool, passed: socket.socket | None
) -> None:
    """Serve until SIGTERM or SIGINT, or if started `on_demand`, until the last run has ended."""
    leaving, hung_up = _set_by(signal.SIGTERM, signal.SIGINT), _set_by(signal.SIGHUP)
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with ExitStack() as stack:
        stack.enter_context(closing(lock))
        listeners = _listen(stack, lock.folder, passed, on_demand)
        if not on_demand:  # which a run is waiting for, and which will not stay
            book.prepare()
        daemon = stack.enter_context(closing(Daemon(lock.folder, on_demand, lenient)))
        await daemon.start()
        try:
            async with anyio.create_task_group() as tasks:
                server = Server(
                    tasks, Conversations(daemon, leaving.set).attend, daemon.engine.health
                )
                for sock in passed, *(listener.socket for listener in listeners):
                    if sock:
                        server.accept_on(sock)
                daemon.start_tasks(tasks)
                tasks.start_soon(_tick_forever, daemon, lock, server, listeners, leaving)
                tasks.start_soon(_reload_on, hung_up, daemon)
                tasks.start_soon(_announce_readiness, daemon)
                await leaving.wait()
                systemd.notify("STOPPING=1")
                tasks.cancel_scope.cancel()
        finally:
            with anyio.CancelScope(shield=True):
                await daemon.save()


def _listen(
    stack: ExitStack, state_dir: Path, passed: socket.socket | None, on_demand: bool
) -> list[Listener]:
    """Listen on the socket that the environment names, and on the state directory's own."""
    paths = dict.fromkeys([Path(hook.socket_paths()[0]), state_dir / hook.SOCKET_NAME])
    listeners = [stack.enter_context(closing(Listener(path))) for path in paths]
    errors = {}
    for listener in listeners:
        try:
            listener.open(passed)
        except HydradError as error:
            errors[listener] = error
    # Whoever started it on demand finds it on either.
    if listeners[0] in errors and not passed and not (on_demand and len(errors) < len(listeners)):
        raise errors[listeners[0]]
    return listeners


async def _announce_readiness(daemon: Daemon) -> None:
    """Tell systemd once the first sweep is done, and then keep its watchdog fed."""
    await daemon.engine.streams.all_found.wait()
    gc.freeze()  # spare the collector our imports, which makes its pauses short
    log.info("listening on %s", hook.socket_paths()[0])
    systemd.notify("READY=1")
    while interval := systemd.watchdog_interval():
        systemd.notify("WATCHDOG=1")
        await anyio.sleep(interval)


async def _tick_forever(
    daemon: Daemon,
    lock: StateDirLock,
    server: Server,
    listeners: list[Listener],
    leaving: asyncio.Event,
) -> None:
    """Run the periodic work, and have a daemon on demand leave once it is not needed."""
    started_at = time.monotonic()
    await daemon.engine.streams.all_found.wait()
    await daemon.end_orphaned_runs()
    while True:
        await anyio.sleep(daemon.until_next_tick)
        lock.renew()
        server.mend(listeners)
        await daemon.tick()
        has_waited = (
            daemon.engine.runs.ever_used or time.monotonic() - started_at > FIRST_RUN_TIMEOUT
        )
        if daemon.on_demand and has_waited and not daemon.is_needed:
            leaving.set()


def _set_by(*signals: signal.Signals) -> asyncio.Event:
    """Return a flag that these signals set. In a queue, SIGTERM could wait behind many SIGHUPs."""
    event = asyncio.Event()
    for number in signals:
        asyncio.get_running_loop().add_signal_handler(number, event.set)
    return event


async def _reload_on(hung_up: asyncio.Event, daemon: Daemon) -> None:
    while await hung_up.wait():
        hung_up.clear()
        systemd.notify_reloading()
        await daemon.reload()
        systemd.notify("READY=1")


def run_in_foreground(state_dir: Path) -> None:
    """Run `hydrad serve`.

    Where systemd holds the socket, clients queue on it and nobody sees our stderr. So bad
    settings are then a problem in the status, and any other failure is told to the queue.
    """
    passed = systemd.passed_socket()
    try:
        run(StateDirLock.claim(state_dir), lenient=passed is not None, passed=passed)
    except HydradError as error:
        if passed:
            turn_away_waiting(passed, f"the daemon cannot start: {error}")
        raise


def run(
    lock: StateDirLock,
    on_demand: bool = False,
    lenient: bool = False,
    passed: socket.socket | None = None,
) -> NoReturn:
    """Run the daemon's event loop, and then exit the process."""

    async def serve_and_exit() -> NoReturn:
        await serve(lock, on_demand, lenient, passed)
        # An orderly end takes 20 ms, in which a second signal would kill us, and the thread of
        # watchfiles could wake and abort.
        os._exit(0)

    handler = logging.StreamHandler()
    handler.setFormatter(systemd.Diagnostics())
    log.addHandler(handler)
    try:
        anyio.run(serve_and_exit)
    except ExceptionGroup as group:
        raise next((e for e in group.exceptions if isinstance(e, HydradError)), group) from None
