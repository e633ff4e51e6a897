"""`--handoffs`: at `--stop-at` the agent writes a note, and a fresh session goes on from it.

The task and the notes are kept in memory. The daemon is told only that the next command has begun,
which moves the run's phase: see `hydrad.runs.phases`.
"""

import fcntl
import math
import os
import shutil
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from hydrad.agents.interface.headless import Invocation
from hydrad.agents.recognition import LAUNCHERS, agent_named
from hydrad.client.environment import without_additions
from hydrad.errors import CannotGovern
from hydrad.protocol import Message
from hydrad.runs.endings import STOPPED_AT, UNGOVERNED, why_over
from hydrad.runs.phases import Phase, State
from hydrad.supervisor import kernel
from hydrad.supervisor.link import Wait
from hydrad.supervisor.plan import Outcome, Plan

ASK_FOR_NOTE = (
    "This session's context is nearly full, and a fresh session will take over. It gets the "
    "original task and your reply, and nothing else. Use no tool. Reply with a hand-off note: what "
    "is done, what is left, and which files, commands and decisions matter."
)
BEFORE_NOTE = "An earlier session began this task, and left this note. Go on from where it stopped."


class Leg(NamedTuple):
    invocation: Invocation
    streams: Mapping[int, int] = {}  # the descriptors that stand in for its standard ones


class Handoffs:
    def __init__(self, plan: Plan, program: str) -> None:
        """Raises CannotGovern."""
        if (agent := agent_named(program)) is None:
            raise CannotGovern(f"--handoffs needs an agent as the command, not {plan.program}")
        self.leg = 0
        try:
            self._headless = LAUNCHERS[agent].headless(plan.command)
        except CannotGovern as error:
            raise CannotGovern(f"--handoffs {error}") from None
        self._plan = plan
        self._note = kernel.memory_file()
        self._input: int | None = None
        self._task = ""

    def first(self, wait: Wait) -> Leg:
        """Return the command as it was typed, with a copy of its input."""
        timeout = self._headless.input_timeout
        piped = _read_input(wait, timeout) if timeout and not os.isatty(0) else ""
        kernel.let_go_of([0])
        self._task = "\n\n".join(filter(None, (self._headless.task, piped)))
        if not self._task.strip():
            raise CannotGovern("--handoffs needs a task, as an argument or on stdin")
        return self._work(Invocation(self._plan.command, piped))

    def next(self, record: Message, exit_code: int | None) -> Leg | None:
        """Return the command that follows the one that has just ended, if any does."""
        phase = State.from_record(record).phase
        if phase is Phase.WRITING_NOTE:
            note = self._headless.answer_in(_text_in(self._note)).strip()
            if exit_code != 0 or not note:
                return None
            self.leg += 1
            return self._work(self._headless.afresh(f"{self._task}\n\n{BEFORE_NOTE}\n\n{note}\n"))
        if phase is not Phase.FULL or not record["sessions"]:
            return None
        self.leg += 1
        asking = self._headless.without_tools(record["sessions"][-1], ASK_FOR_NOTE)
        return self._leg(asking, {1: _emptied(self._note)})

    def _work(self, invocation: Invocation) -> Leg:
        held_back = {} if self._headless.streams else {1: _emptied(self._plan.output)}
        return self._leg(invocation, held_back)

    def _leg(self, invocation: Invocation, output: Mapping[int, int]) -> Leg:
        """Return a command whose whole input is ready before it starts."""
        added = self._headless.input_variables(without_additions(dict(os.environ)))
        invocation = invocation._replace(env={**invocation.env, **added})
        return Leg(invocation, {0: self._feed(invocation.stdin), **output})

    def _feed(self, text: str) -> int:
        if self._input is not None:
            os.close(self._input)
        self._input = _readable(text.encode(errors="surrogateescape"))
        return self._input


def without_note(record: Message, outcome: Outcome) -> Outcome:
    """Return the outcome of a run that ended with no note: it is at `--stop-at` after all."""
    why = why_over(record | {"exceeded": None, "stopped": "stop_at"})
    return Outcome(
        STOPPED_AT, f"{why} ({outcome.why})" if outcome.status == UNGOVERNED else f"{why}"
    )


def print_output(output: int) -> None:
    """Print the last session's output as the run's. Two JSON results, say, would be no JSON."""
    with (
        open(output, "rb") as held,
        suppress(OSError),
        open(1, "wb", closefd=False) as stdout,
    ):
        held.seek(0)
        shutil.copyfileobj(held, stdout)


def _read_input(wait: Wait, patience: float) -> str:
    pieces, give_up_at = [], time.monotonic() + patience
    while (left := give_up_at - time.monotonic()) > 0:
        if wait(0, left):
            if not (piece := os.read(0, 1 << 16)):
                break
            pieces.append(piece)
            give_up_at = math.inf
    return b"".join(pieces).decode(errors="surrogateescape")


def _readable(data: bytes) -> int:
    """Return input as a pipe if it fits in one.

    A client that waits only briefly may miss a file.
    """
    reading, writing = os.pipe()
    with open(writing, "wb") as pipe, suppress(OSError):
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, len(data))
        pipe.write(data)
        return reading
    os.close(reading)
    with open(file := kernel.memory_file(), "wb", closefd=False) as filling:
        filling.write(data)
        filling.seek(0)
    return file


def _emptied(file: int) -> int:
    os.ftruncate(file, 0)
    os.lseek(file, 0, os.SEEK_SET)
    return file


def _text_in(file: int) -> str:
    return os.pread(file, os.fstat(file).st_size, 0).decode(errors="replace")
