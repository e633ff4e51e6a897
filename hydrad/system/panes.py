"""Finding the tmux pane that a process is shown in."""

import os
from contextlib import suppress
from typing import NamedTuple

from hydrad.system.processes import environment_of, stat_of


class Pane(NamedTuple):
    id: str  # such as %4, which every tmux server counts up from %0
    socket: str  # of its server
    pid: int  # of the process that tmux started in it


def pane_of(pid: int) -> Pane | None:
    """Return the pane whose terminal a process reads or writes.

    Its own TMUX_PANE proves nothing, as editors, services and other agents pass that on. So the
    variables come from the leader of its terminal, and count only if that is the server's child.
    """
    own = stat_of(pid)
    if not (own and own.terminal and _has_stream_on(pid, own.terminal)):
        return None
    if (leader := stat_of(own.session)) is None:
        return None
    environment = environment_of(own.session)
    socket, _, server = environment.get("TMUX", "").rpartition(",")[0].rpartition(",")
    name = environment.get("TMUX_PANE", "")
    if server == str(leader.parent) and name.startswith("%") and name[1:].isdecimal():
        return Pane(name, socket, own.session)
    return None


def _has_stream_on(pid: int, terminal: int) -> bool:
    for descriptor in range(3):
        with suppress(OSError):
            if os.stat(f"/proc/{pid}/fd/{descriptor}").st_rdev == terminal:
                return True
    return False
