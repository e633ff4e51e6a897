"""pi's hooks, as `extension.js` passes them on."""

from typing import ClassVar

from msgspec import Struct
from msgspec.json import Decoder

from hydrad.agents.interface.hooking import digest
from hydrad.agents.shared.api_errors import limit_in_headers
from hydrad.agents.shared.plugins import PluginDialect
from hydrad.protocol.bounds import Count, Id, Name, PathText
from hydrad.protocol.hooks import HookEvent, HookKind, Identity, Sighting
from hydrad.system import jsonl

_SPAWNING_TOOL = "subagent"  # from the extension of that name, which comes with pi


class Refusal(Struct):
    """An HTTP 429 that was the turn's last response."""

    time: Name
    headers: dict[str, str]


class Payload(Struct):
    event: Name
    session: Id
    file: PathText | None = None
    cwd: PathText | None = None
    model: Name | None = None
    window: Count | None = None
    idle: bool = False
    answered: bool = False
    reason: Name = ""
    source: Name = ""  # of an input
    tool: str = ""
    calls: tuple[str, ...] = ()
    bytes: Count = 0
    refusal: Refusal | None = None


_PAYLOAD = Decoder(Payload)


class Hooks(PluginDialect):
    hook_kinds: ClassVar[dict[str, HookKind]] = {
        "session_start": HookKind.STARTED,
        "input": HookKind.PROMPTED,
        "context": HookKind.PROMPTED,  # only before a model call that no other hook has allowed
        "tool_call": HookKind.TOOL_REQUESTED,
        "ui_prompt_start": HookKind.PERMISSION_REQUESTED,
        "ui_prompt_end": HookKind.PERMISSION_ANSWERED,
        "turn_end": HookKind.STEP_ENDED,
        "agent_settled": HookKind.TURN_ENDED,
        "session_shutdown": HookKind.EXITED,
    }

    def read(self, payload: bytes, statusline: bool) -> HookEvent:
        told = jsonl.decode(_PAYLOAD, payload)
        kind = self.hook_kinds.get(told.event, HookKind.OTHER)
        if told.reason == "reload":  # only its extensions start again
            kind = HookKind.OTHER
        elif kind is HookKind.PERMISSION_ANSWERED and told.idle:
            kind = HookKind.TURN_ENDED  # the dialog was a command's, between two turns
        refusal = told.refusal
        limit = limit_in_headers(refusal.headers, refusal.time) if refusal else None
        return HookEvent(
            kind,
            Identity(told.session),
            told.file,
            told.cwd,
            sighting=Sighting(asked=told.model, model_window=told.window),
            call_ids=told.calls,
            digest=digest(text.encode() for text in (told.event, told.tool, *told.calls)),
            spawns=told.tool == _SPAWNING_TOOL,
            output_bytes=told.bytes,
            answered=told.answered,
            # An extension's input can be the result of a subagent.
            is_mid_turn=told.event == "context" or told.source == "extension",
            error="usage_limit" if limit else None,
            resets_at=limit.resets_at if limit else None,
        )
