"""Making a command ready for a run, so that every agent that it starts calls hydrad's hooks."""

import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from hydrad import hook
from hydrad.agents.interface.agent import Agent
from hydrad.agents.interface.headless import Invocation
from hydrad.agents.interface.launching import LAUNCHED, Host, Launch, Needs
from hydrad.agents.recognition import LAUNCHERS, agent_named, is_client
from hydrad.agents.services import OUTSIDE
from hydrad.client.environment import removable, without_additions
from hydrad.client.upgrades import shell_lines
from hydrad.supervisor import programs, services
from hydrad.supervisor.host import HostFor
from hydrad.system.processes import environment_of


class Equipped(NamedTuple):
    """A command with hydrad's hooks added, and its environment."""

    launch: Launch
    agent: Agent | None
    env: dict[str, str]

    def environment(self, run_variables: Mapping[str, str] = {}) -> dict[str, str]:
        """Return the whole environment. Call this in the process that will become the command."""
        env = _marked(self.env, self.agent) if self.agent else self.env
        if OUTSIDE not in env:
            env = {**env, **run_variables}
        if "/" in (program := self.launch.argv[0]) and agent_named(program):
            return env | {programs.STARTED: f"{os.getpid()} {program}"}
        return env


def is_chore(program: str, argv: Sequence[str]) -> bool:
    """Tell whether a command is a client's that calls no model, such as `--help` or a login."""
    agent = agent_named(program)
    return agent is not None and not LAUNCHERS[agent].does_work(argv)


def agent_to_govern(program: str, argv: Sequence[str], host_for: HostFor) -> Agent | None:
    """Return the agent that a command sets to work, or whose shared service it is about.

    Returns None for any other chore, and for any other program.
    """
    if (agent := agent_named(program)) is None:
        return None
    if is_chore(program, argv) and not (agent.service and agent.service.is_command(argv)):
        return None
    host = host_for(agent, without_additions(callers_environment()))
    return agent if is_client(agent, program, host.prints) else None


def equip(
    program: str, agent: Agent | None, invocation: Invocation, needs: Needs, host_for: HostFor
) -> Equipped:
    """Add hydrad's hooks to a command, or raise CannotGovern.

    `program` is the file that the command names, and `agent` is from `agent_to_govern`.
    """
    command = invocation.argv
    env = without_additions(callers_environment()) | dict(invocation.env)
    if agent and services.is_service_command(agent, command, needs):
        return _outside([program, *command[1:]], agent, needs, host_for(agent, env))
    added: dict[str, str] = {}
    for other, launcher in LAUNCHERS.items():
        is_possible = needs.hooks or programs.find(launcher.programs[0])
        if other is not agent and is_possible and launcher.may_inherit(() if agent else command):
            added |= launcher.inherited(needs, host_for(other, env))
        if other.service and (other is agent or is_possible):
            added |= other.service.switched_off
    if agent:
        if agent.support:
            agent.support.check(needs.flags)
        host = host_for(agent, _marked(env, agent))
        launch = LAUNCHERS[agent].launch([program, *command[1:]], needs, host)
        env["HYDRAD_LEVEL"] = str(hook.level(unset=-1) + (not _is_same_agent_again(agent, program)))
    else:
        launch = Launch([program if agent_named(program) else command[0], *command[1:]])
        launch = launch._replace(can_stop=False)
    return Equipped(launch, agent, env | removable(added | dict(launch.env), env))


def _outside(argv: list[str], agent: Agent, needs: Needs, host: Host) -> Equipped:
    """Prepare a command of a shared service: only the jobs that it starts are the run's."""
    assert agent.service
    ours = LAUNCHERS[agent].inherited(needs, host)
    for_jobs = {name: ours[name] for name in agent.service.job_variables}
    env = services.outside_run(host.environ) | for_jobs | {OUTSIDE: str(os.getsid(0))}
    return Equipped(Launch(argv, can_stop=False), None, env)


def put_shims(scratch: Callable[[], Path], run_variables: Mapping[str, str]) -> dict[str, str]:
    """Write a shim for each agent on PATH, and return a PATH that finds the shims first."""
    installed = installed_agents()
    if not installed:
        return {}
    (folder := scratch() / programs.SHIMS).mkdir(exist_ok=True)
    # A script may hand on nothing but PATH.
    defaults = "".join(
        f'[ -n "${name}" ] || export {name}={shlex.quote(value)}\n'
        for name, value in run_variables.items()
    )
    for name in installed:
        start = shell_lines("hydrad.supervisor.shim", [str(scratch()), name])
        (folder / name).write_bytes(os.fsencode(f"#!/bin/sh\n{defaults}{start}"))
        (folder / name).chmod(0o700)
    return {"PATH": os.pathsep.join([str(folder), *os.get_exec_path()])}


def installed_agents() -> list[str]:
    names = (launcher.programs[0] for launcher in LAUNCHERS.values())
    return [name for name in names if programs.find(name)]


def callers_environment() -> dict[str, str]:
    """Return the environment without the LC_CTYPE that Python sets for itself in the C locale."""
    given = environment_of(os.getpid())
    environment = {name: value for name, value in os.environ.items() if name != "LC_CTYPE"}
    return environment | {name: given[name] for name in given.keys() & {"LC_CTYPE"}}


def _is_same_agent_again(agent: Agent, program: str) -> bool:
    """Tell whether a user's wrapper has come back through the shim, and so is no second agent."""
    script = programs.calling_script()
    is_in_wrapper = bool(script and not programs.is_same(script, program))
    pids = [os.getpid(), os.getppid()] if is_in_wrapper else [os.getpid()]
    return os.environ.get(LAUNCHED) in [f"{agent.name} {pid}" for pid in pids]


def _marked(env: Mapping[str, str], agent: Agent) -> dict[str, str]:
    """Return an environment that says that hydrad launched this process as that agent."""
    return {**env, LAUNCHED: f"{agent.name} {os.getpid()}"}
