"""The witness: a second process in the job's process group, between the front and the keeper.

A signal that reaches both the front and the witness was sent to the whole group, so the command has
it already and must not get it twice. Also, if the keeper is killed, the witness inherits the
command's processes and ends them.
"""

import os
import signal
from contextlib import suppress
from typing import NoReturn

from hydrad.config import paths
from hydrad.runs.endings import UNGOVERNED
from hydrad.supervisor import kernel
from hydrad.supervisor.keeper import Keeper
from hydrad.supervisor.plan import Outcome, Plan
from hydrad.supervisor.relay import TO_THE_GROUP, Relay
from hydrad.supervisor.tree import Tree

SAW_INTERRUPT = 130  # its exit status if the group got a SIGINT


def be_witness(
    plan: Plan, held: kernel.HeldSignals, inherited: list[int], from_front: int, to_front: int
) -> int:
    """Fork the keeper, and pass it the front's signals until it exits. Returns an exit status."""
    front = os.getppid()
    tree = Tree(paths.state_dir())
    from_witness, to_keeper = os.pipe()
    if not (keeper := os.fork()):
        os.close(to_keeper)
        os.close(from_front)
        _be_keeper(plan, held, inherited, Relay(front, from_witness, to_front))
    os.close(from_witness)
    kernel.release_descriptors(inherited)
    children, interrupted = kernel.SignalQueue([signal.SIGCHLD]), False
    listening = {from_front, children.fd}
    while not (ended := os.waitpid(keeper, os.WNOHANG))[0]:
        ready = kernel.readable(listening)
        children.take()
        if from_front not in ready:
            continue
        if not (numbers := os.read(from_front, 64)):  # the front is dead: the keeper must know
            listening.remove(from_front)
            os.close(to_keeper)
        for number in numbers:
            to_the_group = kernel.take_pending(number)
            interrupted |= to_the_group and number == signal.SIGINT
            with suppress(BrokenPipeError):
                os.write(to_keeper, bytes([number + TO_THE_GROUP if to_the_group else number]))
    if ended[1]:
        tree.end()
    return SAW_INTERRUPT if interrupted or kernel.take_pending(signal.SIGINT) else 0


def _be_keeper(
    plan: Plan, held: kernel.HeldSignals, inherited: list[int], relay: Relay
) -> NoReturn:
    try:
        Keeper(plan, held, inherited, relay).run()
    except Exception as error:  # it has no stderr of its own by now
        relay.report(Outcome(UNGOVERNED, f"could not govern the run: {error!r}", cut_short=True))
        os._exit(1)
    os._exit(0)
