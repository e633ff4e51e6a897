"""What the rows of a Qwen Code chat say."""

from collections.abc import Sequence
from typing import Any, ClassVar

from msgspec import field
from msgspec.json import Decoder

from hydrad.agents.interface.reading import NOTHING, Parsed, Reader
from hydrad.agents.interface.seen import SeenIds
from hydrad.agents.qwen.layout import subagent_flags, subagent_model
from hydrad.agents.qwen.rows import ASKING_TOOLS, Event, Row
from hydrad.agents.qwen.spending import Spending
from hydrad.agents.shared import api_errors, google_messages
from hydrad.sessions.observations import (
    Call,
    Compaction,
    Copied,
    Level,
    Observation,
    Output,
    Setup,
    Steps,
    Turn,
    Unmetered,
)
from hydrad.spend.rates import Usage


class ChatReader(Reader):
    decoder: ClassVar[Decoder[Any]] = Decoder(Row)

    path: str = ""  # of a subagent's file
    model: str | None = None
    window: int | None = None
    output_tokens: int = 0  # of the latest response
    uses_tools: bool = False  # the latest response does
    in_turn: bool = False
    calls: google_messages.OpenCalls = field(default_factory=google_messages.OpenCalls)
    spending: Spending = field(default_factory=Spending)

    def begin(self, path: str) -> None:
        self.path = path if self.subagent else ""

    def read(self, row: Row, seen: SeenIds) -> Sequence[Observation]:
        time, content, payload = row.timestamp, row.message.parts, row.system_payload
        if row.execution_context:
            self.spending.switch_provider(row.execution_context.auth_type)
        if row.type == "assistant":
            return self._assistant(row, seen)
        if row.type == "tool_result":
            return self._tool_result(row)
        if row.type == "user":
            self.in_turn = True
            return google_messages.prompt(time, content), Turn(time, "working", prompted=True)
        if row.subtype == "rewind":  # the client goes on showing its last count
            self.in_turn = False
            return (Turn(time, "ready"),)
        if row.subtype == "chat_compression":
            if left := payload and payload.info and payload.info.new_token_count:
                return Compaction(time), Level(time, left, "estimate")
            return (Compaction(time),)
        if payload and (event := payload.ui_event) and not row.forked_from:
            if event.name == "qwen-code.api_response":
                return self._api_response(row, event, seen)
            if event.is_interrupt and event.is_of_the_turn:
                self.in_turn = False
                return (Turn(time, "ready"),)
            if event.name == "qwen-code.api_error" and event.is_of_the_turn:
                return self._api_error(time, event)
        return NOTHING

    def revise(self, parsed: Parsed) -> None:
        if self.subagent:
            google_messages.drop_early_ends(parsed)

    def _assistant(self, row: Row, seen: SeenIds) -> Sequence[Observation]:
        """Read a response. A subagent's is several rows: its count and text, then each call."""
        found: list[Observation] = []
        time, told, calls = (
            row.timestamp,
            row.usage_metadata,
            google_messages.calls_in(row.message.parts),
        )
        size = google_messages.text_size(row.message.parts)
        if told and told.prompt_token_count:
            found += self._setup(row)
            usage = told.usage
            self.blind_responses, self.uses_tools, self.output_tokens = 0, False, usage.output
            found += self._charge(row, usage, seen)
            found.append(Call(time, told.prompt_token_count))
        elif not (self.subagent and calls):
            self.blind_responses, self.uses_tools = self.blind_responses + 1, False
            found.append(Copied(time) if row.forked_from else Unmetered(time))
        self.in_turn = bool(calls) or (self.subagent and not size)
        found.append(Output(time, self.output_tokens, size, None, not self.in_turn))
        if calls:
            found += self.calls.request(time, self.output_tokens, calls)
            found.append(Steps(int(not self.uses_tools), len(calls)))
            self.uses_tools = True
        if google_messages.any_named(calls, ASKING_TOOLS):
            return [*found, Turn(time, "waiting")]
        return [*found, Turn(time, "working" if self.in_turn else "ready")]

    def _tool_result(self, row: Row) -> Sequence[Observation]:
        """Read a tool's result. Once the user has cancelled one, the turn is over."""
        results = google_messages.results_in(row.message.parts)
        found = self.calls.answer(row.timestamp, results)
        found.append(Steps(output_bytes=sum(result.size for result in results)))
        if self.subagent:
            return found
        if row.tool_call_result and row.tool_call_result.status == "cancelled":
            self.in_turn = False
        return found if self.in_turn else [*found, Turn(row.timestamp, "ready")]

    def _charge(self, row: Row, usage: Usage, seen: SeenIds) -> Sequence[Observation]:
        if row.forked_from:
            return (Copied(row.timestamp),)
        if self.subagent:
            return self.spending.of_only_record(row, self.model or "", usage, seen)
        return self.spending.of_main_session("row", row, self.model or "", usage, seen)

    def _setup(self, row: Row) -> Sequence[Observation]:
        setup = self.model, self.window
        if not self.subagent:
            setup = row.model, row.context_window_size or None
        elif not self.model:
            setup = subagent_model(self.path)
            self.spending.switch_provider(subagent_flags(self.path).auth_type)
        if setup == (self.model, self.window):
            return NOTHING
        self.model, self.window = setup
        return (Setup(self.model, True, row.version, self.window, row.cwd),)

    def _api_response(self, row: Row, event: Event, seen: SeenIds) -> Sequence[Observation]:
        if event.is_in_a_subagents_file:  # and is charged from there
            return NOTHING
        if event.auth_type:
            self.spending.switch_provider(event.auth_type)
        model = event.model or ""
        if event.is_side_call:
            spent = self.spending.of_only_record(row, model, event.usage, seen)
        else:
            spent = self.spending.of_main_session("event", row, model, event.usage, seen)
        # A helper that takes notes runs after the turn. Its hooks look like the turn's own.
        if event.subagent_name and not event.subagent_task_name and not self.in_turn:
            return *spent, Turn(row.timestamp, "ready")
        return spent

    def _api_error(self, time: str, event: Event) -> Sequence[Observation]:
        """Read a failed request. The client retries most, and does not record when it gives up."""
        status = event.status_code if isinstance(event.status_code, int) else None
        text = event.error_message or ""
        kind = api_errors.classify(text, status)
        if kind in api_errors.PASSING or (kind == "other" and status is None):
            return (Turn(time, "working", error=kind),)
        return (api_errors.turn_after(time, kind, text),)
