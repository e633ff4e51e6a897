"""A task is a run together with the runs that it resumes. These functions take runs' records."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

_Run = Mapping[str, Any]


class Task(NamedTuple):
    """A run and the runs that it resumes, shown as one piece of work."""

    attempts: list[_Run]  # oldest first
    parent: str | None  # the latest attempt at the task that it is part of, if that is listed

    @property
    def latest(self) -> _Run:
        """The attempt that stands for the task, as its counters include the earlier ones'."""
        return self.attempts[-1]


def tasks_of(runs: Sequence[_Run]) -> list[Task]:
    """Group runs into tasks, in the order of each one's latest attempt."""
    resumed = {run.get("resumes") for run in runs}
    earlier = {run["run"]: run for run in runs if run["run"] in resumed}
    chains = []
    for run in runs:
        if run["run"] not in resumed:
            chain = [run]
            while before := earlier.pop(chain[0].get("resumes"), None):
                chain.insert(0, before)
            chains.append(chain)
    latest = {attempt["run"]: chain[-1]["run"] for chain in chains for attempt in chain}
    return [Task(chain, latest.get(chain[-1]["parent"])) for chain in chains]


def total_cost(runs: Sequence[_Run]) -> float:
    """Return what these runs cost, each dollar once.

    A run's cost includes that of the runs inside it, and that of the run that it resumes.
    """
    costs = {run["run"]: run["counters"].get("cost", 0.0) for run in runs}
    outermost = (run for run in runs if run["parent"] not in costs)
    return float(sum(max(costs[x["run"]] - costs.get(x.get("resumes"), 0), 0) for x in outermost))
