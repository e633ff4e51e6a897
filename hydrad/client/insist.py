"""A budgeted hook that got no answer. Its agent must not go free, nor be stopped needlessly."""

import time
from contextlib import suppress

import orjson

from hydrad import agents
from hydrad.client.starter import CannotStart, Starter
from hydrad.config import paths
from hydrad.hook import ANSWER, Call
from hydrad.protocol import encode
from hydrad.protocol.hooks import refusal

_PASSING = "busy", "unknown_run"  # the second: its supervisor has not reconnected yet
_PAUSE = 0.05


def insist(call: Call, reply: bytes) -> bytes:
    """Try until there is an answer, or else make a refusal of our own."""
    starter = Starter(paths.state_dir())
    starter.hold_off()
    while not reply.startswith(ANSWER):
        if reply and (error := orjson.loads(reply))["code"] not in _PASSING:
            return _refuse(call, f"the daemon could not use this hook: {error['message']}")
        if not call.time_left():
            return _refuse(call, "the daemon that keeps this run's budget cannot be reached")
        # A supervisor starts the daemon itself, outside the agent's process tree.
        if not call.supervised:
            with suppress(CannotStart):
                starter.start_if_due(resuming=True)
        time.sleep(_PAUSE)
        try:
            reply = call.ask()
        except OSError:
            reply = b""
    return reply


def _refuse(call: Call, why: str) -> bytes:
    dialect = agents.AGENTS.get(call.agent, agents.DEFAULT).dialect
    if dialect is None:
        return b""
    kind = dialect.guess_kind(call.payload)
    answer = dialect.answer(kind, refusal(kind, why))
    return ANSWER + encode(answer) if answer else b""
