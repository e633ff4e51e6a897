"""The shape of the entries in pi's session files."""

from typing import Any

from msgspec import UNSET, Raw, Struct, UnsetType, field

from hydrad.agents.shared.content import stated_dollars
from hydrad.protocol.bounds import Count, Id, Name, PathText
from hydrad.spend.rates import Usage

_CHARACTERS_PER_TOKEN = 4
_IMAGE_CHARACTERS = 4800


class Cost(Struct, gc=False):
    total: Raw = Raw()


class Tokens(Struct, gc=False, rename="camel"):
    """Reasoning is inside the output, and the one-hour writes inside the others."""

    input: Count | None = None
    output: Count | None = None
    cache_read: Count | None = None
    cache_write: Count | None = None
    cache_write_1h: Count | None = field(default=None, name="cacheWrite1h")
    total_tokens: Count = 0
    # A cost of any other shape must not make the tokens unreadable.
    cost: Cost | list[Any] | str | float | bool | None = None

    @property
    def usage(self) -> Usage:
        written = self.cache_write or 0
        for_an_hour = min(self.cache_write_1h or 0, written)
        return Usage(self.input or 0, written, self.cache_read or 0, self.output or 0, for_an_hour)

    @property
    def lacks_a_count(self) -> bool:
        counts = self.input, self.output, self.cache_read, self.cache_write
        return None in counts and self.total_tokens > self.usage.tokens

    @property
    def context(self) -> int:
        return self.total_tokens or self.usage.tokens

    @property
    def stated_usd(self) -> float | None:
        return stated_dollars(self.cost.total) if isinstance(self.cost, Cost) else None


class Block(Struct, gc=False):
    type: str = ""
    text: str | None = None
    thinking: str = ""
    id: str = ""
    name: str = ""
    arguments: Raw = Raw()


class Message(Struct, gc=False, rename="camel"):
    role: Name = ""
    content: str | list[Block] = ""
    provider: Name = ""
    model: Name = ""
    response_model: Name | None = None  # set if a gateway answered with another model
    usage: Tokens | None = None
    stop_reason: Name = ""
    error_message: Raw = Raw()
    tool_call_id: str = ""
    command: str = ""  # of a shell command that the user ran
    output: str = ""
    exclude_from_context: bool | None = None

    @property
    def blocks(self) -> list[Block]:
        return [Block(text=self.content)] if isinstance(self.content, str) else self.content

    @property
    def text(self) -> str:
        return "".join(block.text or "" for block in self.blocks) + self.command + self.output

    @property
    def is_without_text(self) -> bool:
        """Tell whether the content is there, and has only empty texts and images."""
        is_there = isinstance(self.content, list)
        return is_there and all(block.text == "" or block.type == "image" for block in self.blocks)

    @property
    def images(self) -> int:
        return sum(block.type == "image" for block in self.blocks)

    @property
    def has_answered(self) -> bool:
        return self.role == "assistant" and self.stop_reason not in ("error", "aborted")

    def estimate(self) -> int:
        """Return this message's tokens as pi estimates them until a response counts them."""
        rest = sum(len(x.thinking) + len(x.name) + len(x.arguments) for x in self.blocks)
        size = len(self.text) + rest + self.images * _IMAGE_CHARACTERS
        return 0 if self.exclude_from_context else -(-size // _CHARACTERS_PER_TOKEN)


class Entry(Struct, gc=False, rename="camel"):
    type: Name
    id: Id | None = None
    parent_id: Id | UnsetType | None = UNSET  # None for the root
    timestamp: Name = ""
    cwd: PathText | None = None
    parent_session: str | None = None
    branched_from: str | None = None  # the name of `parent_session` in formats 1 and 2
    message: Message | None = None
    provider: Name = ""
    model: Name = ""
    usage: Tokens | None = None
    summary: str = ""
    content: str | list[Block] = ""
    target_id: Id | None = None
