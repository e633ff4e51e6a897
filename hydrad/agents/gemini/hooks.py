"""Gemini CLI's hooks."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, ClassVar

from msgspec import Struct
from msgspec.json import Decoder
from msgspec.structs import replace

from hydrad.agents.gemini.layout import resumed_file, subagents_folder
from hydrad.agents.gemini.rows import FINISHING_TOOL, SPAWNING_TOOL, Row
from hydrad.agents.shared import api_errors, gemini_family
from hydrad.agents.shared.common_hooks import CommonDialect, Payload, ToolCall, event_name_in
from hydrad.agents.shared.tools import call_digest
from hydrad.protocol.bounds import Name
from hydrad.protocol.hooks import Action, HookEvent, HookKind, Identity, Verdict
from hydrad.protocol.records import ErrorName
from hydrad.system import jsonl
from hydrad.system.files import tail
from hydrad.system.times import to_seconds


class _Answer(Struct):
    prompt_response: Any = None


class _Failure(Struct):
    """The payload of `_TURN_FAILED`."""

    error: str = ""  # its class in the client
    error_details: str = ""
    timestamp: Name = ""

    def kind(self) -> ErrorName:
        """Return its kind. The client's two classes of quota error have lost their HTTP status."""
        kind = api_errors.classify(self.error_details)
        if self.error == "RetryableQuotaError":
            return kind if kind in api_errors.PASSING else "rate_limit"
        return "usage_limit" if self.error == "TerminalQuotaError" and kind != "billing" else kind


_ROW, _TOOL, _ANSWER = Decoder(Row), Decoder(ToolCall), Decoder(_Answer)
_FAILURE = Decoder(_Failure)
_TURN_FAILED = "TurnFailed"  # no event of the client's: `add_extension.cjs` sends it
_NO_ANSWER = "[no response text]"
_FILE_CLOCK_LAG = 1.0  # a file's time may be coarser than a row's


class Hooks(CommonDialect):
    hook_kinds: ClassVar[dict[str, HookKind]] = {
        "SessionStart": HookKind.STARTED,
        "BeforeAgent": HookKind.PROMPTED,
        "BeforeModel": HookKind.PROMPTED,  # the one place at which a subagent can be stopped
        "BeforeTool": HookKind.TOOL_REQUESTED,
        "Notification": HookKind.PERMISSION_REQUESTED,
        "AfterTool": HookKind.TOOL_RETURNED,
        "AfterAgent": HookKind.TURN_ENDED,
        "SessionEnd": HookKind.EXITED,
    }
    spawning_tools = (SPAWNING_TOOL,)
    asking_tools = ("ask_user",)
    notice_kinds = HookKind.PROMPTED, HookKind.TOOL_REQUESTED, HookKind.TURN_ENDED
    reports_steps = False  # but each step is on disk before the next hook
    subagents_start_empty = True

    def read(self, payload: bytes, statusline: bool) -> HookEvent:
        event = super().read(payload, statusline)
        if event.kind is HookKind.OTHER and event_name_in(payload) == _TURN_FAILED:
            told = jsonl.decode(_FAILURE, payload)
            turn = api_errors.turn_after(told.timestamp, error := told.kind(), told.error_details)
            return replace(event, kind=HookKind.TURN_FAILED, error=error, resets_at=turn.resets_at)
        if event.kind is HookKind.PROMPTED:
            return replace(event, is_mid_turn=event_name_in(payload) == "BeforeModel")
        if event.kind is HookKind.TURN_ENDED:
            said = jsonl.decode(_ANSWER, payload).prompt_response
            return replace(event, answered=said not in (None, "", _NO_ANSWER))
        # A subagent's last tool only hands in its answer, so no budget counts it.
        if event.depth and jsonl.decode(_TOOL, payload).tool_name == FINISHING_TOOL:
            is_done = event.kind is HookKind.TOOL_RETURNED
            return replace(event, kind=HookKind.EXITED if is_done else HookKind.OTHER)
        return event

    def locate(self, payload: Payload) -> tuple[Identity, str | None, int]:
        """Return the session that a payload is about, with its file and its depth.

        A subagent's hooks name only its parent, so the files must show who awaits this tool.
        """
        main = payload.session_id
        if not (path := payload.transcript_path):
            return Identity(main), None, 0
        if payload.hook_event_name == "SessionStart":
            return Identity(main), resumed_file(path, main), 0
        if payload.tool_name and (file := _subagent_that_awaits(payload, path)):
            return Identity(os.path.basename(file).removesuffix(".jsonl"), main), file, 1
        return Identity(main), path, 0

    def decision(self, kind: HookKind, verdict: Verdict) -> dict[str, object]:
        if verdict.action is Action.DENY:  # the hook before its next model call stops it
            return {"decision": "deny", "reason": verdict.text}
        return super().decision(kind, verdict)


def installed_hooks(hook: str) -> dict[str, Any]:
    return gemini_family.hooks_table("gemini", Hooks(), hook, "settings")


def run_hooks(hook: str, blocking: bool, env: Mapping[str, str]) -> dict[str, Any]:
    return gemini_family.hooks_table("gemini", Hooks(), hook, "run", blocking, env=dict(env))


def _subagent_that_awaits(payload: Payload, main_file: str) -> str | None:
    """Return the file of the subagent that awaits this tool call, if any does.

    Of several, the one that wrote last is taken, as a hook follows its write at once.
    """
    folder = subagents_folder(main_file, payload.session_id)
    if not os.path.isdir(folder) or (step := _latest_response(main_file)) is None:
        return None
    wanted, name = call_digest(payload.tool_name or "", payload.tool_input), payload.tool_name
    latest = [(main_file, 0.0, step)]
    for file, written_at in _written_since(folder, to_seconds(step.timestamp) or 0):
        if response := _latest_response(file):
            latest.append((file, written_at, response))
    fits = [
        (call_digest(call.name, call.args) == wanted, written_at, file)
        for file, written_at, response in latest
        for call in response.tool_calls
        if call.is_open and call.name == name
    ]
    return file if fits and (file := max(fits)[2]) != main_file else None


def _latest_response(path: str) -> Row | None:
    rows = jsonl.readable(_ROW, reversed(tail(path)))
    return next((row for row in rows if row.type == "gemini"), None)


def _written_since(folder: str, time: float) -> Iterator[tuple[str, float]]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if (
                entry.name.endswith(".jsonl")
                and (at := entry.stat().st_mtime) > time - _FILE_CLOCK_LAG
            ):
                yield entry.path, at
