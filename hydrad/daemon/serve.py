"""The task tree."""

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
from hydrad.daemon.clients import Clients
from hydrad.daemon.governor import Governor
from hydrad.daemon.tenancy import Tenancy
from hydrad.errors import HydradError
from hydrad.prices import book
from hydrad.server.listener import Listener, Server, turn_away_waiting

log = logging.getLogger("hydrad")

FIRST_RUN_PATIENCE = 3.0  # how long a daemon that was started on demand waits for any run


async def serve(
    tenancy: Tenancy, on_demand: bool, lenient: bool, passed: socket.socket | None
) -> None:
    """Until SIGTERM or SIGINT. One that was started `on_demand` also leaves after its last run."""
    leaving, hung_up = _set_by(signal.SIGTERM, signal.SIGINT), _set_by(signal.SIGHUP)
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with ExitStack() as stack:
        stack.enter_context(closing(tenancy))
        listeners = _listen(stack, tenancy.folder, passed, on_demand)
        if not on_demand:  # which a run is waiting for, and which will not stay
            book.prepare()
        governor = stack.enter_context(closing(Governor(tenancy.folder, on_demand, lenient)))
        await governor.start()
        try:
            async with anyio.create_task_group() as tasks:
                server = Server(tasks, Clients(governor, leaving.set).attend, governor.health)
                for sock in passed, *(listener.socket for listener in listeners):
                    if sock:
                        server.accept_on(sock)
                tasks.start_soon(governor.file_events.run)
                tasks.start_soon(governor.discovery.run)
                tasks.start_soon(governor.follower.run)
                tasks.start_soon(governor.liveness.run)
                tasks.start_soon(governor.ledger.keep_store_small)
                tasks.start_soon(governor.hub.drop_hangups)
                tasks.start_soon(_keep_up, governor, tenancy, server, listeners, leaving)
                tasks.start_soon(_reload_on, hung_up, governor)
                tasks.start_soon(_announce_readiness, governor)
                await leaving.wait()
                systemd.notify("STOPPING=1")
                tasks.cancel_scope.cancel()
        finally:
            with anyio.CancelScope(shield=True):
                await governor.ledger.save_all()


def _listen(
    stack: ExitStack, state_dir: Path, passed: socket.socket | None, on_demand: bool
) -> list[Listener]:
    """On the socket that the environment names, and on the state directory's own."""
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


async def _announce_readiness(governor: Governor) -> None:
    await governor.discovery.swept.wait()
    gc.freeze()  # spare the collector our imports, which makes its pauses short
    log.info("listening on %s", hook.socket_paths()[0])
    systemd.notify("READY=1")
    while interval := systemd.watchdog_interval():
        systemd.notify("WATCHDOG=1")
        await anyio.sleep(interval)


async def _keep_up(
    governor: Governor,
    tenancy: Tenancy,
    server: Server,
    listeners: list[Listener],
    leaving: asyncio.Event,
) -> None:
    started_at = time.monotonic()
    await governor.discovery.swept.wait()
    while True:
        await anyio.sleep(governor.until_next_tick)
        tenancy.renew()
        server.mend(listeners)
        await governor.tick()
        has_waited = governor.runs.ever_used or time.monotonic() - started_at > FIRST_RUN_PATIENCE
        if governor.on_demand and has_waited and not governor.runs.open:
            leaving.set()


def _set_by(*signals: signal.Signals) -> asyncio.Event:
    """A flag and not a queue, so that SIGTERM never waits behind many SIGHUPs."""
    event = asyncio.Event()
    for number in signals:
        asyncio.get_running_loop().add_signal_handler(number, event.set)
    return event


async def _reload_on(hung_up: asyncio.Event, governor: Governor) -> None:
    while await hung_up.wait():
        hung_up.clear()
        systemd.notify_reloading()
        await governor.reload()
        systemd.notify("READY=1")


def run_in_foreground(state_dir: Path) -> None:
    """Where systemd holds the socket, clients queue on it and nobody sees our stderr.

    So bad settings are then a problem in the status, and any other failure is told to the queue.
    """
    passed = systemd.passed_socket()
    try:
        run(Tenancy.claim(state_dir), lenient=passed is not None, passed=passed)
    except HydradError as error:
        if passed:
            turn_away_waiting(passed, f"the daemon cannot start: {error}")
        raise


def run(
    tenancy: Tenancy,
    on_demand: bool = False,
    lenient: bool = False,
    passed: socket.socket | None = None,
) -> NoReturn:
    async def serve_and_exit() -> NoReturn:
        await serve(tenancy, on_demand, lenient, passed)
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
