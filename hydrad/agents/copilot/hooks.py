"""Copilot CLI's hooks. Under these names most payloads are like Claude Code's, but not all."""

import os
import shlex
from collections.abc import Mapping
from typing import Any

from msgspec import Raw, Struct, field
from msgspec.json import Decoder

from hydrad.agents.copilot.layout import (
    FILE_NAME,
    HOME_VARIABLE,
    SessionState,
    session_of,
)
from hydrad.agents.copilot.turns import ASKING_TOOLS
from hydrad.agents.copilot.window import THRESHOLD_VARIABLE
from hydrad.agents.interface.hooking import Dialect, client_timeout, digest
from hydrad.agents.shared.common_hooks import event_name_in
from hydrad.protocol.bounds import Name, PathText
from hydrad.protocol.hooks import Action, HookEvent, HookKind, Identity, Verdict
from hydrad.system import jsonl

HOOK_KINDS = {
    "SessionStart": HookKind.STARTED,
    "UserPromptSubmit": HookKind.PROMPTED,
    "PreToolUse": HookKind.TOOL_REQUESTED,
    "PostToolUse": HookKind.TOOL_RETURNED,
    "PostToolUseFailure": HookKind.TOOL_RETURNED,
    "SubagentStart": HookKind.STARTED,
    "SubagentStop": HookKind.EXITED,
    "Stop": HookKind.TURN_ENDED,
    "SessionEnd": HookKind.EXITED,
}
# Only standing budgets need this one. It comes even if nobody is asked, so its kind is OTHER.
_PERMISSION_EVENT = "PermissionRequest"
_TOOLS_WITH_PERMISSION = "Bash", "Edit", "Write"


class Payload(Struct):
    hook_event_name: Name = "SubagentStart"  # which does not name itself
    other_name: Name | None = field(default=None, name="hookName")  # PermissionRequest has these
    other_session_id: Name | None = field(default=None, name="sessionId")
    session_id: Name | None = None  # in a subagent's hooks, any of three ids
    agent_id: Name | None = None
    parent_agent_id: Name | None = None
    transcript_path: PathText | None = None
    subagents_path: PathText | None = field(default=None, name="transcriptPath")
    timestamp: Name | int = ""
    cwd: PathText | None = None
    stop_reason: Any = None
    tool_name: str = ""
    tool_input: Raw = Raw()

    def identity(self) -> Identity:
        """Return the session that the payload is about.

        Only a subagent's first and last hooks name the main session, by its file.
        """
        if self.agent_id:
            path = self.transcript_path or self.subagents_path
            return Identity(self.agent_id, session_of(path) if path else self.parent_agent_id)
        if not (session := self.other_session_id if self.other_name else self.session_id):
            raise ValueError("it names no session")
        return Identity(session)


_PAYLOAD = Decoder(Payload)


class Hooks(Dialect):
    variables = (HOME_VARIABLE, THRESHOLD_VARIABLE)
    reports_steps = False
    can_stop = False

    def read(self, payload: bytes, statusline: bool) -> HookEvent:
        told = jsonl.decode(_PAYLOAD, payload)
        kind = HOOK_KINDS.get(told.other_name or told.hook_event_name, HookKind.OTHER)
        is_request = kind is HookKind.TOOL_REQUESTED
        follows_response = is_request or kind in (HookKind.TOOL_RETURNED, HookKind.TURN_ENDED)
        return HookEvent(
            kind,
            told.identity(),
            None if told.agent_id else told.transcript_path,
            told.cwd,
            depth=1 if told.agent_id else 0,
            call_ids=("",) if is_request else (),
            digest=digest([told.tool_name.encode(), memoryview(told.tool_input)]),
            spawns=is_request and told.tool_name == "Agent",
            asks=is_request and told.tool_name in ("AskUserQuestion", *ASKING_TOOLS),
            answered=kind is HookKind.TURN_ENDED and told.stop_reason == "end_turn",
            started_by=told.parent_agent_id,
            logged_at=told.timestamp if follows_response and type(told.timestamp) is str else "",
            needs_permission=is_request and told.tool_name in _TOOLS_WITH_PERMISSION,
        )

    def file_of(self, who: Identity, variables: Mapping[str, str], home: str) -> str | None:
        theirs = variables.get(HOME_VARIABLE, "")
        folder = theirs if os.path.isabs(theirs) and os.path.isdir(theirs) else home
        path = f"{folder}/{SessionState.folder}/{who.session}/{FILE_NAME}"
        return None if who.parent or "/" in who.session else os.path.normpath(path)

    def guess_kind(self, payload: bytes) -> HookKind:
        return HOOK_KINDS.get(event_name_in(payload) or "PreToolUse", HookKind.OTHER)

    def shows_notice(self, kind: HookKind) -> bool:
        return kind in (HookKind.PROMPTED, HookKind.TOOL_REQUESTED)

    def answer(self, kind: HookKind, verdict: Verdict) -> dict[str, object]:
        if verdict.action is Action.REJECT:
            return {"decision": "block", "reason": verdict.text}
        if verdict.holds and kind is HookKind.OTHER:
            return {"behavior": "deny", "interrupt": True, "message": verdict.holds}
        if verdict.action is Action.DENY:
            return {"permissionDecision": "deny", "permissionDecisionReason": verdict.text}
        if verdict.action is Action.ADVISE:
            return {"additionalContext": verdict.text}
        return {"type": "progress", "message": verdict.notice} if verdict.notice else {}


def hooks_table(hook: str, via: str, gate: bool = False) -> dict[str, Any]:
    """Return the `hooks` table. With `gate`, a hook that fails denies the tool.

    Copilot CLI denies a tool whenever its hook fails, so every other handler hides its failure.
    """
    command = f"{shlex.quote(hook)} --agent copilot --via {via}"
    timeout = client_timeout(via)

    def groups(event: str) -> list[object]:
        line = command if gate and event == "PreToolUse" else f"{command} 2>/dev/null || true"
        return [{"hooks": [{"type": "command", "command": line, "timeout": timeout}]}]

    events = [*HOOK_KINDS] if via == "run" else [*HOOK_KINDS, _PERMISSION_EVENT]
    return {event: groups(event) for event in events}
