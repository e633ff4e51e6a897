"""What a run is asked to do, and how it turned out."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from hydrad.agents.interface.launching import Needs
from hydrad.budget.limits import flags_of
from hydrad.protocol import Message
from hydrad.protocol.records import RunLimits
from hydrad.runs.endings import Exit, ending_of
from hydrad.runs.ids import needs_hooks
from hydrad.system.files import as_text

NOT_RUNNABLE, NOT_FOUND = 126, 127  # exit statuses, as in a shell


class Plan(NamedTuple):
    command: Sequence[str]
    limits: RunLimits
    stop_at: str | None = None
    advise: bool = False
    name: str | None = None
    handoffs: int = 0
    max_wait: float | None = None
    resume: bool = False
    output: int = 1  # a file that holds back what an attempt prints, in case another follows

    @property
    def program(self) -> str:
        """The command's file name, which is all that is ever stored of the command."""
        return as_text(os.path.basename(self.command[0].rstrip("/")))[:500]

    @property
    def has_budget(self) -> bool:
        """Whether the run has a limit of its own that needs hooks."""
        return needs_hooks(self.limits, self.stop_at)

    @property
    def needs(self) -> Needs:
        """What the run's agents must provide, for it and for the runs above it."""
        flags = flags_of(self.limits, self.stop_at, self.advise)
        if self.max_wait is not None:
            flags.append("--max-wait")
        return Needs.inherited(os.environ, flags)

    @property
    def flag_for_attempts(self) -> str | None:
        """The first of the run's flags that could start an agent a second time."""
        given = {
            "--handoffs": self.handoffs > 0,
            "--max-wait": self.max_wait is not None,
            "--resume": self.resume,
        }
        return next((flag for flag, is_given in given.items() if is_given), None)

    def why_nothing_counted(self, record: Message) -> str | None:
        """Explain why a script counted nothing, or return None if no limit depends on that."""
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
    was_done: bool = False  # `--resume` found nothing to do, and `report` is the earlier run's

    def with_notes(self, notes: Sequence[str]) -> "Outcome":
        return self._replace(why="; ".join([self.why, *notes]))

    def as_exit(self, is_stopped: bool) -> Exit:
        """Return what the daemon is told. `is_stopped` means that a signal has ended the run."""
        return Exit(self.status, self.why, "stopped" if is_stopped else None)


def judge(record: Message, timed_out: bool, otherwise: Outcome) -> Outcome:
    """Return a run's outcome. A reason to stop outranks whatever else ended the command."""
    ending = ending_of(record)
    if ending is None and timed_out:
        ending = ending_of(record | {"exceeded": "deadline"})
    return Outcome(ending.status, ending.words) if ending else otherwise
