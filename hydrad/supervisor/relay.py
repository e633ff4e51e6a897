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
        self.is_alone = False  # the front is dead
        self._front, self._from_witness, self._to_front = front, from_witness, to_front
        self._group = os.getpgrp()
        self._signals = kernel.SignalQueue()
        self._undelivered: list[int] = []
        self._has_stopped_front = False

    @property
    def fds(self) -> list[int]:
        return [self._signals.fd] if self.is_alone else [self._signals.fd, self._from_witness]

    @property
    def is_urgent(self) -> bool:
        return self.is_alone or self.ended_by is not None

    @property
    def is_suspended(self) -> bool:
        """Whether the front is stopped, as by Ctrl-Z."""
        return (front := stat_of(self._front)) is not None and front.state == "T"

    def attend(self, tree: Tree, ready: set[int]) -> None:
        numbers = [number for number in self._signals.take() if number not in kernel.OUR_OWN]
        if self._from_witness in ready:
            numbers += (told := os.read(self._from_witness, 64))
            self.is_alone = not told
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
            self._mirror(tree)

    def report(self, outcome: Outcome) -> None:
        why = outcome.why.encode(errors="backslashreplace").decode()  # a name may be any bytes
        self._tell(outcome._replace(why=why)._asdict())
        front = stat_of(self._front)
        # A job that its shell has put aside keeps its status for `fg`. Anyone else is waiting.
        if self._has_stopped_front and front and front.foreground_group in (-1, front.group):
            kernel.send(self._front, signal.SIGCONT)

    def _deliver(self, command: int) -> None:
        undelivered, self._undelivered = self._undelivered, []
        for told_of in undelivered:
            number, stat = told_of % TO_THE_GROUP, stat_of(command)
            if stat is None:
                return
            has_it = told_of != number and stat.group == self._group
            if stat.state == "T" if number == signal.SIGCONT else not has_it:
                is_for_its_group = told_of != number and stat.group == command
                kernel.send(-command if is_for_its_group else command, number)

    def _mirror(self, tree: Tree) -> None:
        for number in tree.take_stops():
            if number is not None:
                self._has_stopped_front = True  # it stays so: a SIGCONT can overtake the stop
                self._tell({"pid": tree.command, "stopped_by": number})
            elif (front := stat_of(self._front)) and front.state == "T":
                kernel.send(self._front, signal.SIGCONT)

    def _tell(self, message: object) -> None:
        with suppress(BrokenPipeError):
            os.write(self._to_front, encode(message))
