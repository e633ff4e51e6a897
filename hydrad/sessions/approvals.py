"""The tool calls that wait for a person's approval, for a client that never reports the answer."""

from collections.abc import Mapping
from typing import TypeVar

from msgspec import Struct

from hydrad.protocol.hooks import HookEvent, HookKind

ANY_CALL = ""  # in place of the id of a running command that does not tell its own

_Value = TypeVar("_Value")
_MOST_CALLS = 16


class Approvals(Struct, gc=False, array_like=True):
    # The latest calls' ids, by the digest of their command. A request for approval has no id.
    requested: dict[str, str] = {}
    pending: dict[str, float] = {}  # when the person was asked, by call id

    def hear_hook(self, event: HookEvent, at: float) -> None:
        if not event.command:
            return
        if event.kind is HookKind.TOOL_REQUESTED:
            _keep(self.requested, event.command, event.call_ids[0])
        elif event.kind is HookKind.PERMISSION_REQUESTED:
            _keep(self.pending, self.requested.get(event.command, ANY_CALL), at)

    def drop_pending(self) -> None:
        """Forget the open questions, once the session no longer waits for the person."""
        self.pending = {}

    def note_running(self, started: Mapping[str, float]) -> bool:
        """Take in when each running call started. Return True if the last pending one has.

        A command that started before its question, such as one that asks for the network, is
        still waiting for the answer.
        """
        was_pending = bool(self.pending)
        self.pending = {
            call: asked_at
            for call, asked_at in self.pending.items()
            if started.get(call, started.get(ANY_CALL, 0)) < asked_at
        }
        return was_pending and not self.pending


def _keep(latest: dict[str, _Value], key: str, value: _Value) -> None:
    latest.pop(key, None)
    latest[key] = value
    if len(latest) > _MOST_CALLS:
        del latest[next(iter(latest))]
