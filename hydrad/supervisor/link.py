"""The keeper's line to the daemon: one is started if it is gone, and roused if it is frozen."""

import math
import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, cast

import orjson

from hydrad import hook
from hydrad.agents.launching import FLAGS
from hydrad.budget.run import Ending, new_id
from hydrad.client import starter, wire
from hydrad.errors import CannotGovern
from hydrad.protocol import Message, encode
from hydrad.supervisor import kernel
from hydrad.supervisor.accounts import Accounts
from hydrad.supervisor.plan import Plan
from hydrad.supervisor.tree import Tree
from hydrad.system.files import as_text
from hydrad.system.locks import holds
from hydrad.system.processes import peer_of, process_of

if TYPE_CHECKING:
    from hydrad.protocol import requests
    from hydrad.protocol.records import RunRecord

# Seconds of silence. The daemon speaks at least once a second.
CONTINUE_AFTER = 2.5
KILL_AFTER = 30.0  # as its systemd watchdog would
GIVE_UP_AFTER = 60.0
LEAVING_PATIENCE = 2.0
LEAST_ROOM = 128 << 10
_LOOK_EVERY = 0.5
_CONNECT_EVERY = 0.005

Wait = Callable[[int | None, float], bool]  # for a descriptor, at most so long; may raise


class Unreachable(CannotGovern):
    """No daemon could be had."""


class Link:
    def __init__(self, plan: Plan, tree: Tree, wait: Wait) -> None:
        self._leg = 0
        self.wraps = False  # the command is not itself an agent
        self.record: Message = {}  # the latest; empty until the run has begun
        self._accounts = Accounts(time.time())
        self.path = ""
        self.why_unlogged: str | None = None  # set if a scratch folder stands in for the state dir
        self._plan, self._tree, self._wait = plan, tree, wait
        self._paths = hook.socket_paths()
        self._take_place()
        self._started_at: float | None = None
        self._ended_at: float | None = None
        self._socket: socket.socket | None = None
        self._unread = b""
        self._daemon: subprocess.Popen[bytes] | None = None
        self._start_daemon_at = 0.0

    def begin(self, scratch: Callable[[], Path]) -> None:
        """Start the run. `scratch` stands in for a useless state dir."""
        try:
            self.listen()
        except Unreachable as error:
            self._hang_up()
            self._tree.state_dir, self._daemon, self._start_daemon_at = scratch() / "state", None, 0
            self._paths = [str(self._tree.state_dir / hook.SOCKET_NAME)]
            os.environ["HYDRAD_SOCKET"] = self._paths[0]
            self.listen()
            self.why_unlogged = str(error)
        while self.record["type"] == "inside":  # started with a clean environment, as by `env -i`
            outer, self.record = self.record, {}
            os.environ.update({"HYDRAD_RUN": outer["run"], FLAGS: " ".join(outer["flags"])})
            self._take_place()
            self._hang_up()
            self.listen()
        self._started_at = time.monotonic()

    @property
    def deadline(self) -> float:
        """As the latest record has it: `hydrad extend` moves it."""
        if self._started_at is None or (timeout := self.record["limits"]["timeout"]) is None:
            return math.inf
        return self._started_at + float(timeout)

    def listen(self) -> None:
        """Until the next record."""
        self._hear(lambda: {"op": "run.supervise", **self._facts()})

    def begin_leg(self, leg: int) -> None:
        """Every request from now on says so, and a daemon that has missed it catches up."""
        self._leg = leg
        self._hang_up()
        self.listen()

    def stop_clock(self) -> None:
        self._ended_at = self._ended_at or time.monotonic()

    def tell_of_deadline(self) -> None:
        """At once, and with no wait for an answer: the command must be ended first."""
        self._hang_up()
        self._connect(self._finish(True, Ending()))
        self._hang_up()

    def finish(self, timed_out: bool, ending: Ending | None = None) -> None:
        """Get the very latest record. With an `ending`, that ends the run."""
        self._hang_up()
        self._hear(lambda: self._finish(timed_out, ending or Ending()))
        if self.record.pop("leaving", False) and self._socket:
            daemon, deadline = process_of(peer_of(self._socket).pid), time.monotonic()
            while daemon and daemon.is_alive() and time.monotonic() < deadline + LEAVING_PATIENCE:
                kernel.send(daemon.pid, signal.SIGCONT)  # frozen now, it would keep its lock
                self._wait(None, _CONNECT_EVERY)

    @property
    def elapsed(self) -> float:
        now = self._ended_at or time.monotonic()
        return now - (self._started_at or now)

    def _take_place(self) -> None:
        """Its parent, and so its id, follow from the environment."""
        needs, self._lineage = self._plan.needs, wire.lineage()
        self.run = new_id(needs.gate, needs.hooks, os.urandom(6))

    def _facts(self) -> "requests.RunFacts":
        accounts, counts_from = self._accounts.latest()
        return {
            **self._lineage,
            "run": self.run,
            "name": self._plan.name,
            "program": self._plan.program,
            "wraps": self.wraps,
            "max_handoffs": self._plan.handoffs,
            "leg": self._leg,
            "limits": self._plan.limits,
            "stop_at": self._plan.stop_at,
            "advise": self._plan.advise,
            "elapsed": self.elapsed,
            "last_record": cast("RunRecord", self.record) or None,
            "accounts": accounts,
            "counts_from": counts_from,
        }

    def _finish(self, timed_out: bool, ending: Ending) -> "requests.Finish":
        return {
            "op": "run.finish",
            **self._facts(),
            "timed_out": timed_out,
            "status": ending.status,
            "why": as_text(ending.why or "")[:4000],
            "interrupted": ending.interrupted,
        }

    def _hear(self, request: Callable[[], "requests.Request"]) -> None:
        """Take the next line. Each new connection is sent the request."""
        # Counted wait by wait, so that time for which we were frozen ourselves is left out.
        silence = waited = 0.0
        while b"\n" not in self._unread:
            if waited > GIVE_UP_AFTER:
                raise Unreachable(f"no daemon answered for {GIVE_UP_AFTER:.0f} s")
            before = time.monotonic()
            if self._socket is None and not self._connect(request()):
                silence = 0
                self._start_daemon_if_due()
                self._wait(None, _CONNECT_EVERY if waited < 2 else 10 * _CONNECT_EVERY)
            elif self._socket and self._wait(self._socket.fileno(), _LOOK_EVERY):
                self._receive(self._socket)
            elif self._socket and silence > CONTINUE_AFTER:
                self._rouse(
                    self._socket, signal.SIGKILL if silence > KILL_AFTER else signal.SIGCONT
                )
            spent = min(time.monotonic() - before, _LOOK_EVERY)
            silence, waited = silence + spent, waited + spent
            if self._unread.startswith(b'{"type":"error","code":"busy"') and self.record:
                self._hang_up()
                self._wait(None, _LOOK_EVERY)
        *lines, self._unread = self._unread.split(b"\n")
        for reply in map(orjson.loads, lines):
            self._accounts.note(reply.pop("accounts", {}), time.time())
        if reply["type"] == "error":
            self._hang_up()
            is_older = reply["code"] == "unknown_op"
            raise CannotGovern(
                "the daemon is an older one; restart it" if is_older else reply["message"]
            )
        self.record = reply

    def _connect(self, request: "requests.Request") -> bool:
        sock = socket.socket(socket.AF_UNIX)
        try:
            sock.setblocking(False)
            self.path = hook.connect(sock, self._paths)
            sock.sendall(encode(request))
        except OSError:
            sock.close()
            return False
        self._socket = sock
        return True

    def _receive(self, sock: socket.socket) -> None:
        with suppress(ConnectionError):
            if more := sock.recv(1 << 16):
                self._unread += more
                return
        self._hang_up()
        self._start_daemon_at = time.monotonic() + starter.RESTART_AFTER * bool(self.record)

    def _hang_up(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket, self._unread = None, b""

    def _start_daemon_if_due(self) -> None:
        """Before the run has begun, a folder in which that fails is given up at once."""
        folder, has_begun = self._tree.state_dir, bool(self.record)
        if self._daemon and self._daemon.returncode is None:
            return
        if self._daemon and self._daemon.returncode > 0 and not has_begun:
            raise Unreachable(starter.last_diagnostic(folder))
        if time.monotonic() < self._start_daemon_at:
            return
        try:
            if not has_begun and folder.exists() and shutil.disk_usage(folder).free < LEAST_ROOM:
                raise OSError(0, "its disk is full")
            self._daemon = starter.start_daemon(folder, resuming=has_begun)
        except OSError as error:
            if not has_begun:
                raise Unreachable(f"cannot use {folder}: {error.strerror}") from None
        if self._daemon and self._daemon.returncode is None:
            self._tree.note_helper(self._daemon)
            self._start_daemon_at = time.monotonic() + starter.RESTART_AFTER

    def _rouse(self, sock: socket.socket, number: int) -> None:
        """Its state is safe on disk. But the peer may be systemd, holding the socket for it."""
        if holds(pid := peer_of(sock).pid, self._tree.state_dir):
            kernel.send(pid, number)
