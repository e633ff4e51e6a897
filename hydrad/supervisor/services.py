"""Keeping a run apart from the clients' shared services, which also work for other people.

A run's agents are told not to use one. A command that is about the service itself, such as a list
of its jobs, runs without the run's variables, so a service that it starts is no part of the run.
A job that the run gives to a service even so cannot be held, and is stopped.
"""

import os
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from hydrad.agents.interface.agent import Agent
from hydrad.agents.interface.launching import Needs
from hydrad.agents.interface.serving import Job
from hydrad.agents.services import OUTSIDE, SERVICES, is_from_service, service_running
from hydrad.client.environment import without_additions
from hydrad.errors import CannotGovern
from hydrad.supervisor import programs
from hydrad.supervisor.kernel import HeldSignals
from hydrad.system.processes import arguments_of, descendants_of, environment_of

STOP_TIMEOUT = 20.0
WORK_HAS_LEFT = "no limit holds in a client's shared service"


def is_service_command(agent: Agent, argv: Sequence[str], needs: Needs) -> bool:
    """Tell whether a command is to run outside the run. Raises CannotGovern if it may not run."""
    if (service := agent.service) is None or not service.is_command(argv):
        return False
    if service.is_process(argv):
        raise CannotGovern(f"{agent.title}'s shared service works for others too; start it alone")
    if needs.gate and service.hides_work(argv):
        raise CannotGovern(f"it hands work to {agent.title}'s shared service, out of a run's reach")
    return True


def outside_run(env: Mapping[str, str]) -> dict[str, str]:
    """Return an environment as it would be with no run. Its daemon stays the same."""
    plain = without_additions(dict(env))
    if "PATH" in plain:
        folders = plain["PATH"].split(os.pathsep)
        plain["PATH"] = os.pathsep.join(x for x in folders if os.path.basename(x) != programs.SHIMS)
    return {x: y for x, y in plain.items() if x == "HYDRAD_SOCKET" or not x.startswith("HYDRAD_")}


def forget_service_variables() -> None:
    """Drop what this process has from a shared service above it, before it starts a run."""
    os.environ.pop(OUTSIDE, None)
    if (run := os.environ.get("HYDRAD_RUN")) and is_from_service(run, os.getpid()):
        plain = outside_run(os.environ)
        os.environ.clear()
        os.environ.update(plain)


def is_outside(pid: int) -> bool:
    """Tell whether a process is a service's command, or has been started by one."""
    return OUTSIDE in environment_of(pid)


def others_among(pids: Sequence[int]) -> set[int]:
    """Return those of a run's processes that are a shared service, or the work of one."""
    roots = [pid for pid in pids if _is_of_service(pid)]
    return {*roots, *(x.pid for x in descendants_of(*roots))} if roots else set()


def _is_of_service(pid: int) -> bool:
    """Know a service by its arguments, or as having detached from a service's command.

    The second also finds what a job has left running, which no longer descends from the service.
    """
    with suppress(ProcessLookupError):
        if (session := environment_of(pid).get(OUTSIDE)) and session != str(os.getsid(pid)):
            return True
    return service_running(arguments_of(pid)) is not None


def has_jobs(folder: Path | None) -> bool:
    """Tell whether a service has a job of the run whose files are in `folder`."""
    return bool(_jobs(folder))


def stop_jobs(folder: Path | None, held: HeldSignals) -> list[str]:
    """Stop the jobs that a run has given to services, and return a few words on each."""
    return [
        f"its background job {job.id} in {agent.title} "
        f"{'was' if _stop(job, held) else 'could not be'} stopped"
        for agent, job in _jobs(folder)
    ]


def unexpected_services() -> list[str]:
    """Return a few words on each service that this process's descendants started past the shims."""
    pids = (process.pid for process in descendants_of(os.getpid()))
    found = ((service_running(arguments_of(pid)), pid) for pid in pids)
    titles = {agent.title for agent, pid in found if agent and not is_outside(pid)}
    return [f"it started that of {title}, which is left running" for title in sorted(titles)]


def _jobs(folder: Path | None) -> list[tuple[Agent, Job]]:
    if folder is None:  # then no agent was given the run's hooks
        return []
    return [
        (agent, job)
        for agent, service in SERVICES.items()
        for job in service.jobs_with(folder, agent.home)
    ]


def _stop(job: Job, held: HeldSignals) -> bool:
    """Have the client stop a job, and wait for that. The service may restart one that is killed."""
    give_up_at = time.monotonic() + STOP_TIMEOUT
    with suppress(OSError, subprocess.SubprocessError):
        subprocess.run(
            [f"/proc/{job.process.pid}/exe", *job.stop],
            env=outside_run(os.environ),
            input=b"",
            capture_output=True,
            timeout=STOP_TIMEOUT,
            start_new_session=True,
            preexec_fn=held.release_for_exec,
            check=True,
        )
        while job.process.is_alive() and time.monotonic() < give_up_at:
            time.sleep(0.05)
    return not job.process.is_alive()
