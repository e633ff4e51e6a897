"""The rows of Codex's rollouts."""

import re
from collections.abc import Sequence
from typing import Any, ClassVar

from msgspec import Raw, Struct, field
from msgspec.json import Decoder

from hydrad.agents.codex import turns
from hydrad.agents.codex.limits import Limits, RateLimits
from hydrad.agents.codex.spending import Spending, ThreadSettings, TokenUsage
from hydrad.agents.interface.reading import NOTHING, Reader
from hydrad.agents.interface.seen import SeenIds
from hydrad.agents.shared.content import measure
from hydrad.agents.shared.tools import keep_until_result
from hydrad.protocol.bounds import Count, Name, PathText
from hydrad.sessions.observations import (
    Call,
    Compaction,
    Copied,
    Input,
    Level,
    Observation,
    Responding,
    Setup,
    Steps,
    Turn,
    Unmetered,
)
from hydrad.system.structs import fast_assignment

# A web search runs on the server, and the rollout omits what it found. This much is usual.
_SEARCH_BYTES = 15_000
_LONGEST_ID = 200
_OUT_OF_ROOM = "context_window_exceeded"
_TOOL_OUTPUT = re.compile(rb'\{[^{]*"type":"response_item","payload":\{"type":"\w+_output"')


class Info(Struct, gc=False):
    last_token_usage: TokenUsage | None = None
    total_token_usage: TokenUsage | None = None
    model_context_window: Count | None = None


class Body(Struct, gc=False):
    type: str | None = None
    role: str | None = None
    call_id: str | None = None
    cwd: PathText | None = None
    model: Name | None = None
    info: Info | None = None
    model_context_window: Count | None = None
    usage: TokenUsage | None = None
    response_id: str | None = None
    forked_from_id: str | None = None
    id: Any = None
    model_provider: Name | None = None
    cli_version: Name | None = None
    thread_settings: ThreadSettings | None = None
    thread_token_usage: TokenUsage | None = None
    error: Any = None
    content: Raw = Raw()
    output: Raw = Raw()
    name: str | None = None
    arguments: Raw = Raw()
    input: Raw = Raw()
    action: Raw = Raw()
    rate_limits: RateLimits | None = None


class Metadata(Struct, gc=False):
    compaction_output: bool | None = None


class Row(Struct, gc=False):
    type: str = ""
    metadata: Metadata | None = None
    timestamp: Name = ""
    payload: Body = field(default_factory=Body)


@fast_assignment
class RolloutReader(Reader):
    decoder: ClassVar[Decoder[Any]] = Decoder(Row)

    model: str | None = None
    window: int | None = None
    counted: tuple[int, int] = (0, 0)  # the latest count and running sum, to spot repeats
    open_calls: int = 0  # tool calls since the latest count
    is_responding: bool = False  # the model wrote the latest item
    awaits_usage: bool = False  # of the latest response
    summarising: bool = False  # the next count is the summary request's, not the session's
    spending: Spending = field(default_factory=Spending)
    open_turn: bool | None = None  # None until a row tells; old clients mark no turns
    unanswered: dict[str, int] = field(default_factory=dict)  # the digests of tool calls, by id
    limits: Limits = field(default_factory=Limits)

    def begin(self, path: str) -> None:
        self.limits.note_file(path)
        self.spending.note_file(path)

    def costs_nothing(self, line: bytes) -> bool:
        return _TOOL_OUTPUT.match(line) is not None

    def read(self, row: Row, seen: SeenIds) -> Sequence[Observation]:
        body = row.payload
        if row.type == "response_item":
            self.summarising = bool(row.metadata and row.metadata.compaction_output)
            return self._item(row.timestamp, body)
        if body.type == "token_count":
            counted = self._count(row.timestamp, body.info) if body.info else NOTHING
            if self.awaits_usage and not self.unanswered:
                counted, self.awaits_usage = [*counted, Unmetered(row.timestamp)], False
            if self.open_calls and not self.unanswered:  # a step ends also if it reported no usage
                counted, self.open_calls = [*counted, Steps(1, self.open_calls)], 0
            if body.rate_limits is None:
                return counted
            return [*counted, *self.limits.update(row.timestamp, body.rate_limits)]
        if row.type == "token_usage_record" and body.usage:
            return self._record(row.timestamp, body, body.usage, seen)
        if body.type == "task_started":
            self.open_calls = 0  # a subagent's history ends in the call that spawned it
            self.open_turn = True
            self.limits.drop_expired(row.timestamp)
            window = self._state_window(self.window or body.model_context_window)
            return *window, Turn(row.timestamp, "working", prompted=True)
        if body.type in ("task_complete", "turn_aborted"):
            self.open_turn = False
            ending = self.limits.ending(row.timestamp, body.error)
            if isinstance(body.error, dict) and self.window and _OUT_OF_ROOM in body.error.values():
                return Level(row.timestamp, self.window), ending
            return (ending,)
        if row.type == "compacted":
            self.summarising = False
            return (Compaction(row.timestamp),)
        if row.type in ("session_meta", "turn_context"):
            return self._set_up(row)
        if body.thread_settings:
            self.spending.apply(body.thread_settings)
        return NOTHING

    def _set_up(self, row: Row) -> Sequence[Observation]:
        body = row.payload
        if row.type == "session_meta":
            thread = body.id[:_LONGEST_ID] if isinstance(body.id, str) else None
            release, is_fork = body.cli_version or "", bool(body.forked_from_id)
            self.spending.begin(row.timestamp, thread, body.model_provider, release, is_fork)
            self.limits.note_start(row.timestamp)
        self.model = body.model or self.model
        return (Setup(self.model, window=self.window, cwd=body.cwd),)

    def _state_window(self, window: int | None) -> list[Observation]:
        if not window or window == self.window:
            return []
        self.window = window
        return [Setup(self.model, window=window)]

    def _record(
        self, time: str, body: Body, usage: TokenUsage, seen: SeenIds
    ) -> Sequence[Observation]:
        """Charge a `token_usage_record`. The running sum tells apart responses that share an id."""
        self.spending.note_usage_record()
        self.awaits_usage &= not usage.total_tokens
        running_sum = body.thread_token_usage and body.thread_token_usage.total_tokens
        name = f"{body.response_id} {usage.total_tokens} {running_sum}"
        if body.response_id and not seen.add(name):
            return NOTHING
        return self.spending.spent(time, name, body.model or self.model, usage)

    def _item(self, time: str, item: Body) -> Sequence[Observation]:
        kind, was_responding = item.type or "", self.is_responding
        self.is_responding = False
        if kind.endswith("_output"):
            # Codex writes a call's count after its tools' output.
            size, images = measure(item.output)
            output = Steps(output_bytes=len(item.output) if images else size)
            result = Input(time, size, images, early=self.open_calls > 0)
            call = self.unanswered.pop(item.call_id or "", None)
            if call is None or self.open_turn is False:
                return result, output
            return result, output, turns.tool_result(time, call, item.output)
        if kind == "message" and item.role != "assistant":
            said = Input(time, *measure(item.content), prompt=item.role == "user")
            if said.prompt and self.open_turn:  # the user can steer a turn that is under way
                return said, Turn(time, "working", prompted=True)
            return (said,)
        self.spending.saw_response(time)
        if not (kind in ("message", "reasoning") or kind.endswith("_call")):
            return NOTHING
        self.is_responding = True
        if was_responding:
            return self._response_item(time, kind, item)
        self.awaits_usage = True
        begun = Copied(time) if self.spending.is_copying else Responding(time)
        return begun, *self._response_item(time, kind, item)

    def _response_item(self, time: str, kind: str, item: Body) -> Sequence[Observation]:
        if kind == "web_search_call":
            return (Input(time, _SEARCH_BYTES),)
        if kind.endswith("_call") and item.call_id:
            self.open_calls += 1
            digest = turns.digest_of(item.name or kind, item.arguments or item.input or item.action)
            keep_until_result(self.unanswered, item.call_id, digest)
            if item.name in turns.ASKING_TOOLS:
                return (Turn(time, "waiting"),)
        self.blind_responses += kind == "message"
        return NOTHING

    def _count(self, time: str, info: Info) -> Sequence[Observation]:
        last = info.last_token_usage or TokenUsage()
        running_sum = info.total_token_usage and info.total_token_usage.total_tokens
        counted = last.total_tokens or 0, running_sum or 0
        found = self._state_window(info.model_context_window)
        # Refused as too long, Codex replaces its running sum with the window. That is no estimate.
        total = info.total_token_usage
        if total and total.input_tokens == 0 and total.total_tokens == self.window:
            return found
        if self.spending.is_new_count(counted[1]):
            found += self.spending.spent(time, str(counted), self.model, last)
        if not last.total_tokens or counted == self.counted:
            return found
        self.counted, self.blind_responses, self.awaits_usage = counted, 0, False
        if self.summarising:
            return found
        if last.input_tokens == 0:
            return [*found, Level(time, last.total_tokens, "estimate")]
        if self.open_turn is None:
            self.open_turn = True
            found.append(Turn(time, "working", may_be_over=True))
        calls, self.open_calls = self.open_calls, 0
        return [*found, Call(time, last.total_tokens), Steps(int(calls > 0), calls)]
