"""What OpenCode's events say. A step is one assistant message, whose usage follows its tools."""

from collections.abc import Sequence
from typing import Any, ClassVar

from msgspec import Raw, Struct
from msgspec.json import Decoder

from hydrad.agents.interface.reading import NOTHING, Reader
from hydrad.agents.interface.seen import SeenIds
from hydrad.agents.opencode import catalogue, errors
from hydrad.agents.opencode.rows import Message, Owner, Part, Row, Tokens, ToolState
from hydrad.agents.opencode.window import CHATGPT_PLAN
from hydrad.agents.shared.content import is_empty_text, output_size, stated_dollars
from hydrad.agents.shared.tools import call_digest, result_digest
from hydrad.protocol.hooks import Identity
from hydrad.sessions.observations import (
    About,
    Call,
    Compaction,
    Copied,
    Input,
    Level,
    Observation,
    Responding,
    Setup,
    Spent,
    Steps,
    Tool,
    Turn,
    Unmetered,
)
from hydrad.spend.rates import Product
from hydrad.system.times import to_text

ASKING_TOOL = "question"
OPEN_STEPS = 4  # more than one only while two clients share a session
UNDOABLE_STEPS = 100

_LABELS = ("description",)
_GOES_ON = "tool-calls", "unknown"
_ENDED_BY_PLUGIN = b"hydrad has ended this turn"  # the error that `plugin.js` throws for that
# A tool's error when the user says no, which ends the turn. A headless client says so for them.
_REFUSALS = (
    b'"The user rejected permission to use this specific tool call."',
    b'"The user dismissed this question"',
)


class Step(Struct, gc=False, omit_defaults=True):
    created: float
    model: str
    is_summary: bool
    provider: str = ""
    has_parts: bool = False
    is_over: bool = False
    calls: int = 0
    was_refused: bool = False
    counted: list[str] = []  # the ids of its parts that have ended: pruning writes them again


class Conversation(Struct, gc=False):
    """One session's part of the reader's state."""

    time: str = ""
    model: str = ""  # with its provider
    is_on_plan: bool = False  # OpenAI's latest response was paid for by a ChatGPT plan
    # By `provider/model`. It is emptied at each prompt, as the settings may have changed.
    is_free: dict[str, bool] = {}
    prompt: str = ""  # the id of the latest one; earlier ones are written again and again
    prompted_at: float = 0
    steps: dict[str, Step] = {}  # by their messages' ids
    levels: list[tuple[str, int, bool]] = []  # each step's id and context, and if that is a guess
    opening: int = 0  # the context of its first call

    def message(self, message: Message, owner: Owner) -> Sequence[Observation]:
        created = message.time.created
        is_copy = created < owner.began  # a fork copies messages under new ids, but keeps this
        if message.role == "user" and created >= self.prompted_at and not is_copy:
            is_new, self.prompt, self.prompted_at = message.id != self.prompt, message.id, created
            if is_new:
                self.is_free = {}
                turn = Turn(self._at(created), "working", prompted=True, may_be_over=True)
                return () if self._is_stepping() else (turn,)
        if message.role != "assistant":
            return NOTHING
        found: list[Observation] = []
        if is_copy:
            self._at(message.time.completed or created)
            found += self._use_model(message.provider, message.model, owner)
            if message.tokens and message.tokens.output:
                found += self._note_plan(message.provider, message.model, message.cost, owner)
            found += self._context(message.id, message.tokens, message.summary is True)
            return [*found, Copied(self.time), Turn(self.time, "ready")]
        if (step := self.steps.get(message.id)) is None:
            if any(created < other.created for other in list(self.steps.values())[:1]):
                return NOTHING
            step = Step(created, message.model, message.summary is True, message.provider)
            self.steps = dict([*list(self.steps.items())[1 - OPEN_STEPS :], (message.id, step)])
            if not step.is_summary:  # a summary may be written by another model
                found += self._use_model(step.provider, step.model, owner)
            found.append(Turn(self._at(created), "working"))
        if message.time.completed is not None and not step.is_over:
            step.is_over = True
            found.append(_ending(self._at(message.time.completed), message, step))
        return found

    def part(self, part: Part, at: object, owner: Owner) -> Sequence[Observation]:
        step = self.steps.get(part.message)
        if step is None and (part.message != self.prompt or part.type not in ("text", "file")):
            return NOTHING
        if step is None:
            return (Input(self._at(at), len(part.text), int(part.type == "file"), prompt=True),)
        if part.id in step.counted:
            return NOTHING
        if step.has_parts:
            return self._step_part(part, at, step, owner)
        step.has_parts = True  # its message is written before the model is even called
        return Responding(self._at(at)), *self._step_part(part, at, step, owner)

    def _step_part(self, part: Part, at: object, step: Step, owner: Owner) -> Sequence[Observation]:
        if part.type == "step-finish":
            step.counted.append(part.id)
            return self._finish(self._at(at), part, step, owner)
        if part.state and part.state.status in ("completed", "error"):
            step.counted.append(part.id)
            return _result(self._at(at), part.tool, part.state, step)
        if part.state and part.state.status == "running" and part.tool == ASKING_TOOL:
            return (Turn(self._at(at), "waiting"),)
        return NOTHING

    def remove(self, message: str) -> Sequence[Observation]:
        """Drop a deleted message. The first prompt after an undo deletes what was undone."""
        self.steps.pop(message, None)
        shown, self.levels = self.levels[-1:], [x for x in self.levels if x[0] != message]
        if shown == self.levels[-1:]:
            return NOTHING
        _, used, is_guess = self.levels[-1] if self.levels else ("", self.opening, True)
        return (Level(self.time, used, "estimate" if is_guess else "real"),)

    def _finish(self, time: str, part: Part, step: Step, owner: Owner) -> Sequence[Observation]:
        found = [*self._context(part.message, part.tokens, step.is_summary)]
        if part.tokens and (usage := part.tokens.usage).tokens:
            usd = stated_dollars(part.cost)
            is_free = usd is None and self._is_free(step, owner)
            product = Product(step.model, step.provider, is_free=is_free)
            found.append(Spent(time, f"{owner.id} {part.id}", product, usage, usd))
            if not step.is_summary:
                found[:0] = self._note_plan(step.provider, step.model, part.cost, owner)
        if not (part.tokens and part.tokens.usage.tokens) or part.tokens.lacks_a_count:
            found.append(Unmetered(time))
        return [*found, Steps(1, step.calls)] if step.calls else found

    def _is_free(self, step: Step, owner: Owner) -> bool:
        if (asked := f"{step.provider}/{step.model}") not in self.is_free:
            self.is_free[asked] = catalogue.is_free(step.provider, step.model, owner.cwd)
        return self.is_free[asked]

    def _context(self, id: str, tokens: Tokens | None, is_summary: bool) -> Sequence[Observation]:
        if tokens is None or not tokens.output:  # the client shows the last step that has some
            return NOTHING
        used = self.opening + tokens.output if is_summary else tokens.usage.tokens
        self.opening = self.opening or used
        self.levels = [*self.levels[1 - UNDOABLE_STEPS :], (id, used, is_summary)]
        return (Compaction(self.time, tokens.output) if is_summary else Call(self.time, used),)

    def _use_model(self, provider: str, model: str, owner: Owner) -> Sequence[Observation]:
        if provider == "openai" and self.is_on_plan:
            provider = CHATGPT_PLAN
        if (asked := f"{provider}/{model}") == self.model or not model:
            return NOTHING
        self.model = asked
        return (Setup(model, version=owner.version, cwd=owner.cwd, asked=asked),)

    def _note_plan(
        self, provider: str, model: str, cost: Raw, owner: Owner
    ) -> Sequence[Observation]:
        """Tell a ChatGPT plan from an API key by a response's cost, which is 0 on a plan."""
        if provider != "openai":
            return NOTHING
        self.is_on_plan = bytes(cost) in (b"0", b"0.0")
        return self._use_model(provider, model, owner)

    def _is_stepping(self) -> bool:
        """Return whether a step is under way, behind which a new prompt is queued."""
        return any(not step.is_over for step in list(self.steps.values())[-1:])

    def _at(self, milliseconds: object) -> str:
        if isinstance(milliseconds, int | float) and 0 < milliseconds < 10**14:
            self.time = to_text(milliseconds / 1000)
        return self.time


class EventReader(Reader):
    decoder: ClassVar[Decoder[Any]] = Decoder(Row)

    conversations: dict[str, Conversation] = {}  # noqa: RUF012

    @property
    def lacks_usage(self) -> bool:
        return bool(self.old_release)

    def read(self, row: Row, seen: SeenIds) -> Sequence[Observation]:
        owner, data = row.session, row.data
        is_new = owner.id not in self.conversations
        conversation = self.conversations[owner.id] = (
            Conversation() if is_new else self.conversations[owner.id]
        )
        kind, found = row.type.rpartition(".")[0], NOTHING
        if kind == "message.updated" and data.info:
            found = conversation.message(data.info, owner)
        elif kind == "message.part.updated" and data.part:
            found = conversation.part(data.part, data.time, owner)
            if data.part.type == "step-finish":
                self.blind_responses = 0 if data.part.tokens else self.blind_responses + 1
        elif kind == "message.removed" and data.removed:
            found = conversation.remove(data.removed)
        elif data.tokens:
            self.blind_responses += 1
        if not (found or is_new):
            return NOTHING
        return About(Identity(owner.id, owner.root)), *found

    def forget(self, session: str) -> None:
        self.conversations.pop(session, None)


def _result(time: str, tool: str, state: ToolState, step: Step) -> Sequence[Observation]:
    output = state.output or state.error
    added = Input(time, len(output), len(state.attachments), early=True)
    if step.is_over:  # the user's own `!command`: no model call follows its result
        return (added,)
    step.calls += 1
    step.was_refused |= bytes(state.error) in _REFUSALS
    call = call_digest(tool, state.input, _LABELS)
    return (
        added,
        Steps(output_bytes=output_size(output)),
        Tool(time, call, result_digest(output), is_empty_text(output)),
    )


def _ending(time: str, message: Message, step: Step) -> Turn:
    """Return the state of the turn once this step has ended."""
    error = message.error
    if error is None:
        goes_on = message.finish in _GOES_ON or (message.finish and step.calls)
        return Turn(time, "working" if goes_on and not step.was_refused else "ready")
    if error.name == "MessageAbortedError" or _ENDED_BY_PLUGIN in bytes(error.data):
        return Turn(time, "ready")
    return errors.turn_after(time, error.name, error.data)
