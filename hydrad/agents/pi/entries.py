"""What the entries of pi's session files say. They form a tree, of which the last is the leaf."""

import re
from collections.abc import Sequence
from typing import Any, ClassVar

from msgspec import UNSET
from msgspec.json import Decoder
from msgspec.structs import replace

from hydrad.agents.interface.reading import NOTHING, Reader
from hydrad.agents.interface.seen import SeenIds
from hydrad.agents.pi import catalogue
from hydrad.agents.pi.rows import Entry, Message, Tokens
from hydrad.agents.shared.api_errors import PASSING, classify, turn_after
from hydrad.agents.shared.tools import call_digest, keep_until_result, result_digest
from hydrad.sessions.observations import (
    Call,
    Compaction,
    Copied,
    Input,
    Level,
    Observation,
    Output,
    Setup,
    Spent,
    Steps,
    Tool,
    Turn,
    Unmetered,
)
from hydrad.spend.rates import Product

REMEMBERED_ENTRIES = 500  # after a jump further back, the level waits for the next response

RETRIES = 3  # pi's default

_LABELS = ("description",)
_NEVER_RETRIED = re.compile("quota exceeded|billing", re.IGNORECASE)  # even for a limit per minute
# pi has no tool that asks a question. These are the names that extensions give theirs.
_ASKING_TOOLS = "question", "questionnaire", "ask_user", "ask_user_question"


class EntryReader(Reader, gc=False):
    decoder: ClassVar[Decoder[Any]] = Decoder(Entry)

    session: str = ""
    forked_at: str = ""  # entries up to this time were copied from the parent session
    model: str = ""
    provider: str = ""
    # By `provider/model`. It is emptied at each prompt, as the settings may have changed.
    is_free: dict[str, bool] = {}  # noqa: RUF012
    leaf: str | None = None
    failed: str | None = None  # the id of the latest response, if that was an error
    errors: int = 0  # failed responses in a row
    is_limited: bool = False  # the latest response failed at a usage limit
    # The context as pi shows it: the last response's count, and an estimate of what followed.
    level: int | None = None  # None before the first response, and after a compaction
    levels: dict[str, int | None] = {}  # noqa: RUF012
    opening: int = 0  # the context of its first call
    open_calls: dict[str, int] = {}  # noqa: RUF012
    paid_at: str = ""  # the time of the latest entry with usage
    paid_entries: list[str | None] = []  # noqa: RUF012  # the ids of those with that time

    def read(self, entry: Entry, seen: SeenIds) -> Sequence[Observation]:
        time = entry.timestamp
        if entry.type == "session":
            self.session = entry.id or ""
            self.forked_at = time if entry.parent_session or entry.branched_from else ""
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
        """Follow a `/tree` jump, which shows only as an entry whose parent is not the leaf."""
        parent = entry.parent_id
        if parent is UNSET or parent == self.leaf:
            return NOTHING
        if parent is not None and parent not in self.levels:
            return NOTHING
        self.level = self.levels[parent] if parent else None
        if self.level is None and self.opening:
            return (Level(entry.timestamp, self.opening, "estimate"),)
        return self._show(entry.timestamp)

    def _entry(self, entry: Entry) -> Sequence[Observation]:
        time, message = entry.timestamp, entry.message if entry.type == "message" else None
        if message and message.role == "assistant":
            self.failed = entry.id if message.stop_reason == "error" else None
            self.errors = self.errors + 1 if self.failed else 0
            return self._response(entry, message)
        if message and message.role == "toolResult":
            # A tool that calls a model by itself does not say which.
            return *self._result(time, message), *self._spent(entry, message.usage, Product(""))
        if message and message.role == "user":
            self.errors, self.is_free = 0, {}
            return self._input(time, message), Turn(time, "working", prompted=True)
        if message and message.role == "bashExecution":
            self._input(time, message)
            return self._show(time)
        if entry.type == "custom_message":
            return (self._input(time, Message(content=entry.content)),)
        if entry.type == "context_edit" and self.failed and entry.target_id == self.failed:
            # pi hides the error in order to retry. Its few quick retries never outlast a limit.
            return NOTHING if self.is_limited else (Turn(time, "working", may_be_over=True),)
        product = Product(entry.model or self.model, entry.provider or self.provider)
        spent = self._spent(entry, entry.usage, product)
        summary = Message(content=entry.summary)
        if entry.type == "compaction":
            self.level = None
            return *spent, Compaction(time, summary.estimate())
        if entry.type == "branch_summary":
            self._input(time, summary)
            return *spent, *self._show(time)
        return spent

    def _response(self, entry: Entry, message: Message) -> Sequence[Observation]:
        time = entry.timestamp
        found: list[Observation] = []
        if message.model and (message.provider, message.model) != (self.provider, self.model):
            self.provider, self.model = message.provider, message.model
            found.append(Setup(self.model, asked=f"{self.provider}/{self.model}"))
        tokens = message.usage
        self.blind_responses = 0 if tokens else self.blind_responses + 1
        product = Product(self.model, self.provider, answered_by=message.response_model or "")
        found += self._spent(entry, tokens, product)
        if not message.has_answered:
            self._input(time, message)
            turn = self._after_error(time, message)
            self.is_limited = turn.state == "limited"
            return [*found, *self._show(time), turn]
        if not (tokens and tokens.context) or tokens.lacks_a_count:
            found.append(Unmetered(time))
        if tokens and tokens.context:
            self.level, self.opening = tokens.context, self.opening or tokens.context
            found.append(Call(time, tokens.context))
        calls = [block for block in message.blocks if block.type == "toolCall"]
        if not calls:
            return [*found, Output(time, 0, 0, ends_turn=True), Turn(time, "ready")]
        for call in calls:
            digest = call_digest(call.name, call.arguments, _LABELS)
            keep_until_result(self.open_calls, call.id, digest)
        asks = any(call.name in _ASKING_TOOLS for call in calls)
        # The response's count includes its own output, so no output is pending.
        return [
            *found,
            Output(time, 0, 0, calls[-1].id),
            Steps(1, len(calls)),
            Turn(time, "waiting" if asks else "working"),
        ]

    def _after_error(self, time: str, response: Message) -> Turn:
        """Return the state of the turn after a response that failed or was aborted."""
        error = bytes(response.error_message).decode(errors="replace")
        if response.stop_reason == "aborted":
            return Turn(time, "ready")
        # pi logs that it will retry only a moment after it has logged the error.
        kind = classify(error)
        if kind in PASSING and not _NEVER_RETRIED.search(error) and self.errors <= RETRIES:
            return Turn(time, "working", may_be_over=True, error=kind)
        return turn_after(time, kind, error)

    def _spent(self, entry: Entry, tokens: Tokens | None, product: Product) -> Sequence[Spent]:
        if tokens is None or not (usage := tokens.usage).tokens:
            return ()
        usd = tokens.stated_usd
        if usd is None:
            if (asked := f"{product.provider}/{product.model}") not in self.is_free:
                self.is_free[asked] = catalogue.is_free(product.provider, product.model)
            product = replace(product, is_free=self.is_free[asked])
        return (Spent(entry.timestamp, self._key(entry, usage.tokens), product, usage, usd),)

    def _key(self, entry: Entry, tokens: int) -> str:
        """Return the key of an entry's charge, which numbers the entries that share a time.

        The entry's id is left out: format 1 has none, and pi adds them when it opens such a file.
        """
        if entry.timestamp != self.paid_at:
            self.paid_at, self.paid_entries = entry.timestamp, []
        if entry.id and entry.id in self.paid_entries:
            number = self.paid_entries.index(entry.id)
        else:
            number = len(self.paid_entries)
            self.paid_entries.append(entry.id)
        return f"{self.session} {entry.timestamp} {tokens} {number}"

    def _result(self, time: str, message: Message) -> Sequence[Observation]:
        output = message.text.encode()
        found = [self._input(time, message), Steps(output_bytes=len(output))]
        if (call := self.open_calls.pop(message.tool_call_id, None)) is not None:
            found.append(Tool(time, call, result_digest(output), message.is_without_text))
        return found

    def _input(self, time: str, message: Message) -> Observation:
        if self.level is not None:
            self.level += message.estimate()
        return Input(time, len(message.text.encode()), message.images, message.role == "user")

    def _show(self, time: str) -> Sequence[Observation]:
        """Report the estimated level. Call this only where no response is about to follow."""
        return NOTHING if self.level is None else (Level(time, self.level),)


def _as_copy(time: str, found: Sequence[Observation]) -> Sequence[Observation]:
    """Keep the context of an entry that a fork copied, and drop its spend and work."""
    kept = [seen for seen in found if not isinstance(seen, Spent | Steps | Tool | Turn)]
    return [*kept, Copied(time), Turn(time, "ready")]
