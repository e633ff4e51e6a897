"""The shapes of Claude Code's transcript rows, as far as they are read."""

from typing import Annotated, Any

from msgspec import UNSET, Meta, Raw, Struct, UnsetType, field

from hydrad.agents.claude_code.limits import QuotaLimits
from hydrad.agents.shared.content import measure, measure_file
from hydrad.protocol.bounds import Count, Dollars, Name, PathText


class CacheCreation(Struct, gc=False):
    ephemeral_1h_input_tokens: Count | None = None


class ServerToolUse(Struct, gc=False):
    web_search_requests: Count | None = None


class RowUsage(Struct, gc=False):
    type: str | None = None
    input_tokens: Count | UnsetType | None = UNSET
    cache_creation_input_tokens: Count | UnsetType | None = UNSET
    cache_read_input_tokens: Count | UnsetType | None = UNSET
    output_tokens: Count | UnsetType | None = UNSET
    cache_creation: CacheCreation | None = None
    server_tool_use: ServerToolUse | None = None
    model: Name | None = None
    service_tier: str | None = None
    speed: str | None = None
    inference_geo: str | None = None
    iterations: "list[RowUsage] | None" = None

    @property
    def lacks_a_count(self) -> bool:
        """Whether a count is absent. Usage that says nothing else of a cache needs none for one."""
        if self.input_tokens is UNSET or self.output_tokens is UNSET:
            return True
        lacks_cache = UNSET in (self.cache_creation_input_tokens, self.cache_read_input_tokens)
        return lacks_cache and self.cache_creation is not None


class Block(Struct, gc=False):
    """Text stays Raw: it is measured, never decoded."""

    type: str = ""
    id: Name | None = None
    tool_use_id: str | None = None
    name: str | None = None
    text: Raw = Raw()
    thinking: Raw = Raw()
    input: Raw = Raw()
    content: Raw = Raw()


class Message(Struct, gc=False):
    id: Name | None = None
    model: Name | None = None
    stop_reason: str | None = None
    usage: RowUsage | None = None
    content: str | list[Block] | None = None

    @property
    def text(self) -> str:
        """Return its words, with JSON's escapes left in. Only an error's are ever looked at."""
        if isinstance(self.content, list):
            return b" ".join(bytes(block.text) for block in self.content).decode(errors="replace")
        return self.content or ""


class Attachment(Struct, gc=False, rename="camel"):
    class ModelIdentity(Struct, gc=False, rename="camel"):
        model_id: Name | None = None

    type: str = ""
    identity: ModelIdentity | str | None = None
    model: Any = None
    content: Raw = Raw()
    snippet: Raw = Raw()
    prompt: Raw = Raw()
    added_lines: Raw = Raw()
    added_blocks: Raw = Raw()

    def measure(self) -> tuple[int, int]:
        """Old clients do not write what they rendered. Most of a hook's output is not sent."""
        if self.type.startswith("hook_") and self.type != "hook_additional_context":
            return 0, 0
        if self.type == "queued_command":
            return measure(self.prompt)
        if self.type == "file":
            return measure_file(self.content)
        return sum(map(len, (self.content, self.snippet, self.added_lines, self.added_blocks))), 0


class Rendered(Struct, gc=False):
    content: Raw = Raw()


class CompactMetadata(Struct, gc=False, rename="camel"):
    post_tokens: Count | None = None


class Decision(Struct, gc=False):
    source: str | None = None


class Row(Struct, gc=False, rename="camel"):
    # The usual fields come first and in the client's order, in which msgspec finds them soonest.
    is_sidechain: bool | None = None
    message: Message | str | None = None
    request_id: str | None = None
    type: str = ""
    uuid: str | None = None
    timestamp: Name | None = None
    cwd: PathText | None = None
    session_id: str | None = None
    version: Name | None = None
    subtype: str | None = None
    requested_model: Name | None = None
    attachment: Attachment | None = None
    rendered: list[Rendered] | str | None = None
    compact_metadata: CompactMetadata | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    origin: Raw = Raw()
    is_api_error_message: bool | None = None
    tool_denial_kind: str | None = None
    tool_call_ended: str | None = None
    permission_decision: Decision | str | None = None
    api_error: Any = None
    api_error_status: Any = None
    error: Raw = Raw()
    retry_in_ms: float | None = None
    quota_limits: QuotaLimits | None = None
    pending_background_agent_count: Count | None = None
    request_session_id: Name | None = None
    forked_from: Raw = Raw()
    total_cost_usd: Dollars | None = field(default=None, name="totalCostUSD")
    start_time: Annotated[float, Meta(ge=0, le=10**14)] | None = None  # in milliseconds
    total_duration: float = 0.0
    model_usage: dict[Name, Raw] | None = None
    has_unknown_model_cost: bool | None = None
