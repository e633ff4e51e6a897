"""Claude Code's background service, which `/bg`, the left arrow and `claude agents` start."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from types import MappingProxyType
from typing import Annotated

from msgspec import Meta, Struct, field
from msgspec.json import Decoder

from hydrad.agents.interface.serving import Job, Service
from hydrad.system import jsonl
from hydrad.system.files import read_document
from hydrad.system.processes import Process

_PLUGIN_DIRS = "CLAUDE_CODE_PLUGIN_DIRS"
_COMMANDS = "agents", "attach", "daemon", "kill", "logs", "respawn", "rm", "stop"


class _Dispatch(Struct):
    source: str = ""
    env: dict[str, object] = {}


class _Worker(Struct, rename="camel"):
    pid: Annotated[int, Meta(ge=0, lt=2**31)] = 0
    proc_start: Annotated[str, Meta(pattern=r"^[0-9]{0,20}$")] = ""
    dispatch: _Dispatch = field(default_factory=_Dispatch)


class _Roster(Struct):
    workers: dict[str, _Worker] = {}


_ROSTER = Decoder(_Roster)


class BackgroundService(Service):
    switched_off = MappingProxyType({"CLAUDE_CODE_DISABLE_AGENT_VIEW": "1"})
    job_variables = (_PLUGIN_DIRS,)

    def is_process(self, argv: Sequence[str]) -> bool:
        """Know the service, and the host of each job's terminal, which outlives its restarts."""
        is_claude = bool(argv) and "claude" in argv[0]  # its file may be named for its version
        return is_claude and ([*argv[1:3]] == ["daemon", "run"] or "--bg-pty-host" in argv[1:2])

    def is_command(self, argv: Sequence[str]) -> bool:
        return any(word in _COMMANDS for word in argv[1:2])

    def jobs_with(self, folder: Path, home: Path) -> list[Job]:
        jobs = []
        with suppress(OSError, *jsonl.UNREADABLE):
            roster = jsonl.decode(_ROSTER, read_document(home / "daemon/roster.json"))
            for name, worker in roster.workers.items():
                plugins = worker.dispatch.env.get(_PLUGIN_DIRS)
                process = Process(worker.pid, int(worker.proc_start or -1))
                # The agent view keeps a session ready, which has no state until it gets a prompt.
                has_state = (home / "jobs" / name / "state.json").exists()
                is_job = has_state or worker.dispatch.source != "spare"
                if is_job and f":{folder}/" in f":{plugins}" and process.is_alive():
                    jobs.append(Job(name, process, ("stop", name)))
        return jobs
