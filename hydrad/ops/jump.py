"""Going to the tmux pane of a session."""

import os
import shlex
import subprocess
from collections.abc import Iterable
from typing import NamedTuple

from hydrad.errors import HydradError
from hydrad.protocol.display import Record, project, short_id
from hydrad.protocol.records import NEEDS_A_PERSON
from hydrad.system.panes import Pane, pane_of

TIMEOUT = 5.0


class Arrival(NamedTuple):
    """What came of selecting a pane."""

    words: str
    attach: list[str] | None = None  # the command that shows it, if no terminal does


def neediest(sessions: Iterable[Record]) -> Record:
    """Return the session that needs a person most, preferring those that have a pane.

    Of equals, that is the one that has waited longest. If none needs a person, it is the one whose
    turn ended last.
    """
    sessions = sorted(sessions, key=lambda x: x.get("activity_since") or "")
    needy = [x for name in NEEDS_A_PERSON for x in sessions if x.get("activity") == name]
    ready = [x for x in reversed(sessions) if x.get("activity") == "ready" and not x["parent"]]
    if not (candidates := needy or ready):
        raise HydradError("no session needs you. Name one that `hydrad status` lists")
    return next((x for x in candidates if x.get("pane")), candidates[0])


def select_pane(session: Record) -> Arrival:
    """Select a session's pane, and show it in a terminal that is attached to its server."""
    name = f"{session['agent']} {short_id(session['session'])}"
    name += f" in {folder}" if (folder := project(session)) else ""
    if not session.get("pane"):
        raise HydradError(f"{name} is not known to run in a tmux pane")
    pane = pane_of(session["pid"])  # the record does not say which server the id belongs to
    if pane is None or pane.id != session["pane"]:
        raise HydradError(f"{name} has left its pane")
    about = "display-message", "-p", "-t", pane.id, "#{pane_pid} #{session_attached}"
    first, *clients = _tmux(pane, *about, ";", "list-clients", "-F", "#{client_pid}").splitlines()
    pid, _, attached = first.partition(" ")
    if pid != str(pane.pid):
        raise HydradError(f"the socket of the tmux that runs {name} now belongs to another")
    command = ["select-window", "-t", pane.id, ";", "select-pane", "-t", pane.id]
    is_inside = os.environ.get("TMUX", "").rsplit(",", 2)[0] == pane.socket
    if clients and (is_inside or attached == "0"):
        command += [";", "switch-client", "-t", pane.id]
    _tmux(pane, *command)
    words = f"selected pane {pane.id}: {name}"
    if clients:
        return Arrival(words)
    attach = ["tmux", "-S", pane.socket, "attach", "-t", pane.id]
    return Arrival(f"{words}. To see it: {shlex.join(attach)}", attach)


def _tmux(pane: Pane, *arguments: str) -> str:
    command = "tmux", "-S", pane.socket, *arguments
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=TIMEOUT
        )
    except OSError as error:
        raise HydradError(f"tmux: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise HydradError(f"the tmux server on {pane.socket} does not answer") from None
    if done.returncode:
        raise HydradError(f"tmux: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout.decode()
