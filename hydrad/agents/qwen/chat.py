"""What the rows of a Qwen Code chat say."""

from collections.abc import Sequence
from typing import Any, ClassVar

from msgspec import field
from msgspec.json import Decoder

from hydrad.agents import parts
from hydrad.agents.qwen.layout import subagent_model
from hydrad.agents.qwen.rows import Event, Row
from hydrad.agents.reading import NOTHING, Parsed, Reader
from hydrad.agents.seen import SeenIds
from hydrad.sessions.observations import (
    Call,
    Compaction,
    Level,
    Observation,
    Output,
    Setup,
    Spent,
    Steps,
    Turn,
)
from hydrad.spend.rates import Product

UNKNOWN_MODEL_WINDOW = 200_000  # the client records none then, but works to this

_TURN_PROMPT = "########"  # in the prompt id of a turn's own calls, and of no side call


class ChatReader(Reader):
    decoder: ClassVar[Decoder[Any]] = Decoder(Row)

    path: str = ""  # of a subagent's file
    model: str | None = None
    window: int | None = None
    output_tokens: int = 0  # of the latest response
    uses_tools: bool = False  # the latest response does
    in_turn: bool = False
    calls: parts.OpenCalls = field(default_factory=parts.OpenCalls)

    def begin(self, path: str) -> None:
        self.path = path if self.subagent else ""

    def read(self, row: Row, seen: SeenIds) -> Sequence[Observation]:
        time, content, payload = row.timestamp, row.message.parts, row.system_payload
        if row.type == "assistant":
            return self._assistant(row)
        if row.type == "tool_result":
            return self.calls.answer(time, parts.results_in(content))
        if row.type == "user":
            self.in_turn = True
            return parts.prompt(time, content), Turn(time, "working", prompted=True)
        if row.subtype == "rewind":  # the client goes on showing its last count
            self.in_turn = False
            return (Turn(time, "ready"),)
        if row.subtype == "chat_compression":
            if left := payload and payload.info and payload.info.new_token_count:
                return Compaction(time), Level(time, left, "estimate")
            return (Compaction(time),)
        if payload and payload.ui_event and not row.forked_from:
            return self._event(time, payload.ui_event)
        return NOTHING

    def revise(self, parsed: Parsed) -> None:
        if self.subagent:
            parts.drop_early_ends(parsed)

    def _assistant(self, row: Row) -> Sequence[Observation]:
        """A subagent's response is several rows: its count and text, then each tool call."""
        found: list[Observation] = []
        time, told, calls = row.timestamp, row.usage_metadata, parts.calls_in(row.message.parts)
        size = parts.text_size(row.message.parts)
        if told and told.prompt_token_count:
            found += self._setup(row)
            usage = told.usage
            self.blind_responses, self.uses_tools, self.output_tokens = 0, False, usage.output
            if self.subagent and not row.forked_from:
                found.append(
                    Spent(time, f"{time} {usage.tokens}", Product(self.model or ""), usage)
                )
            found.append(Call(time, told.prompt_token_count))
        elif not (self.subagent and calls):
            self.blind_responses, self.uses_tools = self.blind_responses + 1, False
        self.in_turn = bool(calls) or (self.subagent and not size)
        found.append(Output(time, self.output_tokens, size, None, not self.in_turn))
        if calls:
            found += self.calls.request(time, self.output_tokens, calls)
            found.append(Steps(int(not self.uses_tools), len(calls)))
            self.uses_tools = True
        return [*found, Turn(time, "working" if self.in_turn else "ready")]

    def _setup(self, row: Row) -> Sequence[Observation]:
        setup: tuple[str | None, int | None]
        if not self.subagent:
            setup = row.model, row.context_window_size or UNKNOWN_MODEL_WINDOW
        else:
            setup = (self.model, self.window) if self.model else subagent_model(self.path)
        if setup == (self.model, self.window):
            return NOTHING
        self.model, self.window = setup
        return (Setup(self.model, True, row.version, self.window, row.cwd),)

    def _event(self, time: str, event: Event) -> Sequence[Observation]:
        if event.name == "qwen-code.api_response" and not event.subagent_task_name:
            spent = Spent(
                time, f"{time} {event.usage.tokens}", Product(event.model or ""), event.usage
            )
            # A helper that takes notes runs after the turn. Its hooks look like the turn's own.
            is_afterword = event.subagent_name and not self.in_turn
            return (spent, Turn(time, "ready")) if is_afterword else (spent,)
        is_own = not event.subagent_name and _TURN_PROMPT in (event.prompt_id or "")
        if event.name != "qwen-code.api_error" or not is_own:
            return NOTHING
        status = event.status_code if isinstance(event.status_code, int) else None
        if status in (402, 403, 429) and "quota" in (event.error_message or "").lower():
            return (Turn(time, "limited"),)
        is_tried_again = status is None or status == 429 or status >= 500
        return NOTHING if is_tried_again else (Turn(time, "failed"),)
