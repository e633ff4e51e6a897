"""Qwen Code's hooks."""

from typing import Any, ClassVar

from msgspec import Raw, Struct
from msgspec.json import Decoder
from msgspec.structs import replace

from hydrad.agents.interface.launching import is_older
from hydrad.agents.qwen.layout import identity, meta_of, release_of, subagent_file
from hydrad.agents.shared import gemini_family
from hydrad.agents.shared.common_hooks import CommonDialect, Payload
from hydrad.agents.shared.google_messages import Part, results_in
from hydrad.protocol.hooks import Action, HookEvent, HookKind, Identity, Verdict
from hydrad.system import jsonl


class _Particulars(Struct):
    """The fields that Qwen Code's payloads have beyond the common form."""

    class Call(Struct):
        class Response(Struct):
            response_parts: list[Part] = []
            error_type: str | None = None

        tool_response: Response | None = None

    hook_event_name: str = ""
    prompt: Raw = Raw()
    submitted_prompt: Raw = Raw()
    notification_type: str | None = None
    tool_calls: list[Call] = []

    @property
    def is_empty_prompt(self) -> bool:
        return bytes(self.prompt) == b'""' and not self.submitted_prompt


_PARTICULARS = Decoder(_Particulars)
_MALFORMED = "tool_not_registered", "invalid_tool_params"


class Hooks(CommonDialect):
    hook_kinds: ClassVar[dict[str, HookKind]] = {
        "SessionStart": HookKind.STARTED,
        "UserPromptSubmit": HookKind.PROMPTED,
        "PermissionRequest": HookKind.PERMISSION_REQUESTED,
        "PreToolUse": HookKind.TOOL_REQUESTED,
        "PostToolBatch": HookKind.STEP_ENDED,
        "SubagentStart": HookKind.STARTED,
        "SubagentStop": HookKind.EXITED,
        "Stop": HookKind.TURN_ENDED,
        "StopFailure": HookKind.TURN_FAILED,
        "Notification": HookKind.OTHER,
        "SessionEnd": HookKind.EXITED,
    }
    spawning_tools = ("agent", "workflow")
    asking_tools = ("ask_user_question",)
    notice_kinds = (HookKind.TURN_ENDED,)
    can_stop = False  # up to 0.24, no answer stops a subagent
    says_goodbye = False  # not when headless
    callers = ("qwen-code/cli.js",)

    def read(self, payload: bytes, statusline: bool) -> HookEvent:
        event, told = super().read(payload, statusline), jsonl.decode(_PARTICULARS, payload)
        kind, error = event.kind, event.error
        if kind is HookKind.STEP_ENDED and not event.depth and _batches_each_tool(event):
            kind = HookKind.TOOL_RETURNED
        elif kind is HookKind.PROMPTED and told.is_empty_prompt and _batches_each_tool(event):
            kind = HookKind.STEP_ENDED
        elif told.notification_type == "idle_prompt":  # the only sign of an interrupt
            kind = HookKind.TURN_ENDED
        elif told.hook_event_name == "StopFailure":  # also a throttle that outlasted its retries
            kind, error = HookKind.TURN_FAILED, error or "rate_limit"
        responses = [call.tool_response for call in told.tool_calls if call.tool_response]
        size = sum(x.size for response in responses for x in results_in(response.response_parts))
        malformed = sum(response.error_type in _MALFORMED for response in responses)
        leaves_work = event.leaves_work and not event.depth  # a subagent lists itself as running
        return replace(
            event,
            kind=kind,
            error=error,
            output_bytes=size,
            malformed=malformed,
            leaves_work=leaves_work,
            ignores_answer=told.hook_event_name == "Notification",
        )

    def locate(self, payload: Payload) -> tuple[Identity, str | None, int]:
        """Return the session that a payload is about, with its file and its depth.

        Inside a subagent, both of a payload's paths name the main session's file.
        """
        who, path = identity(payload.session_id, payload.agent_id), payload.transcript_path
        if not payload.agent_id:
            return who, path, 0
        file = subagent_file(path, payload.agent_id) if path else None
        meta = meta_of(file) if file else {}  # the client's own helpers have neither file
        above = meta.get("depth")
        depth = 1 + (above if type(above) is int and 0 < above < 1000 else 0)
        return who, file if meta else None, depth

    def decision(self, kind: HookKind, verdict: Verdict) -> dict[str, object]:
        if verdict.action is Action.STOP and kind is HookKind.TURN_ENDED:
            return {"systemMessage": verdict.text}  # up to 0.24, `continue: false` goes on here
        # A denial beside `continue` would refuse the tool, but not end the turn.
        if verdict.action is Action.STOP or (verdict.action is Action.DENY and verdict.holds):
            return {"continue": False, "stopReason": verdict.text}
        if verdict.action is Action.ADVISE:  # the client fills in the event's name
            return {"hookSpecificOutput": {"additionalContext": verdict.text}}
        return super().decision(kind, verdict)


def _batches_each_tool(event: HookEvent) -> bool:
    """Return whether the client is 0.24 or older, whose hooks mark a step's end differently.

    Such a client, when headless, fires PostToolBatch for each tool of a main session, and then
    UserPromptSubmit with an empty prompt. Later ones fire one PostToolBatch for the whole step.
    The payloads look alike, so the version comes from the chat. If it is not there, each batch
    counts as a step: that may end a run early, but never lets it pass a limit.
    """
    return bool(event.path) and is_older(release_of(event.path or ""), than="0.25.0")


def installed_hooks(hook: str) -> dict[str, Any]:
    return gemini_family.hooks_table("qwen", Hooks(), hook, "settings")


def run_hooks(hook: str, blocking: bool) -> dict[str, Any]:
    return gemini_family.hooks_table("qwen", Hooks(), hook, "run", blocking)
