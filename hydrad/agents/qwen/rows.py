"""The rows of Qwen Code's chat files, as far as we read them."""

from typing import Any

from msgspec import Raw, Struct, field

from hydrad.agents.shared.google_messages import Part
from hydrad.protocol.bounds import Count, Name, PathText
from hydrad.spend.rates import Usage

ASKING_TOOLS = "ask_user_question", "exit_plan_mode"

_TURN_PROMPT = "########"  # in the prompt id of a turn's own calls
_SIDE_PROMPTS = "side-query:", "compress-"  # how the prompt id of a side call starts
_END_OF_SUMMARY = b"</state_snapshot>"
_ABORTS = "APIUserAbortError", "AbortError"


class UsageMetadata(Struct, gc=False, rename="camel"):
    prompt_token_count: Count | None = None
    cached_content_token_count: Count | None = None
    candidates_token_count: Count | None = None
    total_token_count: Count | None = None

    @property
    def usage(self) -> Usage:
        """Whether reasoning is inside the output depends on the provider. The total has it."""
        whole = self.prompt_token_count or 0
        read = min(self.cached_content_token_count or 0, whole)
        output = max(self.candidates_token_count or 0, (self.total_token_count or 0) - whole)
        return Usage(whole - read, 0, read, output)


class Event(Struct, gc=False):
    """The client's telemetry, which has every model call: also those of its subagents."""

    name: str = field(default="", name="event.name")
    model: Name | None = None
    input_token_count: Count | None = None
    cached_content_token_count: Count | None = None
    output_token_count: Count | None = None
    total_token_count: Count | None = None
    status_code: int | str | None = None
    auth_type: Name | None = None
    error_type: str | None = None
    error_message: str | None = None
    prompt_id: str | None = None
    request_prompt_id: str | None = field(default=None, name="promptId")  # in `request_lifecycle`
    outcome: Any = None  # likewise
    subagent_name: str | None = None
    subagent_task_name: Raw = Raw()  # only those with a task have a file of their own
    timing_excluded: Any = None
    response_text: Raw = Raw()

    @property
    def is_in_a_subagents_file(self) -> bool:
        """Whether a subagent's own file has this response too. It has all but its compactions.

        Release 0.35 leaves a compaction out of its timings, and 0.24 records the summary's text.
        """
        if not self.subagent_task_name or self.timing_excluded is True:
            return False
        return _END_OF_SUMMARY not in bytes(self.response_text)[-2 * len(_END_OF_SUMMARY) :]

    @property
    def is_of_the_turn(self) -> bool:
        """Whether the request is the turn's own, and no subagent's or side call."""
        prompt_id = self.prompt_id or self.request_prompt_id or ""
        return not self.subagent_name and _TURN_PROMPT in prompt_id

    @property
    def is_side_call(self) -> bool:
        """Whether the request is sure to get no assistant row in the main session's chat."""
        return bool(self.subagent_name) or (self.prompt_id or "").startswith(_SIDE_PROMPTS)

    @property
    def is_interrupt(self) -> bool:
        if self.name == "request_lifecycle":
            return bool(self.outcome == "cancelled")
        return self.name == "qwen-code.api_error" and self.error_type in _ABORTS

    @property
    def usage(self) -> Usage:
        inputs = self.input_token_count, self.cached_content_token_count
        return UsageMetadata(*inputs, self.output_token_count, self.total_token_count).usage


class Compression(Struct, gc=False, rename="camel"):
    new_token_count: Count | None = None


class SystemPayload(Struct, gc=False, rename="camel"):
    ui_event: Event | None = None
    info: Compression | None = None


class Message(Struct, gc=False):
    parts: list[Part] = []


class ExecutionContext(Struct, gc=False, rename="camel"):
    auth_type: Name | None = None


class ToolCallResult(Struct, gc=False):
    status: str | None = None


class Row(Struct, gc=False, rename="camel"):
    uuid: Name = ""
    session_id: Name = ""
    type: str = ""
    subtype: str | None = None
    timestamp: Name = ""
    cwd: PathText | None = None
    version: Name | None = None
    model: Name | None = None
    context_window_size: Count | None = None
    usage_metadata: UsageMetadata | None = None
    message: Message = field(default_factory=Message)
    system_payload: SystemPayload | None = None
    execution_context: ExecutionContext | None = None
    tool_call_result: ToolCallResult | None = None
    forked_from: Any = None
