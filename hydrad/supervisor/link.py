"""The keeper's connection to the daemon.

Every request repeats all the facts about the run, so any daemon can take over at any time. To send
new facts, the link hangs up and connects again. It starts a daemon if there is none, and sends one
that is silent SIGCONT, and later SIGKILL.
"""

import math
import os
import shutil
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, cast

import orjson

from hydrad import hook
from hydrad.agents.interface.launching import FLAGS
from hydrad.client import wire
from hydrad.client.starter import CannotStart, Starter
from hydrad.errors import CannotGovern
from hydrad.protocol import Message, encode
from hydrad.runs.endings import Exit, why_over, with_exit
from hydrad.runs.ids import new_id
from hydrad.supervisor import kernel
from hydrad.supervisor.notes import Notes
from hydrad.supervisor.plan import Plan
from hydrad.supervisor.tree import Tree
from hydrad.system.files import as_text
from hydrad.system.locks import holds
from hydrad.system.processes import Stat, peer_of, process_of, seconds_unstarved, stat_of
from hydrad.system.times import to_text

if TYPE_CHECKING:
    from hydrad.protocol import requests
    from hydrad.protocol.records import RunRecord

# Seconds of silence. The daemon speaks at least once a second. Time in which it was waiting for a
# core does not count, and neither does time in which we were frozen ourselves.
CONTINUE_AFTER = 2.5
KILL_AFTER = 30.0  # as its systemd watchdog would
GIVE_UP_AFTER = 60.0
LEAVING_TIMEOUT = 2.0
RESTING_TIMEOUT = 30.0  # during a pause, when the daemon speaks seldom
LEAST_ROOM = 128 << 10
_LOOK_EVERY = 0.5
_CONNECT_EVERY = 0.005

Wait = Callable[[int | None, float], bool]  # for a descriptor, at most so long; may raise


class Unreachable(CannotGovern):
    """No daemon could be had."""


class AlreadyDone(Exception):
    """The run to resume is done. `ending` is its `run_ended` event."""

    def __init__(self, ending: Message) -> None:
        self.ending = ending


class Link:
    def __init__(self, plan: Plan, tree: Tree, wait: Wait) -> None:
        self._leg = 0  # how many commands of hand-offs have been started
        self._agent: str | None = None
        self._can_pause = False  # the agent can be ended, and its session resumed later
        self._is_resting = False  # the run is paused, and its processes are gone
        self.last_session: requests.LastSession | None = None
        self.wraps = False  # the command is not itself an agent
        self.record: Message = {}  # the latest; empty until the run has begun
        self.first_counters: dict[str, float] = {}  # those of the run that it resumes
        self._notes, self._folder = Notes(), ""
        self.path = ""
        self.why_unlogged: str | None = None  # set if a scratch folder stands in for the state dir
        self._plan, self._tree, self._wait = plan, tree, wait
        self._paths = hook.socket_paths()
        self._choose_parent_and_id()
        self._started_at: float | None = None
        self._ended_at: float | None = None
        self._socket: socket.socket | None = None
        self._unsent = self._unread = b""
        self._starter = Starter(tree.state_dir)
        self._started_pid = 0  # of the latest daemon that was started from here

    def begin(self, agent: str | None, scratch: Callable[[], Path]) -> None:
        """Start the run, or raise AlreadyDone. `agent` is the one whose name its command has.

        If the state directory cannot be used, one in `scratch` is.
        """
        self._agent, self.wraps = agent, agent is None
        try:
            self.listen()
        except Unreachable as error:
            if self._plan.resume:  # with no history, what is done would be done again
                raise
            self._hang_up()
            self._tree.use_state_dir(scratch() / "state")
            self._starter = Starter(self._tree.state_dir)
            self._paths = [str(self._tree.state_dir / hook.SOCKET_NAME)]
            os.environ["HYDRAD_SOCKET"] = self._paths[0]
            self.listen()
            self.why_unlogged = str(error)
        while self.record["type"] == "inside":  # started with a clean environment, as by `env -i`
            outer, self.record = self.record, {}
            os.environ.update({"HYDRAD_RUN": outer["run"], FLAGS: " ".join(outer["flags"])})
            self._choose_parent_and_id()
            self._hang_up()
            self.listen()
        if self.record["type"] == "done":
            done, self.record = self.record, {}
            raise AlreadyDone(done["ending"])
        self._started_at = time.monotonic()
        self.first_counters = self.record["counters"] if self.record["resumes"] else {}

    @property
    def deadline(self) -> float:
        """The run's deadline, as the latest record has it: `hydrad extend` moves it."""
        if self._started_at is None or (timeout := self.record["limits"]["timeout"]) is None:
            return math.inf
        return self._started_at + float(timeout)

    def listen(self) -> None:
        """Wait for the next record."""
        self._request(lambda: {"op": "run.supervise", **self._facts()})

    def begin_leg(self) -> None:
        """Tell the daemon that the next command of a hand-off is starting."""
        self._leg += 1
        self._ask_again()

    def tell_that_it_can_pause(self) -> None:
        """Tell the daemon that it may pause this run instead of stopping it."""
        self._can_pause = True
        self._ask_again()

    def wait_out_pause(self, is_suspended: Callable[[], bool]) -> None:
        """Say that the run's processes are gone, and wait until the daemon ends the pause."""
        while self.record["paused_until"]:  # which is checked again as the daemon hears of the end
            self._is_resting = True
            self._ask_again()
            while self.record["paused_until"] or (is_suspended() and not why_over(self.record)):
                if self._socket and not self._wait(self._socket.fileno(), RESTING_TIMEOUT):
                    self._hang_up()  # a signal has come, or the daemon may be frozen
                self.listen()
            self._is_resting = False
            self._ask_again()

    def tell_of_folder(self, folder: Path) -> None:
        """Name the run's temporary folder in the next request, which is sent at the next wait."""
        self._folder = str(folder) if as_text(str(folder)) == str(folder) else ""
        if self.record:
            self._hang_up()

    def tell_of_wrapping(self) -> None:
        """Say in the next request that the command is no agent, though it has the name of one."""
        if not self.wraps:
            self.wraps = True
            self._hang_up()

    def stop_clock(self) -> None:
        """Freeze `elapsed`, so that cleaning up does not count as the run's time."""
        self._ended_at = self._ended_at or time.monotonic()

    def tell_of_deadline(self) -> None:
        """Say that the deadline has passed, and wait for no answer: the command must end first."""
        self._hang_up()
        self._connect(encode(self._finish(True, Exit())))
        self._hang_up()

    def end_attempt(self) -> None:
        """Say that the agent has exited, and get the record that tells whether to wait."""
        self._hang_up()
        self._request(lambda: self._finish(False, Exit(), would_go_on=self._can_pause))

    def finish(self, timed_out: bool, exit: Exit | None = None) -> None:
        """Get the very latest record. With an `exit`, that ends the run."""
        self._hang_up()
        self._request(lambda: self._finish(timed_out, exit or Exit()))
        if self.record.pop("leaving", False) and self._socket:
            daemon, deadline = process_of(peer_of(self._socket).pid), time.monotonic()
            while daemon and daemon.is_alive() and time.monotonic() < deadline + LEAVING_TIMEOUT:
                kernel.send(daemon.pid, signal.SIGCONT)  # frozen now, it would keep its lock
                self._wait(None, _CONNECT_EVERY)

    def finish_alone(self, timed_out: bool, exit: Exit) -> None:
        """Make the run's last event from the latest record, as no daemon answers."""
        record: Message = self.record | {"type": "run_ended", "time": to_text(time.time())}
        record["counters"]["elapsed"] = round(self.elapsed, 3)
        record["paused_until"] = record["paused_for"] = None
        if timed_out and not record["exceeded"]:
            record["exceeded"] = "deadline"
        self.record = with_exit(record, exit)

    @property
    def elapsed(self) -> float:
        now = self._ended_at or time.monotonic()
        return now - (self._started_at or now)

    def _ask_again(self) -> None:
        """Send the run's facts as they are now, and get its record."""
        self._hang_up()
        self.listen()

    def _choose_parent_and_id(self) -> None:
        """Take the run's parent from the environment, and make an id that suits it."""
        needs, self._lineage = self._plan.needs, wire.lineage()
        self.run = new_id(needs.gate, needs.hooks, os.urandom(6))

    def _facts(self) -> "requests.RunFacts":
        return {
            **self._lineage,
            "run": self.run,
            "name": self._plan.name,
            "program": self._plan.program,
            "wraps": self.wraps,
            "max_handoffs": self._plan.handoffs,
            "leg": self._leg,
            "agent": self._agent,
            "resume": self._plan.resume,
            "max_wait": self._plan.max_wait,
            "can_pause": self._can_pause,
            "is_resting": self._is_resting,
            "limits": self._plan.limits,
            "stop_at": self._plan.stop_at,
            "advise": self._plan.advise,
            "elapsed": self.elapsed,
            "last_record": cast("RunRecord", self.record) or None,
            "folder": self._folder or None,
        }

    def _finish(self, timed_out: bool, exit: Exit, would_go_on: bool = False) -> "requests.Finish":
        return {
            "op": "run.finish",
            **self._facts(),
            "timed_out": timed_out,
            "succeeded": self._tree.exit_code == 0,
            "would_go_on": would_go_on,
            "status": exit.status,
            "why": as_text(exit.why or "")[:4000],
            "interrupted": exit.cut_off is not None,
        }

    def _request(self, request: Callable[[], "requests.Request"]) -> None:
        """Send a request, and keep the reply as `record`. Raises CannotGovern for an error.

        If the daemon has lost the run, the notes are handed back and the request is sent again.
        """
        reply = self._next_reply(lambda: encode(request()))
        while reply.get("code") == "run_lost":
            self._hang_up()
            reply = self._next_reply(lambda: self._notes.as_requests() + encode(request()))
        if reply["type"] == "error":
            self._hang_up()
            is_older = reply["code"] == "unknown_op" or "unknown field" in reply["message"]
            raise CannotGovern(
                "the daemon is an older one; restart it" if is_older else reply["message"]
            )
        self.record = reply

    def _next_reply(self, request: Callable[[], bytes]) -> Message:
        """Return the newest reply. Each new connection is sent the request afresh.

        Raises Unreachable if no daemon answers in time.
        """
        silence = waited = 0.0
        while b"\n" not in self._unread:
            if waited > GIVE_UP_AFTER:
                raise Unreachable(f"no daemon answered for {GIVE_UP_AFTER:.0f} s")
            before, daemon = time.monotonic(), self._daemon_stat() if waited > 2 else None
            if self._socket is None and not self._connect(request()):
                silence = 0
                self._start_daemon_if_due()
                self._wait(None, _CONNECT_EVERY if waited < 2 else 10 * _CONNECT_EVERY)
            elif self._exchange():
                silence = 0
                if self._unread.isspace():  # it says that it is still reading transcripts
                    waited = 0
            elif self._socket and silence > CONTINUE_AFTER:
                self._signal_daemon(
                    self._socket, signal.SIGKILL if silence > KILL_AFTER else signal.SIGCONT
                )
            spent = min(time.monotonic() - before, _LOOK_EVERY)
            if daemon:
                spent = seconds_unstarved(daemon, stat_of(daemon.process.pid), spent)
            silence, waited = silence + spent, waited + spent
            if self._unread.startswith(b'{"type":"error","code":"busy"') and self.record:
                self._hang_up()
                self._wait(None, _LOOK_EVERY)
        *lines, self._unread = self._unread.split(b"\n")
        replies: list[Message] = [orjson.loads(line) for line in lines]
        for reply in replies:
            self._notes.update(reply.pop("notes", {}))
            self.last_session = reply.pop("last_session", self.last_session)
        return replies[-1]

    def _daemon_stat(self) -> Stat | None:
        """Return the state of the daemon that is being waited for, which may still be starting."""
        pid = peer_of(self._socket).pid if self._socket else self._started_pid
        return stat_of(pid) if pid else None

    def _connect(self, request: bytes) -> bool:
        """Connect, and begin to send a request. Returns False if no daemon is listening."""
        sock = socket.socket(socket.AF_UNIX)
        try:
            sock.setblocking(False)
            self.path = hook.connect(sock, self._paths)
            self._unsent = request[sock.send(request) :]
        except OSError:
            sock.close()
            return False
        self._socket = sock
        return True

    def _exchange(self) -> bool:
        """Send more of the request, and wait a moment for a reply. Returns True if any came."""
        sock = self._socket
        assert sock
        with suppress(ConnectionError):
            if self._unsent:
                with suppress(BlockingIOError):  # the daemon has yet to read what was sent
                    self._unsent = self._unsent[sock.send(self._unsent) :]
            is_ready = self._wait(sock.fileno(), _CONNECT_EVERY if self._unsent else _LOOK_EVERY)
            if not is_ready or sock is not self._socket:
                return False
            if more := sock.recv(1 << 16):
                self._unread += more
                return True
        self._hang_up()
        if self.record:
            self._starter.hold_off()
        return False

    def _hang_up(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket, self._unsent, self._unread = None, b"", b""

    def _start_daemon_if_due(self) -> None:
        """Start a daemon. Before the run has begun, a folder in which that fails is given up."""
        folder, has_begun = self._tree.state_dir, bool(self.record)
        try:
            if not has_begun and _is_full(folder):
                raise CannotStart(f"cannot use {folder}: its disk is full")
            if daemon := self._starter.start_if_due(resuming=has_begun):
                self._tree.note_helper(daemon)
                self._started_pid = daemon.pid
        except CannotStart as error:
            if not has_begun:
                raise Unreachable(str(error)) from None

    def _signal_daemon(self, sock: socket.socket, number: int) -> None:
        """Signal a silent daemon, whose state is safe on disk.

        The socket's peer may be systemd instead, so only the holder of the state directory's lock
        is signalled.
        """
        if holds(pid := peer_of(sock).pid, self._tree.state_dir):
            kernel.send(pid, number)


def _is_full(folder: Path) -> bool:
    with suppress(OSError):
        return shutil.disk_usage(folder).free < LEAST_ROOM
    return False
