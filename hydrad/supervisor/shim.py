"""The shim: it stands in for an agent on a run's PATH, adds the hooks, and becomes the agent."""

import os
import sys
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NoReturn

from hydrad.agents.interface.agent import Agent
from hydrad.agents.interface.headless import Invocation
from hydrad.agents.interface.launching import Needs
from hydrad.agents.recognition import LAUNCHERS
from hydrad.errors import CannotGovern
from hydrad.protocol.display import printable
from hydrad.runs.endings import UNGOVERNED
from hydrad.supervisor import kernel, programs
from hydrad.supervisor.equip import agent_to_govern, callers_environment, equip
from hydrad.supervisor.host import hosts
from hydrad.supervisor.plan import NOT_FOUND, NOT_RUNNABLE
from hydrad.supervisor.strays import tell_of_refusal
from hydrad.supervisor.tree import execute


def main(run_folder: str, name: str, *arguments: str) -> None:
    held, needs = kernel.HeldSignals(), Needs.inherited(os.environ)
    held.release_for_exec()
    if (program := programs.find_for_shim(name)) is None:
        _fail(NOT_FOUND, f"{name} was not found")
    scratch = cache(lambda: Path(tempfile.mkdtemp(dir=run_folder)))
    try:
        command, host_for = [name, *arguments], hosts(scratch, held, _wait)
        agent = agent_to_govern(program, command, host_for)
        if agent and _should_wait(agent, command, needs):
            own_run = [sys.executable, "-Pm", "hydrad", "run", "--", program, *arguments]
            execute(own_run, callers_environment())
        equipped = equip(program, agent, Invocation(command), needs, host_for)
        argv, env = equipped.launch.argv, equipped.environment()
    except (CannotGovern, OSError) as error:
        if needs.hooks:
            tell_of_refusal(Path(run_folder), f"{name}: {error}")
            _fail(UNGOVERNED, f"cannot govern {name}: {error}")
        argv, env = [program, *arguments], callers_environment()
    try:
        execute(argv, env)
    except OSError as error:
        _fail(NOT_RUNNABLE, f"{name}: {error.strerror}")


def _should_wait(agent: Agent, command: Sequence[str], needs: Needs) -> bool:
    """Tell whether a script under `--max-wait` has started a headless agent with no run of its own.

    It is given one, since only a run can pause.
    """
    if "--max-wait" not in needs.flags or "HYDRAD_LEVEL" in os.environ:
        return False
    try:
        LAUNCHERS[agent].headless(command)
    except CannotGovern:
        return False
    return LAUNCHERS[agent].does_work(command)


def _wait(fd: int | None, seconds: float) -> bool:
    return bool(kernel.readable([] if fd is None else [fd], seconds))


def _fail(status: int, why: str) -> NoReturn:
    print(f"hydrad: {printable(why)}", file=sys.stderr)
    sys.exit(status)


if __name__ == "__main__":
    main(*sys.argv[1:])
