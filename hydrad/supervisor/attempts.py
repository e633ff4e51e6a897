"""The commands of a run that goes on in another process: after a hand-off, a pause or `--resume`.

Each is made from the user's own command, with its flags. The task and the notes are kept in memory,
and reach the agent on its standard input.
"""

import os
from collections.abc import Mapping
from typing import NamedTuple

from hydrad.agents.interface.headless import Headless, Invocation
from hydrad.client.environment import without_additions
from hydrad.errors import CannotGovern
from hydrad.protocol import Message
from hydrad.runs.endings import STOPPED_AT, UNGOVERNED, why_over
from hydrad.runs.phases import Phase, State
from hydrad.supervisor import kernel, streams
from hydrad.supervisor.link import Link, Wait
from hydrad.supervisor.plan import Outcome, Plan

ASK_FOR_NOTE = (
    "This session's context is nearly full, and a fresh session will take over. It gets the "
    "original task and your reply, and nothing else. Use no tool. Reply with a hand-off note: what "
    "is done, what is left, and which files, commands and decisions matter."
)
BEFORE_NOTE = "An earlier session began this task, and left this note. Go on from where it stopped."
GO_ON = (
    "This session was interrupted, and whatever held it up is over. Go on with the task from where "
    "you stopped. A tool that gave no result may or may not have run. Do not redo what is done."
)

_NO_WORK = 0, 0


class Attempt(NamedTuple):
    """One start of the agent's command."""

    invocation: Invocation
    is_note: bool = False  # its output is the note for a hand-off
    opening_prompt: str | None = None  # set if it begins a session


class Attempts:
    def __init__(self, plan: Plan, headless: Headless, link: Link, wait: Wait) -> None:
        """Take the task from the command and from standard input. Raises CannotGovern."""
        self._plan, self._headless, self._link = plan, headless, link
        self._note = kernel.memory_file()
        self._input: int | None = None
        timeout = headless.input_timeout
        piped = streams.read_input(wait, timeout) if timeout and not os.isatty(0) else ""
        self._task = "\n\n".join(filter(None, (headless.task, piped)))
        if not self._task.strip():
            raise CannotGovern("needs a task, as an argument or on stdin")
        kernel.release_descriptors([0])
        # The attempt that began the current session, and the run's work before that.
        self._opening = Attempt(Invocation(plan.command, piped), opening_prompt=self._task)
        self._work_before = _NO_WORK

    def going_on(self) -> Attempt:
        """Return the attempt that continues the task, or begins it if nothing is done yet.

        Until a session has had a response, its client may not have kept the prompt. So the attempt
        that began it is made again.
        """
        session, opening = self._link.last_session, self._opening
        has_worked = _work_in(self._link.record) != self._work_before
        if has_worked and session and session["exists"]:
            return Attempt(self._headless.resumed(session["id"], GO_ON))
        if has_worked:
            gone = f"the session {session['id']} is gone" if session else "no session is known"
            streams.say(f"{gone}, so the task starts afresh, with its counters")
        if not (session and any(session["id"] in word for word in opening.invocation.argv)):
            return opening
        # The command names that session, and a client begins none under an id that is taken.
        prompt = opening.opening_prompt or ""
        if session["exists"]:
            return Attempt(self._headless.resumed(session["id"], prompt))
        return Attempt(self._headless.afresh(prompt), opening_prompt=prompt)

    def handing_off(self, exit_code: int | None) -> Attempt | None:
        """Return the next attempt of a hand-off; None if none is under way, or if it has failed."""
        record = self._link.record
        phase = State.from_record(record).phase
        if phase is Phase.FULL and record["sessions"]:
            asking = self._headless.without_tools(record["sessions"][-1], ASK_FOR_NOTE)
            return Attempt(asking, is_note=True)
        if phase is Phase.WRITING_NOTE and exit_code == 0:
            note = self._headless.answer_in(streams.text_in(self._note)).strip()
            prompt = f"{self._task}\n\n{BEFORE_NOTE}\n\n{note}\n"
            return Attempt(self._headless.afresh(prompt), opening_prompt=prompt) if note else None
        return None

    def prepare(self, attempt: Attempt) -> tuple[Invocation, Mapping[int, int]]:
        """Return the command of an attempt that is about to start, and its standard descriptors.

        Its whole input is ready before it starts.
        """
        if attempt.opening_prompt is not None:
            self._opening, self._work_before = attempt, _work_in(self._link.record)
        if self._input is not None:
            os.close(self._input)
        self._input = streams.as_input(attempt.invocation.stdin)
        descriptors = {0: self._input}
        if attempt.is_note or not self._headless.streams:
            descriptors[1] = streams.emptied(self._note if attempt.is_note else self._plan.output)
        invocation = attempt.invocation
        if self._link.record["max_wait"] is not None:
            invocation = self._headless.with_bounded_retries(invocation)
        added = self._headless.input_variables(without_additions(dict(os.environ)))
        return invocation._replace(env={**invocation.env, **added}), descriptors


def without_note(record: Message, outcome: Outcome) -> Outcome:
    """Return the outcome of a run that ended with no note: it is at `--stop-at` after all."""
    why = why_over(record | {"exceeded": None, "stopped": "stop_at"})
    return Outcome(
        STOPPED_AT, f"{why} ({outcome.why})" if outcome.status == UNGOVERNED else f"{why}"
    )


def _work_in(record: Message) -> tuple[int, int]:
    """Return the counters that a response moves. Some providers report no tokens."""
    return record["counters"]["steps"], record["counters"].get("tokens", 0)
