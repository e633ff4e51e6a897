"""The shape of OpenCode's events. Each holds a message or a part whole, as it is after a change."""

from typing import Annotated, Any

from msgspec import Meta, Raw, Struct, field

from hydrad.protocol.bounds import Count, Id, Name, PathText
from hydrad.spend.rates import Usage

Milliseconds = Annotated[float, Meta(ge=0, le=10**14)]


class Tokens(Struct, gc=False):
    """None of these overlap."""

    class Cache(Struct, gc=False):
        read: Count | None = None
        write: Count | None = None

    total: Count | None = None
    input: Count | None = None
    output: Count | None = None
    reasoning: Count | None = None
    cache: Cache = field(default_factory=Cache)

    @property
    def usage(self) -> Usage:
        output = (self.output or 0) + (self.reasoning or 0)
        return Usage(self.input or 0, self.cache.write or 0, self.cache.read or 0, output)

    @property
    def lacks_a_count(self) -> bool:
        counts = self.input, self.output, self.reasoning, self.cache.read, self.cache.write
        return None in counts and (self.total or 0) > self.usage.tokens


class Times(Struct, gc=False):
    created: Milliseconds = 0
    completed: Milliseconds | None = None


class Error(Struct, gc=False):
    name: Name = ""
    data: Raw = Raw()


class Message(Struct, gc=False, rename={"model": "modelID", "provider": "providerID"}):
    """A session's own events fit this too, and have no `role`."""

    id: Id
    role: Name = ""
    time: Times = field(default_factory=Times)
    model: Name = ""
    provider: Name = ""
    summary: Any = None  # true for the response that compacts; an object elsewhere
    tokens: Tokens | None = None
    cost: Raw = Raw()
    finish: Name | None = None
    error: Error | None = None


class ToolState(Struct, gc=False):
    status: Name = ""
    input: Raw = Raw()
    output: Raw = Raw()
    error: Raw = Raw()
    attachments: list[Raw] = []


class Part(Struct, gc=False, rename={"message": "messageID"}):
    id: Id
    message: Id
    type: Name = ""
    text: Raw = Raw()
    synthetic: bool = False
    tool: str = ""
    state: ToolState | None = None
    tokens: Tokens | None = None
    cost: Raw = Raw()


class Data(Struct, gc=False, rename={"removed": "messageID"}):
    info: Message | None = None
    part: Part | None = None
    removed: Id | None = None
    time: Any = None
    tokens: Raw = Raw()  # in no event that we know


class Owner(Struct, gc=False):
    id: Id
    root: Id | None = None  # the main session of its tree
    began: Milliseconds = 0
    cwd: PathText | None = None
    version: Name | None = None


class Row(Struct, gc=False):
    type: Name  # ends in the version of its shape, as in `message.updated.1`
    session: Owner
    data: Data
