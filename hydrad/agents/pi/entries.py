"""What the entries of pi's session files say. They form a tree, of which the last is the leaf."""

from collections.abc import Sequence
from typing import Any, ClassVar

from msgspec.json import Decoder

from hydrad.agents.api_errors import classify, turn_ended_by
from hydrad.agents.pi.rows import Entry, Message
from hydrad.agents.reading import NOTHING, Reader
from hydrad.agents.seen import SeenIds
from hydrad.agents.tools import call_digest, keep_until_result, result_digest
from hydrad.sessions.observations import (
    Call,
    Compaction,
    Input,
    Level,
    Observation,
    Output,
    Setup,
    Spent,
    Steps,
    Tool,
    Turn,
)

REMEMBERED_ENTRIES = 500  # after a jump further back, the level waits for the next response

RETRIES = 3

_LABELS = ("description",)


class EntryReader(Reader, gc=False):
    decoder: ClassVar[Decoder[Any]] = Decoder(Entry)

    forked_at: str = ""  # what is no later than this was copied from its parent
    model: str = ""
    provider: str = ""
    leaf: str | None = None
    failed: str | None = None  # the id of the latest response, if that was an error
    errors: int = 0  # running
    # The context as pi shows it: the last response's count, and an estimate of what followed.
    level: int | None = None  # None before the first response, and after a compaction
    levels: dict[str, int | None] = {}  # noqa: RUF012
    opening: int = 0  # the context of its first call
    open_calls: dict[str, int] = {}  # noqa: RUF012

    def read(self, entry: Entry, seen: SeenIds) -> Sequence[Observation]:
        time = entry.timestamp
        if entry.type == "session":
            self.forked_at = time if entry.parent_session else ""
            return (Setup(None, cwd=entry.cwd),)
        found = [*self._jump(entry), *self._entry(entry)]
        if entry.id:
            self.leaf, self.levels[entry.id] = entry.id, self.level
            if len(self.levels) > REMEMBERED_ENTRIES:
                del self.levels[next(iter(self.levels))]
        if self.forked_at and time <= self.forked_at:
            return _as_copy(time, found)
        return found

    def _jump(self, entry: Entry) -> Sequence[Observation]:
        """`/tree` writes nothing itself: the next entry has another parent than the leaf."""
        parent = entry.parent_id
        if parent == self.leaf or (parent is not None and parent not in self.levels):
            return NOTHING
        self.level = self.levels[parent] if parent else None
        if self.level is None and self.opening:
            return (Level(entry.timestamp, self.opening, "estimate"),)
        return self._show(entry.timestamp)

    def _entry(self, entry: Entry) -> Sequence[Observation]:
        time, message = entry.timestamp, entry.message
        if message and message.role == "assistant":
            self.failed = entry.id if message.stop_reason == "error" else None
            self.errors = self.errors + 1 if self.failed else 0
            return self._response(time, message)
        if message and message.role == "toolResult":
            return self._result(time, message)
        if message and message.role == "user":
            self.errors = 0
            return self._input(time, message), Turn(time, "working", prompted=True)
        if message and message.role == "bashExecution":
            self._input(time, message)
            return self._show(time)
        if entry.type == "custom_message":
            return (self._input(time, Message(content=entry.content)),)
        if entry.type == "context_edit" and self.failed and entry.target_id == self.failed:
            return (Turn(time, "working"),)  # it hides the error, to try again
        spent = entry.usage.spent(time, entry.model or self.model) if entry.usage else NOTHING
        summary = Message(content=entry.summary)
        if entry.type == "compaction":
            self.level = None
            return *spent, Compaction(time, summary.estimate())
        if entry.type == "branch_summary":
            self._input(time, summary)
            return *spent, *self._show(time)
        return spent

    def _response(self, time: str, message: Message) -> Sequence[Observation]:
        found: list[Observation] = []
        if message.model and (message.provider, message.model) != (self.provider, self.model):
            self.provider, self.model = message.provider, message.model
            found.append(Setup(self.model, asked=f"{self.provider}/{self.model}"))
        tokens = message.usage
        self.blind_responses = 0 if tokens else self.blind_responses + 1
        found += tokens.spent(time, self.model) if tokens else ()
        if not message.has_answered:
            self._input(time, message)
            return [*found, *self._show(time), self._cut_short(time, message)]
        if tokens and tokens.context:
            self.level, self.opening = tokens.context, self.opening or tokens.context
            found.append(Call(time, tokens.context))
        calls = [block for block in message.blocks if block.type == "toolCall"]
        if not calls:
            return [*found, Output(time, 0, 0, ends_turn=True), Turn(time, "ready")]
        for call in calls:
            digest = call_digest(call.name, call.arguments, _LABELS)
            keep_until_result(self.open_calls, call.id, digest)
        # Its count takes in its output, so none is pending.
        return [
            *found,
            Output(time, 0, 0, calls[-1].id),
            Steps(1, len(calls)),
            Turn(time, "working"),
        ]

    def _cut_short(self, time: str, response: Message) -> Turn:
        if response.stop_reason == "aborted":
            return Turn(time, "ready")
        error = bytes(response.error_message).decode(errors="replace")
        # pi logs that it will retry only a moment after it has logged the error.
        if self.errors <= RETRIES and classify(error) == "passing":
            return Turn(time, "working", may_be_over=True)
        return turn_ended_by(time, error)

    def _result(self, time: str, message: Message) -> Sequence[Observation]:
        output = message.text.encode()
        found = [self._input(time, message), Steps(output_bytes=len(output))]
        if (call := self.open_calls.pop(message.tool_call_id, None)) is not None:
            found.append(Tool(time, call, result_digest(output)))
        return [*found, *(message.usage.spent(time, "") if message.usage else ())]

    def _input(self, time: str, message: Message) -> Observation:
        if self.level is not None:
            self.level += message.estimate()
        return Input(time, len(message.text.encode()), message.images, message.role == "user")

    def _show(self, time: str) -> Sequence[Observation]:
        """Only where no response is about to follow. Until one does, the forecast has the rest."""
        return NOTHING if self.level is None else (Level(time, self.level),)


def _as_copy(time: str, found: Sequence[Observation]) -> Sequence[Observation]:
    """A fork has its parent's context, but none of its spend or work."""
    kept = [seen for seen in found if not isinstance(seen, Spent | Steps | Tool | Turn)]
    return [*kept, Turn(time, "ready")]
