"""Codex's hooks."""

import re
from typing import Any, ClassVar

from msgspec import Struct
from msgspec.json import Decoder
from msgspec.structs import replace

from hydrad.agents.codex.layout import first_meta, thread_named_by
from hydrad.agents.codex.turns import ASKING_TOOLS
from hydrad.agents.shared.common_hooks import CommonDialect, Payload
from hydrad.protocol.hooks import HookEvent, HookKind, Identity, Verdict
from hydrad.system import jsonl
from hydrad.system.files import head

_OWN_CALL_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}")

# The events that only standing budgets need, with their timeouts in seconds. Codex ignores the
# answer to the first, but makes no model call while it waits. The second shows why a turn ended.
HOLDING_EVENTS = {"PreModelRequest": 365 * 86_400, "Interrupt": 3}


class _TurnFields(Struct):
    hook_event_name: str = ""
    turn_id: Any = None
    kind: Any = None  # of a model request: "sampling" for a step, and not for a compaction


_TURN_FIELDS = Decoder(_TurnFields)


class Hooks(CommonDialect):
    hook_kinds: ClassVar[dict[str, HookKind]] = {
        "SessionStart": HookKind.STARTED,
        "UserPromptSubmit": HookKind.PROMPTED,
        "PreToolUse": HookKind.TOOL_REQUESTED,
        "PermissionRequest": HookKind.PERMISSION_REQUESTED,
        "PostToolUse": HookKind.TOOL_RETURNED,
        "SubagentStart": HookKind.STARTED,
        "SubagentStop": HookKind.EXITED,
        "Stop": HookKind.TURN_ENDED,
        "SessionEnd": HookKind.EXITED,
    }
    spawning_tools = ("spawn_agent", "collaborationspawn_agent", "Agent")
    asking_tools = ASKING_TOOLS
    notice_kinds = HookKind.TOOL_REQUESTED, HookKind.TOOL_RETURNED, HookKind.TURN_ENDED
    reports_steps = False  # `write_stdin`, code mode and a command that yields fire no hook
    session_variable = "CODEX_THREAD_ID"
    call_variable = "CODEX_TOOL_CALL_ID"  # older versions do not set it
    can_stop = False  # it takes a deny with `"continue": false` for a failure, and runs the tool

    def read(self, payload: bytes, statusline: bool) -> HookEvent:
        event, told = super().read(payload, statusline), jsonl.decode(_TURN_FIELDS, payload)
        if told.hook_event_name == "PreModelRequest" and told.kind == "sampling" and event.path:
            event = replace(event, kind=HookKind.PROMPTED, is_mid_turn=True)
        return replace(event, turn=told.turn_id) if isinstance(told.turn_id, str) else event

    def decision(self, kind: HookKind, verdict: Verdict) -> dict[str, object]:
        if verdict.holds and kind is HookKind.TURN_ENDED:  # this beats another hook's block
            return {"continue": False, "stopReason": verdict.holds}
        if verdict.holds and kind in (HookKind.TOOL_RETURNED, HookKind.OTHER):  # as at Interrupt
            return {"systemMessage": verdict.holds}
        return super().decision(kind, verdict)

    def kind_of(self, payload: Payload) -> HookKind:
        """Return a payload's kind, and ignore Codex's second request for one patch.

        Codex takes a patch out of a shell command, and asks again under an id of its own making.
        """
        kind = super().kind_of(payload)
        if kind is HookKind.TOOL_REQUESTED and payload.tool_name == "apply_patch":
            return HookKind.OTHER if _OWN_CALL_ID.fullmatch(payload.tool_use_id or "") else kind
        return kind

    def locate(self, payload: Payload) -> tuple[Identity, str | None, int]:
        path = payload.agent_transcript_path or payload.transcript_path
        if not payload.agent_id:
            # A review has a thread of its own, which only the path names. It works in its
            # parent's place, and so is no deeper.
            root = payload.session_id
            return Identity(thread_named_by(path or "") or root, root), path, 0
        meta = first_meta(head(path)) if path else None
        depth = meta.spawn.get("depth") if meta else None
        who = Identity(payload.agent_id, payload.session_id)
        return who, path, depth if isinstance(depth, int) else 1
