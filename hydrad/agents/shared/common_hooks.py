"""The hook format that Claude Code began, and that other clients have taken over in part."""

import re
from abc import abstractmethod
from typing import Annotated, Any, ClassVar

from msgspec import Meta, Raw, Struct
from msgspec.json import Decoder

from hydrad.agents.interface.hooking import Dialect, digest
from hydrad.agents.shared.api_errors import named_error
from hydrad.agents.shared.content import output_size
from hydrad.context import percentage
from hydrad.protocol.bounds import Count, Dollars, EpochSeconds, Name, PathText
from hydrad.protocol.hooks import (
    Action,
    HookEvent,
    HookKind,
    Identity,
    QuotaSighting,
    Sighting,
    Verdict,
)
from hydrad.protocol.records import ErrorName
from hydrad.system import jsonl

_INPUTS = "input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"
# Inside a JSON string these quotes would be escaped, so no tool's text can match.
_EVENT_NAME = re.compile(rb'"hook_event_name"\s*:\s*"(\w+)"')


class ContextWindow(Struct):
    context_window_size: Count | None = None
    total_input_tokens: Count | None = None
    used_percentage: Annotated[float, Meta(ge=0, le=10**6)] | None = None
    current_usage: dict[str, Any] | None = None

    @property
    def used(self) -> int:
        """Return the tokens in the context.

        Old versions put a running sum in `total_input_tokens`. So the sum of `current_usage` is
        preferred where it agrees with the stated percentage.
        """
        counts = [(self.current_usage or {}).get(name) for name in _INPUTS]
        current = sum(count for count in counts if isinstance(count, int) and 0 < count < 10**12)
        fits = percentage(current, self.context_window_size or 0) == self.used_percentage
        return current if fits or self.total_input_tokens is None else self.total_input_tokens


class RateLimit(Struct):
    used_percentage: Annotated[float, Meta(ge=0, le=10**6)]
    resets_at: EpochSeconds | None = None


_RATE_LIMITS = Decoder(Annotated[dict[Name, Raw], Meta(max_length=16)])
_RATE_LIMIT = Decoder(RateLimit)


class ToolCall(Struct):
    """A tool call in a payload. The model writes its fields, so they may be of any size."""

    tool_name: str | None = None
    tool_use_id: str | None = None
    tool_input: Raw = Raw()
    tool_response: Raw = Raw()


class Payload(ToolCall, kw_only=True):
    class Model(Struct):
        id: Name | None = None

    class Cost(Struct):
        total_cost_usd: Dollars | None = None
        total_duration_ms: Annotated[float, Meta(ge=0, le=10**12)] = 0

    session_id: Name
    cost: Cost | None = None
    hook_event_name: Name = ""
    transcript_path: PathText | None = None
    agent_id: Name | None = None
    agent_transcript_path: PathText | None = None
    cwd: PathText | None = None
    version: Name | None = None
    model: Name | Model | None = None
    to_model: Name | None = None
    source: Any = None
    context_window: ContextWindow | None = None
    tool_calls: list[ToolCall] = []
    # These only inform, so that a change in their shape must not make a payload unreadable.
    background_tasks: Any = None
    error: Any = None
    error_details: Any = None
    last_assistant_message: Any = None
    rate_limits: Raw = Raw()

    def error_kind(self) -> ErrorName:
        """Return the kind of error that a StopFailure payload tells of."""
        return named_error(self.error, f"{self.error_details or self.last_assistant_message}")

    def quota(self) -> tuple[QuotaSighting, ...]:
        return tuple(
            QuotaSighting(name, limit.used_percentage, limit.resets_at)
            for windows in jsonl.readable(_RATE_LIMITS, filter(None, [bytes(self.rate_limits)]))
            for name, window in windows.items()
            for limit in jsonl.readable(_RATE_LIMIT, [bytes(window)])
        )

    def sighting(self) -> Sighting:
        window = self.context_window or ContextWindow()
        chosen = self.to_model if self.hook_event_name == "PostModelSwitch" else None
        model = self.model.id if isinstance(self.model, Payload.Model) else self.model
        pct = None if window.used_percentage is None else int(window.used_percentage + 0.5)
        size = window.context_window_size
        cost = self.cost or Payload.Cost()
        total = cost.total_cost_usd, cost.total_duration_ms / 1000
        resumed = self.hook_event_name == "SessionStart" and self.source in ("resume", "fork")
        return Sighting(
            chosen or model,
            bool(chosen),
            self.version,
            size,
            window.used,
            pct,
            *total,
            resumed=resumed,
        )


class _ShellInput(Struct):
    command: Raw = Raw()


_PAYLOAD, _SHELL_INPUT = Decoder(Payload), Decoder(_ShellInput)


class CommonDialect(Dialect):
    hook_kinds: ClassVar[dict[str, HookKind]]  # by the client's name for each event that we hook
    spawning_tools: ClassVar[tuple[str, ...]]
    asking_tools: ClassVar[tuple[str, ...]] = ()
    notice_kinds: ClassVar[tuple[HookKind, ...]] = ()  # where it shows a `systemMessage`

    @abstractmethod
    def locate(self, payload: Payload) -> tuple[Identity, str | None, int]:
        """Return the session that a payload is about, with its file and its depth."""

    def kind_of(self, payload: Payload) -> HookKind:
        return self.hook_kinds.get(payload.hook_event_name, HookKind.OTHER)

    def read(self, payload: bytes, statusline: bool) -> HookEvent:
        told = jsonl.decode(_PAYLOAD, payload)
        kind = self.kind_of(told)
        error = told.error_kind() if kind is HookKind.TURN_FAILED else None
        if error and (error == "usage_limit" or told.error == "rate_limit"):
            kind, error = HookKind.OTHER, None  # only its row says if it is `limited`, and how long
        calls: list[ToolCall] = [told] if kind is HookKind.TOOL_REQUESTED else told.tool_calls
        ids = tuple(call.tool_use_id or "" for call in calls)
        inputs = (memoryview(call.tool_input) for call in calls)
        who, path, depth = self.locate(told)
        return HookEvent(
            HookKind.STATUS_LINE if statusline else kind,
            who,
            path,
            told.cwd,
            depth,
            told.sighting(),
            ids,
            digest([told.hook_event_name.encode(), *map(str.encode, ids), *inputs]),
            command=_command_digest(told.tool_input) if self.call_variable else "",
            spawns=told.tool_name in self.spawning_tools,
            output_bytes=sum(output_size(call.tool_response) for call in told.tool_calls),
            asks=kind is HookKind.TOOL_REQUESTED and told.tool_name in self.asking_tools,
            answered=kind is HookKind.TURN_ENDED and bool(told.last_assistant_message),
            leaves_work=bool(told.background_tasks),
            quota=told.quota(),
            error=error,
        )

    def guess_kind(self, payload: bytes) -> HookKind:
        if (name := event_name_in(payload)) is None:
            return HookKind.TOOL_REQUESTED
        return self.hook_kinds.get(name, HookKind.OTHER)

    def shows_notice(self, kind: HookKind) -> bool:
        return kind in self.notice_kinds

    def answer(self, kind: HookKind, verdict: Verdict) -> dict[str, object]:
        notice = {"systemMessage": verdict.notice} if verdict.notice else {}
        return self.decision(kind, verdict) | notice

    def decision(self, kind: HookKind, verdict: Verdict) -> dict[str, object]:
        """Return the part of an answer that the client acts on."""
        if verdict.action is Action.REJECT:  # `continue` would leave the prompt in the context
            return {"decision": "block", "reason": verdict.text}
        answer: dict[str, object] = {}
        if verdict.action in (Action.DENY, Action.STOP) and self.can_stop:
            answer = {"continue": False, "stopReason": verdict.text}
        if verdict.action is Action.DENY:  # `continue` alone still runs the tool
            own = {"permissionDecision": "deny", "permissionDecisionReason": verdict.text}
        elif verdict.action is Action.ADVISE:
            own = {"additionalContext": verdict.text}
        else:
            return answer
        event = next(name for name, meant in self.hook_kinds.items() if meant is kind)
        return answer | {"hookSpecificOutput": {"hookEventName": event, **own}}


def _command_digest(tool_input: Raw) -> str:
    """Return a digest of the command alone: a request for approval adds a reason beside it."""
    for shell in jsonl.readable(_SHELL_INPUT, [bytes(tool_input) or b"{}"]):
        return digest([memoryview(shell.command)]) if shell.command else ""
    return ""


def event_name_in(payload: bytes) -> str | None:
    """Return the name of a payload's event, even if the payload is cut short."""
    return found[1].decode() if (found := _EVENT_NAME.search(payload)) else None
