"""This machine, as an agent's launcher sees it (`hydrad.agents.interface.launching.Host`)."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from msgspec.json import Decoder

from hydrad.agents.interface.agent import Agent
from hydrad.agents.interface.launching import StillStarting
from hydrad.client.environment import FileHost
from hydrad.protocol import encode
from hydrad.supervisor.kernel import HeldSignals
from hydrad.supervisor.link import Wait
from hydrad.supervisor.tree import GENTLE_FOR
from hydrad.system import jsonl

PROBE_TIMEOUT = 90.0  # seconds; after that the client is started without the answer
FIRST_LINES = 100
LONGEST_LINE = 1 << 24


HostFor = Callable[[Agent, Mapping[str, str]], "LocalHost"]


def hosts(
    scratch: Callable[[], Path],
    held: HeldSignals,
    wait: Wait,
    run_variables: Mapping[str, str] = {},
) -> HostFor:
    """Return a function that makes a host for any agent and environment.

    `run_variables` are those that the run will add to that environment.
    """
    return lambda agent, environ: LocalHost(agent, environ, scratch, held, wait, run_variables)


class LocalHost(FileHost):
    def __init__(
        self,
        agent: Agent,
        environ: Mapping[str, str],
        scratch: Callable[[], Path],
        held: HeldSignals,
        wait: Wait,
        run_variables: Mapping[str, str],
    ) -> None:
        super().__init__(agent, environ, scratch, run_variables)
        self._held, self._wait = held, wait

    def work_in(self, cwd: str) -> None:
        self.cwd = cwd

    def output(self, argv: Sequence[str]) -> str:
        """Return the first line that a command prints, or nothing at the timeout."""
        with suppress(StillStarting), closing(self._probe(argv, b"")) as lines:
            return next(lines, b"").decode(errors="replace")
        return ""

    def prints(self, argv: Sequence[str], text: str) -> bool:
        """Tell whether a command prints some text, on either stream, in its first lines.

        One that is still silent at the timeout may yet do so, and counts as if it had.
        """
        is_silent = True
        with closing(self._probe(argv, b"", errors=subprocess.STDOUT)) as lines:
            try:
                for line in islice(lines, FIRST_LINES):
                    if text.encode() in line:
                        return True
                    is_silent = False
            except StillStarting:
                return is_silent
        return False

    def ask(
        self,
        argv: Sequence[str],
        requests: Sequence[dict[str, Any]],
        is_answer: Callable[[dict[str, Any]], bool],
        env: Mapping[str, str] | None = None,
    ) -> dict[str, Any] | None:
        """Send JSON lines to a command, and return the first reply that `is_answer` accepts."""
        with closing(self._probe(argv, b"".join(map(encode, requests)), env)) as lines:
            return next(filter(is_answer, jsonl.readable(Decoder(dict[str, Any]), lines)), None)

    def _probe(
        self,
        argv: Sequence[str],
        given: bytes,
        env: Mapping[str, str] | None = None,
        errors: int = subprocess.DEVNULL,
    ) -> Generator[bytes, None, None]:
        """Run a command, and yield its lines of output. Raises StillStarting at the timeout.

        The command is in our process tree, so the run's deadline and signals end it too.
        """
        deadline, unread = time.monotonic() + PROBE_TIMEOUT, b""
        try:
            probe = subprocess.Popen(
                argv,
                bufsize=0,
                env=env or self.environ,
                stdin=subprocess.PIPE if given else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
                start_new_session=True,
                preexec_fn=self._held.release_for_exec,
            )
        except OSError:  # the command will fail in the same way, and be reported then
            return
        try:
            assert probe.stdout
            if probe.stdin:
                with suppress(BrokenPipeError):
                    probe.stdin.write(given)
            while (left := deadline - time.monotonic()) > 0:
                if self._wait(probe.stdout.fileno(), left):
                    if not (more := probe.stdout.read(1 << 16)) or len(unread) > LONGEST_LINE:
                        yield unread
                        return
                    *lines, unread = (unread + more).split(b"\n")
                    yield from lines
            raise StillStarting
        finally:
            for pipe in filter(None, (probe.stdin, probe.stdout)):
                pipe.close()
            _end(probe)


def _end(probe: subprocess.Popen[bytes]) -> None:
    """End a probe, by SIGTERM first: a client that is killed may leave a lock behind."""
    for number in signal.SIGTERM, signal.SIGKILL:
        with suppress(OSError):
            os.killpg(probe.pid, number)
        with suppress(subprocess.TimeoutExpired):
            probe.wait(GENTLE_FOR)
