"""The keeper: the command's parent process, which sees a run through from start to end.

It registers the run with the daemon, starts each attempt, keeps the deadline, and ends every
process that is left. It has one thread and no event loop. Whatever it waits for, it waits in
`Keeper._wait`, which also passes signals on.
"""

import errno
import math
import os
import signal
import time
from contextlib import ExitStack, suppress
from datetime import datetime
from pathlib import Path

from hydrad.agents.interface.agent import Agent
from hydrad.agents.interface.headless import Invocation
from hydrad.agents.interface.launching import SCRATCH_PREFIX, Launch
from hydrad.agents.recognition import LAUNCHERS, agent_named
from hydrad.budget.limits import DEADLINE, STALL
from hydrad.config import paths
from hydrad.config.zones import display_zone
from hydrad.errors import CannotGovern, HydradError
from hydrad.protocol import Message
from hydrad.runs.endings import UNGOVERNED, why_over, why_refused
from hydrad.runs.waiting import pause_in_words
from hydrad.supervisor import kernel, programs, services
from hydrad.supervisor.asking import Asker
from hydrad.supervisor.attempts import Attempt, Attempts, without_note
from hydrad.supervisor.equip import agent_to_govern, equip, installed_agents, is_chore, put_shims
from hydrad.supervisor.host import hosts
from hydrad.supervisor.link import AlreadyDone, Link
from hydrad.supervisor.plan import NOT_FOUND, NOT_RUNNABLE, Outcome, Plan, judge
from hydrad.supervisor.relay import Relay
from hydrad.supervisor.strays import LOOK_EVERY, Strays, raise_refusal
from hydrad.supervisor.streams import save_output, say
from hydrad.supervisor.tree import Tree

TOOL_GRACE = 10.0  # for tools that were let through before the limit was reached
EXIT_GRACE = 1.0  # for the agent to end by itself
LEFTOVER_GRACE = 2.0  # for what a command leaves running, such as the `gzip` in `> >(gzip)`
SIGNALLED_GRACE = 4.0  # for logging the run's end, once the user has asked us to stop

_CLOCKS = {DEADLINE.counter, STALL.counter}
_NO_HOOKS = "the agent never called its hooks; they may be switched off"


class _WaitEnded(Exception):
    """Raised by `Keeper._wait` when the command has exited, or must be ended now."""


class Keeper:
    def __init__(
        self, plan: Plan, held: kernel.HeldSignals, inherited: list[int], relay: Relay
    ) -> None:
        self._plan, self._held, self._inherited, self._relay = plan, held, inherited, relay
        self._tree = Tree(paths.state_dir())
        self._link = Link(plan, self._tree, self._wait)
        self._asker = Asker(self._link, self._tree, held, self._scratch)
        self._end_by = math.inf  # when a stopped command's grace ends, or our wait for the daemon
        self._look_at = math.inf  # when the process tree is next searched for strays
        self._strays = Strays(
            plan, self._link, hosts(lambda: self._scratch() / "found", held, self._wait)
        )
        self._attempts: Attempts | None = None  # set if its agent may be started again
        self._is_ending = False  # the attempt is over, so its exit and deadline end no wait
        self._is_chore = False  # the command is a client's that calls no model
        self._cleanup = ExitStack()
        self._scratch_folder: Path | None = None

    def run(self) -> None:
        """Run the command to its end, clean up, and report the outcome to the front."""
        with self._cleanup:
            outcome = self._end(self._govern())
        self._relay.report(outcome)

    def _govern(self) -> Outcome | None:
        """Run each attempt in turn, until the command has ended or must be ended.

        Returns an outcome only for a fault, or if `--resume` found nothing to do.
        """
        name = self._plan.command[0]
        try:
            with suppress(_WaitEnded):
                program = programs.find(name)
                named = agent_named(program) if program else None
                self._link.begin(named.name if named else None, self._scratch)
                if program is None:
                    if programs.find(name, os.F_OK) or ("/" in name and os.path.isdir(name)):
                        return Outcome(NOT_RUNNABLE, f"{self._plan.program} is not executable")
                    return Outcome(NOT_FOUND, f"{self._plan.program} was not found")
                agent = self._recognise(program)
                attempt = self._first_attempt(agent)
                while attempt:
                    with suppress(_WaitEnded):
                        self._watch(self._start(program, agent, attempt))
                    attempt = self._next_attempt(self._attempts) if self._attempts else None
            if self._scratch_folder:
                raise_refusal(self._scratch_folder)
        except AlreadyDone as done:
            ended = datetime.fromisoformat(done.ending["time"]).astimezone(display_zone())
            why = f"{self._plan.name} was done at {ended:%b %d %H:%M}; there is nothing to resume"
            return Outcome(0, why, done.ending, was_done=True)
        except (HydradError, OSError) as error:
            has_started = self._tree.command or self._tree.is_between_commands
            verb = "could not govern the run" if has_started else "cannot govern this command"
            return Outcome(UNGOVERNED, f"{verb}: {error}")
        return None

    def _recognise(self, program: str) -> Agent | None:
        """Return the agent that the command really is, or None for a script or a chore.

        The run began with a guess from the program's name, which is corrected here.
        """
        command = self._plan.command
        agent = agent_to_govern(program, command, hosts(self._scratch, self._held, self._wait))
        self._is_chore = is_chore(program, command)
        if agent is None and self._plan.handoffs:
            raise CannotGovern(
                f"--handoffs needs an agent as the command, not {self._plan.program}"
            )
        if agent is None and not self._is_chore:
            self._link.tell_of_wrapping()
        return agent

    def _first_attempt(self, agent: Agent | None) -> Attempt | None:
        """Return the command as it was typed, or the one that resumes an earlier run's session."""
        link, flag = self._link, self._plan.flag_for_attempts
        is_resumed, may_wait = link.record["resumes"], link.record["max_wait"] is not None
        if is_resumed and why_over(link.record):  # its counters are past the new limits
            return None
        if agent and not self._is_chore and (flag or is_resumed or may_wait):
            try:
                headless = LAUNCHERS[agent].headless(self._plan.command)
                self._attempts = Attempts(self._plan, headless, link, self._wait)
            except CannotGovern as error:
                if flag:
                    raise CannotGovern(f"{flag} {error}") from None
                say(f"its script's {'--resume' if is_resumed else '--max-wait'} {error}")
        if self._attempts is None:
            return Attempt(Invocation(self._plan.command))
        if may_wait:
            link.tell_that_it_can_pause()
        return self._attempts.going_on()

    def _next_attempt(self, attempts: Attempts) -> Attempt | None:
        """Return the attempt that follows a hand-off or a pause, or None if the run is over.

        This ends the last attempt's processes first, and returns only after the pause.
        """
        tree, link = self._tree, self._link
        if self._relay.is_told_to_end or time.monotonic() >= link.deadline:
            return None
        self._is_ending, self._look_at = True, math.inf
        self._end_by = time.monotonic() + SIGNALLED_GRACE
        if not tree.is_running:  # its last hooks may have stopped the run, or an error paused it
            link.end_attempt()
        attempt = attempts.handing_off(tree.exit_code)
        if attempt is None and not link.record["paused_until"]:
            return None
        self._asker.stop()
        if survivors := tree.end():
            raise CannotGovern(f"processes {survivors} would go on beside the next attempt")
        tree.forget_command()
        self._is_ending, self._end_by = False, math.inf
        link.finish(timed_out=False)  # so that all that it has spent is charged first
        if attempt:
            link.begin_leg()
        if link.record["paused_until"]:
            say(pause_in_words(link.record, time.time()))
            link.wait_out_pause(lambda: self._relay.is_suspended)
            attempt = None
        if link.record["type"] == "run_ended":
            raise CannotGovern("the daemon took it for abandoned")
        return None if why_over(link.record) else attempt or attempts.going_on()

    def _start(self, program: str, agent: Agent | None, attempt: Attempt) -> Launch:
        """Add the hooks and the run's variables to an attempt's command, and start it."""
        plan, link, needs = self._plan, self._link, self._plan.needs
        os.environ.pop("HYDRAD_LEVEL", None)  # each run counts levels from its own command
        variables = {"HYDRAD_RUN": link.run, "HYDRAD_SUPERVISED": link.run}
        variables |= {"HYDRAD_SOCKET": link.path, **needs.variables()}
        host_for = hosts(self._scratch, self._held, self._wait, variables)
        invocation, streams = (
            self._attempts.prepare(attempt) if self._attempts else (attempt.invocation, {})
        )
        equipped = equip(program, agent, invocation, needs, host_for)
        variables |= put_shims(self._scratch, variables)
        self._tree.end()  # whatever the launcher's probes have left
        self._wait(None, 0)
        if link.wraps and plan.has_budget:
            found = ", ".join(installed_agents()) or "none"
            say(f"governing the agents that {plan.command[0]} starts (on PATH: {found})")
        if plan.stop_at or plan.advise:
            self._asker.start()
        self._tree.start(
            equipped.launch.argv,
            lambda: equipped.environment(variables),
            self._held,
            streams,
        )
        if not self._attempts:  # stdin is kept, as it tells when input has ended
            kernel.release_descriptors(fd for fd in self._inherited if fd)
        self._look_at = time.monotonic() if needs.gate else math.inf
        return equipped.launch

    def _watch(self, launch: Launch) -> None:
        """Follow the run's record. This never returns: `_WaitEnded` or a fault ends it."""
        gate = self._plan.needs.gate
        while True:
            try:
                self._link.listen()
            except CannotGovern:
                if gate:
                    raise
                self._wait(None, 1)  # a deadline needs no daemon
                continue
            record, now = self._link.record, time.monotonic()
            if record["type"] == "run_ended":
                if gate:
                    raise CannotGovern("the daemon took it for abandoned")
                while True:
                    self._wait(None, math.inf)
            if gate and services.has_jobs(self._scratch_folder):
                raise CannotGovern(services.WORK_HAS_LEFT)
            if why_refused(record):
                self._end_by = min(self._end_by, now + _grace_for(record, launch))

    def _end(self, fault: Outcome | None) -> Outcome:
        """End the remaining processes, log the run's end, and return its final outcome."""
        tree, link = self._tree, self._link
        has_exited, cut_short = tree.exit_code is not None, tree.is_running
        timed_out = not (has_exited or fault) and time.monotonic() >= self._link.deadline
        self._is_ending, self._end_by, self._look_at = True, math.inf, math.inf
        self._asker.stop()
        notes = [f"it is in no log ({link.why_unlogged})"] if link.why_unlogged else []
        if has_exited:
            link.stop_clock()
            if self._let_leftovers_finish():
                notes.append("what it left running was ended")
        elif timed_out:
            link.tell_of_deadline()
        survivors = tree.end()
        link.stop_clock()
        if survivors:
            notes.append(f"could not end processes {survivors}")
        escaped = services.stop_jobs(self._scratch_folder, self._held)
        if self._plan.needs.gate and (escaped := escaped or services.unexpected_services()):
            why = f"could not govern the run: {services.WORK_HAS_LEFT}"
            fault = fault or Outcome(UNGOVERNED, why)
        notes += escaped
        outcome = fault or self._own_outcome()
        if link.record.get("handing_off") and not self._relay.is_told_to_end:
            outcome = without_note(link.record, outcome)
        if link.record:
            if self._plan.name and outcome.status == 0:
                self._save_work()
            outcome = self._log_end(outcome, timed_out, has_exited and not fault, notes)
        else:
            outcome = outcome.with_notes(notes)
        return outcome._replace(cut_short=cut_short)

    def _save_work(self) -> None:
        """Put the command's output and files on the disk, before the run is stored as done.

        Otherwise a power cut could lose the work of a run that `--resume` then skips.
        """
        save_output(self._plan.output)
        kernel.sync_file_system(".")

    def _own_outcome(self) -> Outcome:
        """Return how the command itself ended, whatever the limits say."""
        code = self._tree.exit_code
        if code is None:
            number = self._relay.ended_by or signal.SIGKILL
            when = (
                "while no agent ran"
                if self._tree.is_between_commands
                else "before the command had started"
            )
            why = f"{signal.Signals(number).name} came {when}"
            return Outcome(128 + number, why, interrupted=number == signal.SIGINT)
        if error := self._tree.why_not_started():
            status = NOT_FOUND if error.errno == errno.ENOENT else NOT_RUNNABLE
            return Outcome(status, f"{self._plan.program}: {error.strerror}")
        status = code if code >= 0 else 128 - code
        why = f"the command exited with status {status}"
        return Outcome(status, why, interrupted=code == -signal.SIGINT)

    def _log_end(
        self, outcome: Outcome, timed_out: bool, has_exited: bool, notes: list[str]
    ) -> Outcome:
        """Judge the run by its latest record, and have the daemon store that as its end."""
        link = self._link
        is_stopped = self._relay.is_told_to_end or outcome.interrupted
        self._end_by = time.monotonic() + SIGNALLED_GRACE
        try:
            link.finish(timed_out)  # its last response may have spent a limit or a standing budget
            has_succeeded = has_exited and not outcome.status
            if self._plan.needs.gate and has_succeeded and (why := self._why_nothing_counted()):
                outcome = Outcome(UNGOVERNED, f"could not govern the run: {why}")
            final = judge(link.record, timed_out, outcome).with_notes(notes)
            link.finish(timed_out, final.as_exit(is_stopped))
        except (CannotGovern, _WaitEnded):
            notes.append("the daemon did not answer, so the counts may be low")
            final = judge(link.record, timed_out, outcome).with_notes(notes)
            link.finish_alone(timed_out, final.as_exit(is_stopped))
        return final._replace(why=link.record["why"], report=link.record)

    def _why_nothing_counted(self) -> str | None:
        """Return why a run that counted nothing cannot be trusted; None if it counted anything."""
        record, plan, before = self._link.record, self._plan, self._link.first_counters
        grown = {name for name, n in record["counters"].items() if n > before.get(name, 0)}
        if self._is_chore or record["hooked"] or record["skipped"] or grown - _CLOCKS:
            return None
        return plan.why_nothing_counted(record) if self._link.wraps else _NO_HOOKS

    def _let_leftovers_finish(self) -> list[int]:
        """Wait for what the command left running, which may hold output.

        Returns what still runs.
        """
        until = min(time.monotonic() + LEFTOVER_GRACE, self._link.deadline)
        while (left := self._tree.members()) and time.monotonic() < until:
            if self._relay.is_front_dead:
                break
            self._wait(None, 0.05)
        return left

    def _wait(self, fd: int | None, seconds: float) -> bool:
        """Wait up to `seconds` for `fd`, and return whether it can be read.

        Meanwhile this passes signals on, answers the daemon's questions, and looks for strays.
        Raises `_WaitEnded`, or CannotGovern for a stray.
        """
        until = math.inf if self._is_ending else min(self._link.deadline, self._end_by)
        seconds = min(seconds, min(until, self._look_at) - time.monotonic())
        ready = kernel.readable(
            [*self._relay.fds, *self._asker.fds, *(() if fd is None else [fd])], seconds
        )
        self._asker.attend(ready)
        self._relay.attend(self._tree, ready)
        if self._must_stop_waiting(until):
            raise _WaitEnded
        if time.monotonic() >= self._look_at:
            self._look_at = math.inf  # a probe waits too
            raise_refusal(self._scratch())
            self._strays.look()
            self._look_at = time.monotonic() + LOOK_EVERY
        return fd in ready

    def _must_stop_waiting(self, until: float) -> bool:
        relay, tree, now = self._relay, self._tree, time.monotonic()
        if self._is_ending:  # only a user who has sent a signal is not kept waiting for the daemon
            return relay.ended_by is not None and now > self._end_by
        # A running command is passed each signal, and decides for itself whether to exit.
        is_called_off = relay.is_told_to_end if tree.command is None else relay.is_front_dead
        return is_called_off or tree.exit_code is not None or now >= until

    def _scratch(self) -> Path:
        """Return the run's temporary folder, which is made at the first call."""
        if self._scratch_folder is None:
            import tempfile  # slow to import, and most commands need none

            folder = tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, ignore_cleanup_errors=True)
            self._scratch_folder = Path(self._cleanup.enter_context(folder))
            self._link.tell_of_folder(self._scratch_folder)
        return self._scratch_folder


def _grace_for(record: Message, launch: Launch) -> float:
    """Return the seconds that the command of a stopped or paused run gets to end by itself."""
    if record["exceeded"] == STALL.name:
        return 0  # its tools have had their time
    if record["stopped"] == "ungoverned":
        return 0  # nothing holds the agent back meanwhile
    if record["running_tools"]:
        return TOOL_GRACE
    return EXIT_GRACE if launch.can_stop else 0
