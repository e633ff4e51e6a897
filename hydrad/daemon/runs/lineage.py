"""How deep a process stands in a run's tree of agents."""

from hydrad.runs.run import Run
from hydrad.system.processes import Process, ancestors_of


def level_of(process: Process | None, run: Run, told: int) -> int:
    """Return how many agents of a run stand above a process. `told` is what its environment says.

    The environment knows of a process that has left its parent. The ancestors know of one that
    was started with no word to us, and of the subagent that started it.
    """
    for ancestor in ancestors_of(process.pid) if process else ():
        if agents := [member for member in run.members.values() if member.client == ancestor]:
            at_work = [member for member in agents if member.running_tools > member.spawning]
            return max(min(member.depth for member in at_work or agents) + 1, told)
    return told
