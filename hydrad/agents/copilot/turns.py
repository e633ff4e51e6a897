"""What Copilot CLI's rows say of one agent's turn, its steps and its tool calls."""

from msgspec import Struct, field
from msgspec.json import Decoder

from hydrad.agents.copilot.rows import Data, Result, Row
from hydrad.agents.shared import api_errors
from hydrad.agents.shared.content import is_empty_text, measure, output_size
from hydrad.agents.shared.tools import call_digest, keep_until_result, result_digest
from hydrad.sessions.observations import Input, Observation, Steps, Tool, Turn, TurnState
from hydrad.system import jsonl

ASKING_TOOLS = "ask_user", "exit_plan_mode"

_LABELS = ("description",)
_SHELL_ID = b"<shellId: "  # ends a command's output, with a number that rises each time
_PLAN_LIMIT_CODES = b"user_weekly_rate_limited", b"user_global_rate_limited"
_RESULT = Decoder(Result)
_ENDINGS: dict[str, TurnState] = {"abort": "ready", "subagent.failed": "failed"}


class Turns(Struct, gc=False):
    is_open: bool = False
    has_answered: bool = False  # the latest response called no tool
    calls: int = 0  # in the step that is under way
    unanswered: dict[str, int] = field(default_factory=dict)  # their digests, by id

    def read(self, row: Row) -> list[Observation]:
        kind, time, data = row.type, row.timestamp, row.data
        if kind in ("user.message", "assistant.turn_start"):  # the second starts each step
            was_open, self.is_open, self.has_answered = self.is_open, True, False
            prompted = kind == "user.message"
            return [Turn(time, "working", prompted=prompted)] if prompted or not was_open else []
        if kind == "assistant.message":
            return self._response(time, data)
        if kind == "tool.execution_complete":
            return self._result(time, data)
        if kind == "hook.start" and (data.hook_type or "").startswith("postToolUse"):
            # The last call's hook comes before its result, and is the last chance to stop.
            return self._end_step() if len(self.unanswered) == 1 else []
        if kind == "assistant.turn_end":  # which ends each step
            return self._end(Turn(time, "ready")) if self.has_answered else self._end_step()
        if kind in ("permission.requested", "permission.completed"):
            return [Turn(time, "waiting" if kind == "permission.requested" else "working")]
        if kind in ("session.shutdown", "subagent.completed") and self.is_open:
            return self._end(Turn(time, "ready"))
        if kind == "session.error":
            return self._end(_turn_after_error(time, data))
        return self._end(Turn(time, _ENDINGS[kind])) if kind in _ENDINGS else []

    def _response(self, time: str, data: Data) -> list[Observation]:
        requests = data.tool_requests or []
        self.is_open, self.has_answered = True, not (requests or self.calls)
        if not self.calls:
            self.unanswered.clear()
        self.calls += len(requests)
        for call in requests:
            digest = call_digest(call.name, call.arguments, _LABELS)
            keep_until_result(self.unanswered, call.tool_call_id, digest)
        return [Turn(time, "waiting")] if any(x.name in ASKING_TOOLS for x in requests) else []

    def _result(self, time: str, data: Data) -> list[Observation]:
        result = next(jsonl.readable(_RESULT, [bytes(data.result or data.error)]), Result())
        text = result.content or result.message
        found: list[Observation] = [
            Input(time, *measure(text)),
            Steps(output_bytes=output_size(text)),
        ]
        if (call := self.unanswered.pop(data.tool_call_id or "", None)) is not None:
            output, _, trailer = bytes(text).rpartition(_SHELL_ID)
            digest = result_digest(output + trailer.lstrip(b"0123456789"))
            found.append(Tool(time, call, digest, is_empty_text(text)))
        return found if self.unanswered else found + self._end_step()

    def _end_step(self) -> list[Observation]:
        calls, self.calls = self.calls, 0
        return [Steps(1, calls)] if calls else []

    def _end(self, turn: Turn) -> list[Observation]:
        self.is_open = self.has_answered = False
        return [*self._end_step(), turn]


def _turn_after_error(time: str, error: Data) -> Turn:
    """Return the state after `session.error`, which the client writes once it stops retrying."""
    text = bytes(error.message).decode(errors="replace")
    is_plans = any(code in bytes(error.error_code) for code in _PLAN_LIMIT_CODES)
    if is_plans or error.error_type == "quota":
        return api_errors.turn_after(time, "usage_limit", text)
    status = error.status_code or (429 if error.error_type == "rate_limit" else None)
    return api_errors.turn_ended_by(time, text, status, name=error.error_type)
