"""Claude Code's transcript rows."""

from collections.abc import Sequence
from typing import Any, ClassVar

from msgspec import UNSET, field
from msgspec.json import Decoder

from hydrad.agents.claude_code import turns
from hydrad.agents.claude_code.limits import FinalError, ResetWait, failure
from hydrad.agents.claude_code.rows import Attachment, Decision, Message, Row, RowUsage
from hydrad.agents.claude_code.spending import Spending, copied, stated_total
from hydrad.agents.interface.reading import NOTHING, Reader
from hydrad.agents.interface.seen import SeenIds
from hydrad.agents.shared.content import is_empty_text, measure
from hydrad.agents.shared.tools import keep_until_result, result_digest
from hydrad.sessions.evidence import LONG_SUFFIX
from hydrad.sessions.observations import (
    Call,
    Compaction,
    Denied,
    Input,
    Observation,
    Output,
    Setup,
    Steps,
    Text,
    Tool,
    Turn,
    Unmetered,
)
from hydrad.system.structs import fast_assignment

_OWN_CALLS = "message", "fallback_message"  # an advisor's iteration has a context of its own
_RESULT_WITHIN = 300  # bytes from a row's type to that of its first block
_A_STEP = Steps(1)
_RESULT_TEXT: dict[str | None, Text] = {
    "Bash": "listing",
    "Grep": "listing",
    "Glob": "listing",
    "Agent": "prose",
    "Task": "prose",
}


@fast_assignment
class TranscriptReader(Reader):
    decoder: ClassVar[Decoder[Any]] = Decoder(Row)

    response: str | None = None
    used: int = 0
    uses_tools: bool = False
    result_text: Text = "code"  # of the latest tool; parallel calls are mostly of one kind
    setup: tuple[str | None, str | None, str | None, bool] | None = None
    has_stand_in: bool = False  # a skill or a fallback has named a model for this turn
    spending: Spending = field(default_factory=Spending)
    turn: turns.Stage | None = None  # as last told; None after an error
    is_roused: bool = False  # since its turn ended, by a row that may or may not begin another
    open_calls: dict[str, int] = field(default_factory=dict)  # their digests, by id
    reset_wait: ResetWait = field(default_factory=ResetWait)

    def begin(self, path: str) -> None:
        self.spending.note_file(path)

    def costs_nothing(self, line: bytes) -> bool:
        """Recognise a tool's progress or result by the row's first `type`.

        Within text, those quotes would be escaped.
        """
        at = line.find(b'"type":"')
        if line.startswith(b'"type":"user"', at):
            return line.find(b'"type":"tool_result"', at, at + _RESULT_WITHIN) > 0
        return line.startswith(b'"type":"progress"', at)

    def read(self, row: Row, seen: SeenIds) -> Sequence[Observation]:
        read = _ROWS.get(row.type)
        if read is None:
            return NOTHING
        # Old versions put a subagent's rows in the main file. Only their cost is that file's.
        if row.is_sidechain and not self.subagent and row.type != "assistant":
            return NOTHING
        return read(self, row, seen)

    def _assistant(self, row: Row, seen: SeenIds) -> Sequence[Observation]:
        message = row.message
        if (
            row.is_api_error_message
            and (self.subagent or not row.is_sidechain)
            and _is_new(row, seen)
        ):
            self.turn = None
            self.reset_wait.end()
            text = message.text if isinstance(message, Message) else ""
            error = FinalError(row.error, row.api_error, row.api_error_status)
            return failure(row.timestamp or "", error, row.quota_limits, text)
        if not isinstance(message, Message) or message.model == "<synthetic>":
            return NOTHING
        usage = message.usage or RowUsage()
        for iteration in usage.iterations or ():
            if iteration.type in _OWN_CALLS:  # the last of these has the response's context
                usage = iteration
        used = (
            (usage.input_tokens or 0)
            + (usage.cache_creation_input_tokens or 0)
            + (usage.cache_read_input_tokens or 0)
        )
        if not used:
            self.blind_responses += usage.input_tokens is UNSET
            return (copied(row) if self.spending.is_copy(row) else Unmetered(row.timestamp or ""),)
        if not _is_new(row, seen):
            return NOTHING
        found = self.spending.read(row, message, used, seen)
        time = row.timestamp or ""
        if found and message.usage and message.usage.lacks_a_count:
            found.append(Unmetered(time))
        if row.is_sidechain and not self.subagent:
            return found
        if used != self.used or message.id != self.response:
            self.uses_tools &= message.id == self.response
            self.response, self.used, self.blind_responses = message.id, used, 0
            setup = message.model, row.requested_model, row.version, self.has_stand_in
            if setup != self.setup:
                self.setup = setup
                found.append(_setup(message.model, row, self.has_stand_in))
            found.append(Call(time, used))
        if self.spend_only:
            return found
        size, tool, asks = 0, None, False
        for block in message.content if isinstance(message.content, list) else ():
            size += len(block.text) + len(block.thinking) + len(block.input)
            if block.type == "tool_use":
                tool, self.result_text = block.id, _RESULT_TEXT.get(block.name, "code")
                asks = asks or block.name in turns.ASKING_TOOLS
                digest = turns.digest_of(block.name or "", block.input)
                keep_until_result(self.open_calls, tool or "", digest)
                if not self.uses_tools:
                    self.uses_tools = True
                    found.append(_A_STEP)
        ends_turn = message.stop_reason == "end_turn"
        found.append(Output(time, usage.output_tokens or 0, size, tool, ends_turn))
        if self.uses_tools:
            working = turns.MAYBE_OVER if self.turn == turns.MAYBE_OVER else turns.WORKING
            turn = turns.WAITING if asks else working
        else:  # old clients write no reason, and a last answer looks like a remark before a tool
            turn = turns.TURN_AFTER.get(message.stop_reason, turns.WORKING)
        if turn != self.turn:
            self.turn = turn
            found.append(turn.at(time, prompted=self.is_roused))
        self.is_roused = False
        return found

    def _user(self, row: Row, seen: SeenIds) -> Sequence[Observation]:
        if not isinstance(row.message, Message) or not _is_new(row, seen):
            return NOTHING
        content, time = row.message.content or "", row.timestamp or ""
        if isinstance(content, str):
            said = Input(time, len(content.encode()), 0, True, False, "prose")
            return said, *self._prompt(row, content)
        found: list[Observation] = []
        size, images, prompt = 0, 0, True
        for block in content:
            if block.type == "tool_result":
                text, pictures = measure(block.content)
                size, images, prompt = size + text, images + pictures, False
                call = self.open_calls.pop(block.tool_use_id or "", None)
                if call is None or self.turn != turns.MAYBE_OVER:
                    self.turn = turns.WORKING
                if call is None:  # no row has asked for this tool
                    found += self.turn.at(time), Steps(output_bytes=text)
                else:
                    digest = result_digest(block.content)
                    found.append(Tool(time, call, digest, is_empty_text(block.content)))
            else:
                size, images = size + len(block.text), images + (block.type == "image")
        if _lacked_permission(row):
            found.append(Denied(time))
        kind = "prose" if prompt else self.result_text
        found.append(Input(time, size, images, prompt, False, kind))
        if prompt and content:
            found += self._prompt(row, bytes(memoryview(content[0].text)[1:40]).decode("latin-1"))
        return found

    def _prompt(self, row: Row, start: str) -> Sequence[Observation]:
        if start.startswith(turns.INTERRUPTED):
            return self._turn_is(row, turns.READY)
        is_aside = (row.is_meta and not row.origin) or row.is_compact_summary
        if is_aside or start.startswith(turns.LOCAL):
            is_at_rest = self.turn in (None, turns.READY)
            self.is_roused |= is_at_rest and not start.startswith(turns.SENT_BACK)
            return NOTHING
        self.turn, self.has_stand_in = turns.WORKING, False
        return (Turn(row.timestamp or "", "working", prompted=True),)

    def _turn_is(self, row: Row, turn: turns.Stage) -> Sequence[Observation]:
        self.turn = turn
        return (turn.at(row.timestamp or ""),)

    def _call_started(self, row: Row, seen: SeenIds) -> Sequence[Observation]:
        """The only sign that a permission was given."""
        return NOTHING if self.turn == turns.WAITING else self._turn_is(row, turns.WORKING)

    def _attachment(self, row: Row, seen: SeenIds) -> Sequence[Observation]:
        attachment = row.attachment or Attachment()
        if attachment.type == "hook_stopped_continuation":  # of a subagent's end, the only sign
            return self._turn_is(row, turns.READY) if _is_new(row, seen) else NOTHING
        if isinstance(row.rendered, list):
            size, images = sum(measure(part.content)[0] for part in row.rendered), 0
        else:
            size, images = attachment.measure()
        identity = attachment.identity
        names_model = attachment.type == "command_permissions" and bool(attachment.model)
        if not (size or images or identity or names_model) or not _is_new(row, seen):
            return NOTHING
        self.has_stand_in |= names_model
        found: list[Observation] = []
        if isinstance(identity, Attachment.ModelIdentity) and identity.model_id:
            self.setup = None
            model, stands_in = identity.model_id, self.has_stand_in
            found.append(Setup(model, True, row.version, None, row.cwd, stands_in=stands_in))
        if size or images:
            found.append(Input(row.timestamp or "", size, images))
        if attachment.type == "queued_command":  # a prompt in the middle of a turn
            found.append(Turn(row.timestamp or "", "working", prompted=True))
        return found

    def _system(self, row: Row, seen: SeenIds) -> Sequence[Observation]:
        if row.subtype == "api_error" and _is_new(row, seen):
            return self._retrying(row)
        if row.subtype == "turn_duration" and self.turn:  # after an error, the error stands
            turn = turns.WORKING if row.pending_background_agent_count else turns.READY
            return self._turn_is(row, turn) if turn != self.turn and _is_new(row, seen) else NOTHING
        if row.subtype == "stop_hook_summary" and self.turn == turns.MAYBE_OVER:
            return self._turn_is(row, turns.READY) if _is_new(row, seen) else NOTHING
        if row.subtype == "model_fallback" and _is_new(row, seen):
            self.has_stand_in = True
        if row.subtype != "compact_boundary" or not _is_new(row, seen):
            return NOTHING
        self.used = 0
        kept = row.compact_metadata.post_tokens if row.compact_metadata else None
        return (Compaction(row.timestamp or "", kept, unrecorded=True),)

    def _retrying(self, row: Row) -> Sequence[Observation]:
        time = row.timestamp or ""
        if limited := self.reset_wait.read_error(time, row.error, max(row.retry_in_ms or 0, 0)):
            self.turn = None
        return limited

    def _api_request(self, row: Row, seen: SeenIds) -> Sequence[Observation]:
        """End a wait for a reset. The client goes on with no prompt and no hook."""
        if self.turn is None and self.reset_wait.is_over(row.timestamp or ""):
            self.reset_wait.end()
            return self._turn_is(row, turns.WORKING)
        return NOTHING

    def _cost_state(self, row: Row, seen: SeenIds) -> Sequence[Observation]:
        return stated_total(row)

    def _queue_operation(self, row: Row, seen: SeenIds) -> Sequence[Observation]:
        self.spending.note_queued_prompt(row.timestamp)
        return NOTHING

    def _fork_context(self, row: Row, seen: SeenIds) -> Sequence[Observation]:
        self.spending.note_forked_agent()
        return NOTHING


_ROWS = {
    "assistant": TranscriptReader._assistant,
    "user": TranscriptReader._user,
    "attachment": TranscriptReader._attachment,
    "system": TranscriptReader._system,
    "cost-state": TranscriptReader._cost_state,
    "queue-operation": TranscriptReader._queue_operation,
    "fork-context-ref": TranscriptReader._fork_context,
    "api-request": TranscriptReader._api_request,
    "call-started": TranscriptReader._call_started,
}


def _is_new(row: Row, seen: SeenIds) -> bool:
    """The client appends rows from before a compaction again, with their old uuids."""
    return not row.uuid or seen.add(row.uuid)


def _setup(answered_by: str | None, row: Row, stands_in: bool) -> Setup:
    """`message.model` says who answered, but drops the `[1m]` that was asked for."""
    asked = row.requested_model
    model = answered_by or asked
    if model and asked and asked.lower().endswith(LONG_SUFFIX) and not model.endswith("]"):
        model += LONG_SUFFIX
    exact = asked is not None or (model or "").lower().endswith(LONG_SUFFIX)
    return Setup(model, exact, row.version, None, row.cwd, asked, stands_in)


def _lacked_permission(row: Row) -> bool:
    """Tell whether the client refused a tool for want of permission.

    It also marks as denied a call that a hook refused, and one that was cut off, as by a crash.
    """
    return (
        row.tool_denial_kind not in (None, "interrupted", "cancelled")
        and row.tool_call_ended != "stopped_during_run"
        and row.permission_decision != Decision("hook")
    )
