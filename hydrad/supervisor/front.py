"""The front: the process that the user started. To the shell, it behaves as the command would."""

import os
import signal
import termios
from contextlib import ExitStack, closing, suppress

import orjson

from hydrad.runs.endings import UNGOVERNED
from hydrad.supervisor import kernel
from hydrad.supervisor.plan import Outcome, Plan
from hydrad.supervisor.services import forget_service_variables
from hydrad.supervisor.streams import print_output
from hydrad.supervisor.witness import SAW_INTERRUPT, be_witness
from hydrad.system.processes import stat_of


def supervise(plan: Plan) -> Outcome:
    """Run a plan, and return its outcome. Call this from the main thread.

    The process is left as it was, so this can be called again.
    """
    forget_service_variables()
    inherited = kernel.open_descriptors()
    terminal = termios.tcgetattr(0) if os.isatty(0) else None
    with ExitStack() as stack:
        plan = plan._replace(output=kernel.memory_file())
        stack.callback(print_output, plan.output)
        held = kernel.HeldSignals()
        stack.callback(held.release)
        from_front, to_witness = os.pipe()
        from_keeper, to_front = os.pipe()
        if not (witness := os.fork()):
            try:
                os.close(to_witness)
                os.close(from_keeper)
                os._exit(be_witness(plan, held, inherited, from_front, to_front))
            finally:
                os._exit(1)
        os.close(from_front)
        os.close(to_front)
        stack.callback(os.close, to_witness)
        stack.callback(os.close, from_keeper)
        signals = stack.enter_context(closing(kernel.SignalQueue()))
        outcome = _relay_until_done(signals, to_witness, from_keeper)
        kernel.send(witness, signal.SIGCONT)  # a SIGSTOP to the job has stopped it too
        witnessed = os.waitstatus_to_exitcode(os.waitpid(witness, 0)[1])
        if outcome.cut_short and terminal:
            _restore(terminal)
        signals.take()  # they were for the command, which is gone
    return outcome._replace(interrupted=outcome.interrupted and witnessed == SAW_INTERRUPT)


def _relay_until_done(signals: kernel.SignalQueue, to_witness: int, from_keeper: int) -> Outcome:
    """Send signals down to the witness and follow the command's stops, until the outcome comes."""
    heard = b""
    while True:
        ready = kernel.readable([signals.fd, from_keeper])
        with suppress(BrokenPipeError):
            os.write(to_witness, bytes(n for n in signals.take() if n not in kernel.OUR_OWN))
        if from_keeper not in ready:
            continue
        if not (more := os.read(from_keeper, 1 << 16)):
            why = "could not govern the run: its keeper process was killed"
            return Outcome(UNGOVERNED, why, cut_short=True)
        *lines, heard = (heard + more).split(b"\n")
        for message in map(orjson.loads, lines):
            if "status" in message:
                return Outcome(**message)
            _stop_with_command(message["pid"], message["stopped_by"])


def _stop_with_command(command: int | None, number: int) -> None:
    """Stop this process by the signal that stopped the command, so that the shell sees it.

    A SIGCONT at any moment of this leaves the process running.
    """
    if number != signal.SIGSTOP:
        signal.raise_signal(number)  # it is blocked, and the kernel drops it at a SIGCONT
    if command and not ((stat := stat_of(command)) and stat.state == "T"):  # a pause has none
        kernel.take_pending(number)
    elif number == signal.SIGSTOP:
        signal.raise_signal(number)
    else:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
        signal.pthread_sigmask(signal.SIG_BLOCK, {number})


def _restore(terminal: "termios._AttrReturn") -> None:
    """Put back the terminal's settings, unless the job is now in the background."""
    with suppress(termios.error, OSError):
        if os.tcgetpgrp(0) == os.getpgrp():
            termios.tcsetattr(0, termios.TCSANOW, terminal)
