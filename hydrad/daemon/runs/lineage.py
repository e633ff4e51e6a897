"""How deep a process stands in a run's tree of agents."""

from hydrad.runs.run import Run
from hydrad.system.processes import Process, ancestors_of


def level_of(process: Process | None, run: Run, told: int) -> int:
    """Return how many agents of a run stand above a process. `told` is what its environment says.

    Both sources are needed. The environment is right for a process that has detached from its
    parent. The ancestors are right for one that was started without our variables, or by a
    subagent.
    """
    for ancestor in ancestors_of(process.pid) if process else ():
        if agents := [member for member in run.members.values() if member.client == ancestor]:
            at_work = [member for member in agents if member.running_tools > member.spawning]
            return max(min(member.depth for member in at_work or agents) + 1, told)
    return told
