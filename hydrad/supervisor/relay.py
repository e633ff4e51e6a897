"""The keeper's side of job control: signals go down to the command, and its stops go up."""

import os
import signal
from contextlib import suppress

from hydrad.protocol import encode
from hydrad.supervisor import kernel
from hydrad.supervisor.plan import Outcome
from hydrad.supervisor.tree import Tree
from hydrad.system.processes import stat_of

TO_THE_GROUP = 128  # the witness adds this to the number of a signal that the whole job got

_ENDING = signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM


class Relay:
    def __init__(self, front: int, from_witness: int, to_front: int) -> None:
        self.ended_by: int | None = None  # the latest signal that asked the command to end
        self.is_front_dead = False  # the front is dead
        self._front, self._from_witness, self._to_front = front, from_witness, to_front
        self._group = os.getpgrp()
        self._signals = kernel.SignalQueue()
        self._undelivered: list[int] = []
        self._has_stopped_front = False

    @property
    def fds(self) -> list[int]:
        return [self._signals.fd] if self.is_front_dead else [self._signals.fd, self._from_witness]

    @property
    def is_told_to_end(self) -> bool:
        """Whether a signal has asked the run to end, or the front is dead."""
        return self.is_front_dead or self.ended_by is not None

    @property
    def is_suspended(self) -> bool:
        """Whether the front is stopped, as by Ctrl-Z."""
        return (front := stat_of(self._front)) is not None and front.state == "T"

    def attend(self, tree: Tree, ready: set[int]) -> None:
        """Take in new signals and child exits, and pass on whatever follows from them."""
        numbers = [number for number in self._signals.take() if number not in kernel.OUR_OWN]
        if self._from_witness in ready:
            numbers += (told := os.read(self._from_witness, 64))
            self.is_front_dead = not told
        tree.reap()
        for told_of in numbers:
            number = told_of % TO_THE_GROUP
            if number in _ENDING and signal.getsignal(number) != signal.SIG_IGN:
                self.ended_by = number
            if tree.is_between_commands:
                if number == signal.SIGTSTP:
                    self._has_stopped_front = True
                    self._tell({"pid": None, "stopped_by": number})
            elif tree.command or told_of == number:  # until it starts, we get the group's as well
                self._undelivered.append(told_of)
        if tree.is_running and tree.command:
            self._deliver(tree.command)
            self._mirror_stops(tree)

    def report(self, outcome: Outcome) -> None:
        """Send the run's outcome to the front, and wake the front if it was stopped."""
        why = outcome.why.encode(errors="backslashreplace").decode()  # a name may be any bytes
        self._tell(outcome._replace(why=why)._asdict())
        front = stat_of(self._front)
        # A job that its shell has put aside keeps its status for `fg`. Anyone else is waiting.
        if self._has_stopped_front and front and front.foreground_group in (-1, front.group):
            kernel.send(self._front, signal.SIGCONT)

    def _deliver(self, command: int) -> None:
        """Send the command each waiting signal that it has not had already."""
        undelivered, self._undelivered = self._undelivered, []
        for told_of in undelivered:
            number, stat = told_of % TO_THE_GROUP, stat_of(command)
            if stat is None:
                return
            was_to_group = told_of != number
            if number == signal.SIGCONT:
                is_needed = stat.state == "T"
            else:  # a command that is still in the job's group has had the group's signal itself
                is_needed = not (was_to_group and stat.group == self._group)
            if is_needed:
                is_for_its_group = was_to_group and stat.group == command
                kernel.send(-command if is_for_its_group else command, number)

    def _mirror_stops(self, tree: Tree) -> None:
        """Have the front stop when the command stops, and go on when the command does."""
        for number in tree.take_stops():
            if number is not None:
                self._has_stopped_front = True  # it stays so: a SIGCONT can overtake the stop
                self._tell({"pid": tree.command, "stopped_by": number})
            elif (front := stat_of(self._front)) and front.state == "T":
                kernel.send(self._front, signal.SIGCONT)

    def _tell(self, message: object) -> None:
        with suppress(BrokenPipeError):
            os.write(self._to_front, encode(message))
