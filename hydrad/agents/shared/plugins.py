"""Hooks that are written in JavaScript: a small script of ours passes them to `hydrad-hook`."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from hydrad.agents.interface.hooking import Dialect
from hydrad.protocol.hooks import Action, HookKind, Verdict

_EVENT = re.compile(rb'\{"event":"([\w.]+)"')  # it comes first
_SHARED = Path(__file__).with_suffix(".js").read_text()


class OwnPart:
    """An agent's part of its plugin. Make it at import: an upgrade may later remove the file."""

    def __init__(self, path: Path) -> None:
        self.agent, self.text = path.parent.name, path.read_text()


def script(
    own_part: OwnPart, hook: str, via: str, must_answer: bool = False, unset: Sequence[str] = ()
) -> bytes:
    """Return the whole plugin: the shared script, and then the agent's `own_part`.

    `unset` names variables that its tools must not see.
    """
    command = hook, "--agent", own_part.agent, "--via", via
    settings = json.dumps({"command": command, "mustAnswer": must_answer, "unset": unset})
    shared = _SHARED.replace("SETTINGS", settings)
    return f"{shared}\n{own_part.text}".encode()


class PluginDialect(Dialect):
    hook_kinds: ClassVar[dict[str, HookKind]]  # by the client's name for each event that we pass on

    def guess_kind(self, payload: bytes) -> HookKind:
        if (name := _EVENT.match(payload)) is None:
            return HookKind.TOOL_REQUESTED
        return self.hook_kinds.get(name[1].decode(), HookKind.OTHER)

    def shows_notice(self, kind: HookKind) -> bool:
        return kind in (HookKind.PROMPTED, HookKind.TOOL_REQUESTED, HookKind.TURN_ENDED)

    def answer(self, kind: HookKind, verdict: Verdict) -> dict[str, object]:
        answer: dict[str, object] = {"notice": verdict.notice} if verdict.notice else {}
        if verdict.action is Action.ADVISE:
            answer["advise"] = verdict.text
        elif verdict.action is not Action.ALLOW:
            answer["refuse"] = verdict.text
            if verdict.holds:
                answer["gently"] = True
        return answer
