"""The shapes of the rows in events.jsonl, as far as we read them."""

from typing import Any

from msgspec import Raw, Struct, field

from hydrad.protocol.bounds import Count, Name, PathText
from hydrad.spend.rates import Usage


class _Shape(Struct, rename="camel", gc=False):
    pass


class Tokens(_Shape):
    """Both kinds of cached token are inside the input, and reasoning is inside the output."""

    model: Name | None = None
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_read_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    max_prompt_tokens: Count | None = None
    # These only affect the price, so that a change in their shape must not cost the tokens.
    is_byok: Any = None  # the user brought their own key, and GitHub did not serve the call
    byok_kind: Any = None
    model_provider: Any = None
    provider_type: Any = None
    cache_ttl_seconds: Any = None
    copilot_usage: Raw = Raw()

    @property
    def usage(self) -> Usage:
        whole = self.input_tokens or 0
        read = min(self.cache_read_tokens or 0, whole)
        written = min(self.cache_write_tokens or 0, whole - read)
        for_an_hour = written if self.cache_ttl_seconds == 3600 else 0
        return Usage(whole - read - written, written, read, self.output_tokens or 0, for_an_hour)


class Bill(_Shape):
    total_nano_aiu: Raw = Raw()  # what GitHub charged, in billionths of an AI credit


class ModelTotal(_Shape):
    """One model's part of the totals that are written at exit."""

    class Requests(_Shape):
        count: Count = 0

    requests: Requests = field(default_factory=Requests)
    usage: Tokens = field(default_factory=Tokens)
    total_nano_aiu: Raw = Raw()


class ToolRequest(_Shape):
    tool_call_id: str = ""
    name: str = ""
    arguments: Raw = Raw()


class Place(_Shape):
    cwd: PathText | None = None


class Data(_Shape):
    """The fields of every type of row that we read. Other types use some of these names too."""

    session_id: Name | None = None
    copilot_version: Name | None = None
    selected_model: Name | None = None
    context: Raw = Raw()
    usage: Raw = Raw()
    content: Raw = Raw()
    tool_requests: list[ToolRequest] | None = None
    tool_call_id: str | None = None
    result: Raw = Raw()
    error: Raw = Raw()
    hook_type: str | None = None
    success: bool | None = None
    post_compaction_tokens: Count | None = None
    compaction_tokens_used: Tokens | None = None
    status_code: int | None = None
    error_type: str | None = None
    error_code: Raw = Raw()
    message: Raw = Raw()
    model_metrics: Raw = Raw()
    current_model: Name | None = None
    current_tokens: Count | None = None


class Result(_Shape):
    """Of a tool that worked, or of one that failed."""

    content: Raw = Raw()
    message: Raw = Raw()


class Row(_Shape):
    type: str = ""
    id: str = ""
    timestamp: Name = ""
    agent_id: Name | None = None
    data: Data = field(default_factory=Data)
