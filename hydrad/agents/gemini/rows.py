"""The rows of Gemini CLI's chat files, as far as we read them."""

from msgspec import Raw, Struct, field

from hydrad.agents.shared.google_messages import FunctionCall, Part
from hydrad.protocol.bounds import Count, Name
from hydrad.spend.rates import Usage

SPAWNING_TOOL = "invoke_agent"
ASKING_TOOLS = "ask_user", "exit_plan_mode"
FINISHING_TOOL = "complete_task"  # with which a subagent hands in its answer

_MACHINE_DESCRIPTION = b'"<session_context>'


class Tokens(Struct, gc=False):
    """`cached` is inside `input`. `tool` and `thoughts` come on top."""

    input: Count = 0
    cached: Count = 0
    tool: Count = 0
    output: Count | None = None
    thoughts: Count | None = None
    total: Count = 0

    @property
    def usage(self) -> Usage:
        read = min(self.cached, self.input)
        output = (self.output or 0) + (self.thoughts or 0)
        return Usage(self.input - read + self.tool, 0, read, output)

    @property
    def lacks_a_count(self) -> bool:
        return None in (self.output, self.thoughts) and self.total > self.usage.tokens


class ToolCall(FunctionCall, gc=False):
    status: str = ""

    @property
    def is_open(self) -> bool:
        return self.status not in ("success", "error", "cancelled")


class Metadata(Struct, gc=False, rename="camel"):
    session_id: str | None = None


class Patch(Struct, gc=False, rename="camel"):
    remove_ids: list[str] = []


class Row(Struct, gc=False, rename="camel"):
    # A message.
    id: Name = ""
    type: str = ""
    timestamp: Name = ""
    content: str | Part | list[str | Part] | None = None
    model: Name | None = None
    tokens: Tokens | None = None
    tool_calls: list[ToolCall] = []
    # The first line.
    start_time: Name = ""
    # Changes to what is above.
    metadata: Metadata | None = field(default=None, name="$set")
    patch: Patch | None = field(default=None, name="$patch")
    rewind_to: str | None = field(default=None, name="$rewindTo")

    @property
    def parts(self) -> list[Part]:
        items = self.content if isinstance(self.content, list) else [self.content]
        return [Part(Raw(x.encode())) if isinstance(x, str) else x for x in items if x]

    @property
    def describes_machine(self) -> bool:
        """Whether this is the client's own first message, which looks like a prompt."""
        return any(bytes(part.text).startswith(_MACHINE_DESCRIPTION) for part in self.parts[:1])

    @property
    def text(self) -> str:
        """The words of a notice. Unlike a message's, they are one plain string."""
        return self.content if isinstance(self.content, str) else ""
