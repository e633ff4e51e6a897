"""What a run is asked to do, and how it turned out."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from hydrad.agents.launching import Needs
from hydrad.budget.limits import flags_of
from hydrad.budget.run import needs_hooks
from hydrad.budget.words import why_over
from hydrad.protocol import Message
from hydrad.protocol.records import RunLimits
from hydrad.system.files import as_text

STOPPED = 121
STOPPED_AT, COUNTER, DEADLINE, UNGOVERNED, NOT_RUNNABLE, NOT_FOUND = 122, 123, 124, 125, 126, 127


class Plan(NamedTuple):
    command: Sequence[str]
    limits: RunLimits
    stop_at: str | None = None
    advise: bool = False
    name: str | None = None
    handoffs: int = 0
    output: int = 1  # with hand-offs, a file that holds what the latest session has printed

    @property
    def program(self) -> str:
        """All that is ever stored of the command."""
        return as_text(os.path.basename(self.command[0].rstrip("/")))[:500]

    @property
    def has_budget(self) -> bool:
        """One of its own, that needs hooks."""
        return needs_hooks(self.limits, self.stop_at)

    @property
    def needs(self) -> Needs:
        """Its own, and those of the run that it is part of."""
        return Needs.inherited(os.environ, flags_of(self.limits, self.stop_at, self.advise))

    def why_nothing_counted(self, record: Message) -> str | None:
        """Of a script that called no hook and was charged nothing. None if no limit minds that."""
        if not record["sessions"]:
            return f"{self.program} started no agent that hydrad knows" if self.has_budget else None
        if needs_hooks(self.limits, None):  # `stop_at` has looked at each `record`
            return (
                f"{self.program} recorded its calls, but not what they used; "
                "give `hydrad record` a --spend, or use `run_charge`"
            )
        return None


class Outcome(NamedTuple):
    status: int
    why: str
    report: Message | None = None  # the `run_ended` event, if the run began
    cut_short: bool = False  # the command was ended by us, and may have left the terminal raw
    interrupted: bool = False  # it died of SIGINT

    def with_notes(self, notes: Sequence[str]) -> "Outcome":
        return self._replace(why="; ".join([self.why, *notes]))


def judge(record: Message, timed_out: bool, otherwise: Outcome) -> Outcome:
    """A limit that was reached outranks whatever else ended the command."""
    if timed_out and not why_over(record):
        record = record | {"exceeded": "deadline"}
    if (why := why_over(record)) is None:
        return otherwise
    if record["exceeded"]:
        return Outcome(DEADLINE if record["exceeded"] == "deadline" else COUNTER, why)
    return Outcome(
        {"user": STOPPED, "stop_at": STOPPED_AT, "parent": COUNTER}.get(
            record["stopped"], UNGOVERNED
        ),
        why,
    )
