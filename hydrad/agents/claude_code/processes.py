"""`sessions/<pid>.json`, in which each running Claude Code says what it is doing."""

import glob
import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.json import Decoder

from hydrad.agents.interface.presence import Presence, ProcessFiles
from hydrad.protocol.bounds import EpochMilliseconds, Id
from hydrad.sessions.observations import Turn, TurnState
from hydrad.system import jsonl
from hydrad.system.processes import Process
from hydrad.system.times import to_text

_STATES: dict[str | None, TurnState] = {
    "busy": "working",
    "shell": "working",  # the turn is over, and a command goes on in the background
    "waiting": "waiting",
    "idle": "ready",
}


class _File(Struct, rename="camel"):
    pid: Annotated[int, Meta(ge=1, lt=2**31)]
    session_id: Id
    proc_start: Annotated[str, Meta(max_length=40)] | None = None
    pid_domain: str | None = None
    status: str | None = None
    status_updated_at: EpochMilliseconds | None = None
    updated_at: EpochMilliseconds = 0


_FILE = Decoder(_File)


class SessionFiles(ProcessFiles):
    folder = "sessions"

    def matches(self, file_name: str) -> bool:
        return file_name.endswith(".json") and file_name.removesuffix(".json").isdecimal()

    def read(self, content: bytes) -> Presence:
        file, turn = jsonl.decode(_FILE, content), None
        if state := _STATES.get(file.status):
            time = to_text((file.status_updated_at or file.updated_at) / 1000)
            # A server that was left running is no sign of a stall.
            turn = Turn(time, state, may_be_over=file.status == "shell")
        return Presence(file.session_id, turn, _process(file))

    def find_transcript(self, root: str, session: str) -> str | None:
        if "/" in session or "\0" in session:
            return None
        return next(glob.iglob(f"{glob.escape(root)}/*/{glob.escape(session)}.jsonl"), None)


def _process(file: _File) -> Process | None:
    """A container or another machine may share the folder, and its pids mean nothing here."""
    if not (file.proc_start and file.proc_start.isdecimal()):
        return None
    process = Process(file.pid, int(file.proc_start))
    # Whatever the file says of its domain, the same pid with the same start is the same process.
    return process if file.pid_domain == own_domain() or process.is_alive() else None


@cache
def own_domain() -> str:
    """As the client spells it."""
    machine = namespace = ""
    with suppress(OSError, ValueError):
        machine = Path("/etc/machine-id").read_text().strip()
    with suppress(OSError):
        namespace = os.readlink("/proc/self/ns/pid")
    return f"linux:{machine}:{namespace}"
