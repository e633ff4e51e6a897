"""Asking an agent's client for its context window, by running a second copy of the client.

The daemon says which process and model to ask about, so it makes no difference who started the
agent. If no answer comes, the run goes on with the window that the daemon works out by itself.
"""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import to_builtins
from msgspec.json import Decoder

from hydrad import hook
from hydrad.agents import AGENTS
from hydrad.agents.interface.sizing import Question, RunningClient
from hydrad.protocol import encode
from hydrad.sessions.clues import Size
from hydrad.supervisor import kernel
from hydrad.supervisor.link import Link
from hydrad.supervisor.tree import Tree
from hydrad.system import jsonl
from hydrad.system.processes import arguments_of, environment_of

TIMEOUT = 20.0
CONNECT_EVERY = 0.5
PROCESS_NAME = "hydrad-question"  # so that nobody takes the copy for an agent

_MESSAGE = Decoder(dict[str, Any])


class _Copy(NamedTuple):
    question: Question
    process: subprocess.Popen[bytes]
    output: int
    due: float


class Asker:
    def __init__(
        self, link: Link, tree: Tree, held: kernel.HeldSignals, scratch: Callable[[], Path]
    ) -> None:
        self._link, self._tree, self._held, self._scratch = link, tree, held, scratch
        self._is_on = False
        self._socket: socket.socket | None = None
        self._connect_at = 0.0
        self._copy: _Copy | None = None
        self._unread = b""

    @property
    def fds(self) -> list[int]:
        if self._copy:
            return [self._copy.output]
        return [self._socket.fileno()] if self._socket else []

    def start(self) -> None:
        self._is_on = True
        self._connect()

    def stop(self) -> None:
        self._is_on = False
        self._hang_up()
        if copy := self._copy:
            self._end(copy)

    def attend(self, ready: set[int]) -> None:
        """Take the next step for whichever of `fds` is ready. This never waits."""
        if copy := self._copy:
            has_ended = copy.output in ready and not self._read(copy)
            if has_ended or time.monotonic() > copy.due:
                self._end(copy)
                self._reply(copy.question.size())
        elif self._socket is None:
            self._connect()
        elif self._socket.fileno() in ready:
            self._read_question(self._socket)

    def _connect(self) -> None:
        if not self._is_on or time.monotonic() < self._connect_at:
            return
        self._connect_at = time.monotonic() + CONNECT_EVERY
        self._socket = socket.socket(socket.AF_UNIX)
        try:
            self._socket.setblocking(False)
            hook.connect(self._socket, [self._link.path])
            self._socket.sendall(encode({"op": "run.questions", "run": self._link.run}))
        except OSError:
            self._hang_up()

    def _read_question(self, sock: socket.socket) -> None:
        """Read the daemon's question, and start a copy of the client to answer it.

        A question is one short write, and the next comes only after the reply.
        """
        wanted: dict[str, Any] = {}
        with suppress(OSError, *jsonl.UNREADABLE):
            wanted = _MESSAGE.decode(sock.recv(1 << 16))
        if wanted.get("agent") not in AGENTS:
            return self._hang_up()
        with suppress(OSError, ValueError):
            self._copy = self._start_copy(wanted["agent"], wanted["pid"], wanted["model"])
        return None if self._copy else self._reply(None)

    def _start_copy(self, agent: str, pid: int, model: str | None) -> _Copy | None:
        # From inside a sandbox a client sees other files, and its copy must not run outside.
        if pid not in self._tree.members() or _confinement(pid) != _confinement(os.getpid()):
            return None
        program = f"/proc/{pid}/exe"  # the same release, even if it has since updated itself
        client = RunningClient(os.readlink(program), arguments_of(pid), environment_of(pid))
        question = AGENTS[agent].windows.question(client, str(self._scratch()), model)
        if question is None:
            return None
        process = subprocess.Popen(
            [PROCESS_NAME, *question.args],
            executable=program,
            cwd=f"/proc/{pid}/cwd",
            env=question.env,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # so it cannot touch the terminal that the agent draws on
            preexec_fn=self._held.release_for_exec,
        )
        self._tree.note_helper(process)
        assert process.stdin
        assert process.stdout
        with suppress(BrokenPipeError), process.stdin:
            process.stdin.write(b"".join(map(encode, question.requests)))
        self._unread = b""
        return _Copy(question, process, process.stdout.fileno(), time.monotonic() + TIMEOUT)

    def _read(self, copy: _Copy) -> bool:
        """Read more of the copy's output. Returns False at its end."""
        more = os.read(copy.output, 1 << 16)
        *lines, self._unread = (self._unread + more).split(b"\n")
        for message in jsonl.readable(_MESSAGE, lines):
            copy.question.read(message)
        return bool(more)

    def _end(self, copy: _Copy) -> None:
        """End the copy by SIGTERM, as a client that is killed leaves lock files behind."""
        self._copy = None
        assert copy.process.stdout
        copy.process.stdout.close()
        if copy.process.returncode is None:
            kernel.send(copy.process.pid, signal.SIGTERM)

    def _reply(self, size: Size | None) -> None:
        with suppress(OSError):  # a lost daemon shows at the next read
            if self._socket:
                self._socket.sendall(encode(to_builtins(size)))

    def _hang_up(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None


def _confinement(pid: int) -> list[str]:
    """Return a process's root and namespaces, which differ from ours inside a sandbox."""
    return [os.readlink(f"/proc/{pid}/{part}") for part in ("root", "ns/mnt", "ns/net", "ns/user")]
