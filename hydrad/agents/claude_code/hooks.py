"""Claude Code's hooks and status line."""

import glob
from pathlib import PurePosixPath
from typing import Any, ClassVar

from msgspec import Struct
from msgspec.json import Decoder
from msgspec.structs import replace

from hydrad.agents.claude_code.layers import VARIABLES
from hydrad.agents.claude_code.turns import ASKING_TOOLS
from hydrad.agents.claude_code.window import AutoCompactRules
from hydrad.agents.interface.hooking import client_timeout
from hydrad.agents.shared.common_hooks import CommonDialect, Payload
from hydrad.protocol.hooks import HookEvent, HookKind, Identity
from hydrad.system import jsonl
from hydrad.system.files import settings_in

_RESULT_OF_A_TASK = "<task-notification>"  # starts the prompt with which background work reports
_HANDING_IN_TOOLS = "SubagentHandback", "StructuredOutput"


class _Request(Struct):
    prompt: Any = None
    tool_name: str | None = None


_REQUEST = Decoder(_Request)


class Hooks(CommonDialect):
    hook_kinds: ClassVar[dict[str, HookKind]] = {
        "SessionStart": HookKind.STARTED,
        "UserPromptSubmit": HookKind.PROMPTED,
        "PreToolUse": HookKind.TOOL_REQUESTED,
        "PermissionRequest": HookKind.PERMISSION_REQUESTED,
        "PostToolBatch": HookKind.STEP_ENDED,
        "PostModelSwitch": HookKind.OTHER,
        "SubagentStart": HookKind.STARTED,
        "SubagentStop": HookKind.EXITED,
        "Stop": HookKind.TURN_ENDED,
        "StopFailure": HookKind.TURN_FAILED,
        "SessionEnd": HookKind.EXITED,
    }
    spawning_tools = ("Agent", "Task", "Workflow")
    asking_tools = ASKING_TOOLS
    notice_kinds = HookKind.PROMPTED, HookKind.TOOL_REQUESTED, HookKind.TURN_ENDED
    variables = (*VARIABLES, AutoCompactRules.pid_variable)

    def read(self, payload: bytes, statusline: bool) -> HookEvent:
        event = super().read(payload, statusline)
        if event.kind is HookKind.PROMPTED:
            prompt = str(jsonl.decode(_REQUEST, payload).prompt)
            return replace(event, is_mid_turn=prompt.lstrip().startswith(_RESULT_OF_A_TASK))
        if event.kind is HookKind.TOOL_REQUESTED:
            tool = jsonl.decode(_REQUEST, payload).tool_name
            return replace(event, wraps_up=tool in _HANDING_IN_TOOLS)
        return event

    def locate(self, payload: Payload) -> tuple[Identity, str | None, int]:
        """Return the session that a payload is about, with its file and its depth.

        Inside a subagent, a payload still names the main session and its transcript.
        """
        path = payload.transcript_path
        main = PurePosixPath(path).stem if path else payload.session_id
        if not payload.agent_id:
            return Identity(main), path, 0
        who = Identity(f"{main}/{payload.agent_id}", main)
        if not (meta := path and _meta_file(path, payload.agent_id)):
            return who, payload.agent_transcript_path, 1
        depth = settings_in(meta).get("spawnDepth")
        transcript = meta.removesuffix(".meta.json") + ".jsonl"
        return who, transcript, depth if isinstance(depth, int) else 1


EVENTS = tuple(Hooks.hook_kinds)


def installed_hooks(command: str) -> dict[str, Any]:
    """Return the `hooks` table for a settings file."""
    handler = _handler(command, "settings")
    return {event: [{"hooks": [handler]}] for event in EVENTS}


def run_hooks(command: str, blocking: bool) -> dict[str, Any]:
    """Return the `hooks` table for one run. With `blocking`, a hook that fails denies the tool."""
    handler = _handler(command, "run")
    gate = {**handler, "onFailure": "block"} if blocking else handler
    return {event: [{"hooks": [gate if event == "PreToolUse" else handler]}] for event in EVENTS}


def _handler(command: str, via: str) -> dict[str, Any]:
    arguments = ["--agent", "claude-code", "--via", via]
    return {
        "type": "command",
        "command": command,
        "args": arguments,
        "timeout": client_timeout(via),
    }


def _meta_file(main_transcript: str, agent_id: str) -> str | None:
    folder = f"{main_transcript.removesuffix('.jsonl')}/subagents"
    name = f"agent-{glob.escape(agent_id)}.meta.json"
    for pattern in name, f"workflows/*/{name}":
        for found in glob.iglob(pattern, root_dir=folder):
            return f"{folder}/{found}"
    return None
