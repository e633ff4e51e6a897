"""A command and every process that descends from it, however it detaches."""

import errno
import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from hydrad.client.starter import is_daemon_of
from hydrad.supervisor import kernel
from hydrad.supervisor.services import others_among
from hydrad.system.processes import arguments_of, descendants_of

HEAD_START = 0.5  # seconds from the command's SIGTERM to its descendants', and on to the hooks'
GENTLE_FOR = 2.0  # seconds between SIGTERM and SIGKILL
_HOOK = "hydrad-hook"


class Tree:
    """All descendants of this process, which must have no other children, and SIGCHLD blocked.

    The daemon of `state_dir` is left out, whoever started it, as other runs may depend on it. So is
    a client's shared service, with the jobs that it runs for others.
    """

    def __init__(self, state_dir: Path) -> None:
        kernel.adopt_orphans()
        self.state_dir = state_dir
        self.command: int | None = None
        self.exit_code: int | None = None  # the command's; minus the signal, if one killed it
        self.stopped_by: int | None = None
        self._stops: list[int | None] = []
        self._helpers: dict[int, subprocess.Popen[bytes]] = {}

    @property
    def is_running(self) -> bool:
        return self.command is not None and self.exit_code is None

    @property
    def is_between_commands(self) -> bool:
        """Whether a command has ended, and the next has not started."""
        has_started_one = os.getsid(0) == os.getpid()  # as `start` gives us a session of our own
        return self.command is None and has_started_one

    def start(
        self,
        argv: Sequence[str],
        env: Callable[[], Mapping[str, str]],
        held: kernel.HeldSignals,
        streams: Mapping[int, int],
    ) -> None:
        """Start a command. `streams` maps standard descriptors to the ones that replace them.

        The first command stays in the job's process group and session, and this process leaves
        both. So nothing that is sent to the job reaches the keeper, and the kernel treats a job
        that has lost its shell as if the keeper were not there. There is no way back, so a later
        command has a group of its own, and gets the job's signals through the keeper.
        """
        is_first = os.getsid(0) != os.getpid()
        (wait_for_us, we_have_left), (failure, report_failure) = os.pipe(), os.pipe()
        if not (child := os.fork()):
            try:
                os.close(we_have_left)
                kernel.end_with_parent()
                os.read(wait_for_us, 1)
                if not is_first:
                    os.setpgid(0, 0)
                for standard, stand_in in streams.items():
                    os.dup2(stand_in, standard)
                held.release_for_exec()
                execute(argv, env())
            except OSError as error:
                os.write(report_failure, bytes([error.errno or errno.ENOEXEC]))
            finally:
                os._exit(127)
        if is_first:
            os.setsid()
        for fd in wait_for_us, we_have_left, report_failure:
            os.close(fd)
        self.command, self._failure = child, failure

    def forget_command(self) -> None:
        """Forget a command that has ended, so that another can start."""
        os.close(self._failure)
        self.command = self.exit_code = None

    def why_not_started(self) -> OSError | None:
        """Return the error of a failed `exec`, if any. Call this once the command has ended."""
        code = os.read(self._failure, 1)
        return OSError(code[0], os.strerror(code[0])) if code else None

    def use_state_dir(self, state_dir: Path) -> None:
        self.state_dir = state_dir

    def note_helper(self, process: subprocess.Popen[bytes]) -> None:
        """Have a helper process's `returncode` set when `reap` collects it."""
        self._helpers[process.pid] = process

    def reap(self) -> bool:
        """Collect the exits and stops of all children. Returns True if any child is left."""
        try:
            while (change := os.waitpid(-1, os.WNOHANG | os.WUNTRACED | os.WCONTINUED))[0]:
                pid, status = change
                if pid == self.command:
                    self.stopped_by = os.WSTOPSIG(status) if os.WIFSTOPPED(status) else None
                    self._stops.append(self.stopped_by)
                if os.WIFEXITED(status) or os.WIFSIGNALED(status):
                    if pid == self.command:
                        self.exit_code = os.waitstatus_to_exitcode(status)
                    elif helper := self._helpers.pop(pid, None):
                        helper.returncode = os.waitstatus_to_exitcode(status)
        except ChildProcessError:
            return False
        return True

    def take_stops(self) -> list[int | None]:
        """Return each signal that stopped the command since the last call; None for a resume."""
        stops, self._stops = self._stops, []
        return stops

    def members(self) -> list[int]:
        """Return the pids of the run's live processes."""
        if not self.reap():
            return []
        found = [process.pid for process in descendants_of(os.getpid())]
        others = others_among(found) - {self.command}
        return [x for x in found if x not in others and not is_daemon_of(x, self.state_dir)]

    def end(self) -> list[int]:
        """End all members, by SIGTERM and then SIGKILL, and return any that survive.

        A survivor is another user's, or stuck in the kernel. Hooks are ended last: a client whose
        hook exits first would run its tool, or call the model.
        """
        warned = set()
        if self.is_running and self.command:
            warned.add(self.command)
            kernel.send(self.command, signal.SIGTERM, signal.SIGCONT)
            others_at = time.monotonic() + HEAD_START
            while self.reap() and self.is_running and time.monotonic() < others_at:
                pause()
        hooks_at, force_at = time.monotonic() + HEAD_START, time.monotonic() + GENTLE_FOR
        while (members := self.members()) and (late := time.monotonic() - force_at) < GENTLE_FOR:
            first = [x for x in members if not _is_hook(x)] if time.monotonic() < hooks_at else []
            for pid in first or members:
                if late > 0:
                    kernel.send(pid, signal.SIGKILL)
                elif pid not in warned:
                    warned.add(pid)
                    kernel.send(pid, signal.SIGTERM, signal.SIGCONT)  # or a stopped one would stay
            pause()
        return members


def _is_hook(pid: int) -> bool:
    """Tell whether a process is hydrad's hook, or the shell that a client runs it in.

    The hook follows its interpreter and one option at most. A client's own arguments may name it.
    """
    words = arguments_of(pid)
    has_option = words[1:2] in (["-c"], ["-lc"], ["-IS"])
    return any(_HOOK in word for word in words[: 3 if has_option else 2])


def pause() -> None:
    """Sleep until a child changes, but only briefly: no signal tells of a grandchild's exit."""
    with suppress(InterruptedError):
        signal.sigtimedwait({signal.SIGCHLD}, 0.05)


def execute(argv: Sequence[str], env: Mapping[str, str]) -> NoReturn:
    """Replace this process with a command, as a shell would."""
    try:
        os.execvpe(argv[0], list(argv), env)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    # A script with no `#!` line: a shell runs those itself.
    os.execve("/bin/sh", ["sh", "-c", 'exec "$@"', "sh", *argv], env)
