"""Codex's hooks."""

import re
from typing import ClassVar

from hydrad.agents.codex.layout import first_meta, thread_named_by
from hydrad.agents.codex.turns import ASKING_TOOLS
from hydrad.agents.shared.common_hooks import CommonDialect, Payload
from hydrad.protocol.hooks import HookKind, Identity
from hydrad.system.files import head

_OWN_CALL_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}")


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
    reports_steps = False  # `write_stdin`, code mode and a command that yields fire no hook
    session_variable = "CODEX_THREAD_ID"
    call_variable = "CODEX_TOOL_CALL_ID"  # older versions do not set it
    can_stop = False  # it takes a deny with `"continue": false` for a failure, and runs the tool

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
