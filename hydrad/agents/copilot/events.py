"""What the rows of Copilot CLI's events.jsonl say of a session and of its subagents."""

from collections.abc import Sequence
from typing import Any, ClassVar

from msgspec import field
from msgspec.json import Decoder

from hydrad.agents.content import measure
from hydrad.agents.copilot.layout import session_of
from hydrad.agents.copilot.rows import Data, Place, Row, Tokens
from hydrad.agents.copilot.turns import Turns
from hydrad.agents.reading import NOTHING, Reader
from hydrad.agents.seen import SeenIds
from hydrad.protocol.hooks import Identity
from hydrad.sessions.observations import (
    About,
    Call,
    Compaction,
    Input,
    Level,
    Observation,
    Setup,
    Spent,
    Turn,
)
from hydrad.spend.rates import Product
from hydrad.system import jsonl

_MAIN = ""
_MAIN_RESTS = _MAIN, "assistant.turn_end"
_MOST_AGENTS = 256  # one that is killed never says so, and the oldest make way
_TOKENS, _PLACE = Decoder(Tokens), Decoder(Place)


class EventReader(Reader):
    decoder: ClassVar[Decoder[Any]] = Decoder(Row)

    session: str = ""
    cwd: str | None = None
    copied_before: str = ""  # a fork starts with its parent's rows, under their old times
    agents: dict[str, Turns] = field(default_factory=dict)  # those that are at work

    def begin(self, path: str) -> None:
        self.session = session_of(path)

    def read(self, row: Row, seen: SeenIds) -> Sequence[Observation]:
        self.read_up_to = row.timestamp
        if row.type == "session.start":
            return self._start(row)
        if row.timestamp >= self.copied_before:
            self.copied_before = ""
        if not row.agent_id:
            return self._observe(row, seen)
        if self.copied_before or not (found := self._observe(row, seen)):
            return NOTHING  # a copied subagent belongs to the fork's parent
        return About(Identity(row.agent_id, self.session)), *found

    def _start(self, row: Row) -> Sequence[Observation]:
        data = row.data
        place = next(jsonl.readable(_PLACE, [bytes(data.context)]), Place())
        self.session, self.cwd = data.session_id or self.session, place.cwd
        self.copied_before = row.timestamp
        return (Setup(data.selected_model, version=data.copilot_version, cwd=self.cwd),)

    def _observe(self, row: Row, seen: SeenIds) -> Sequence[Observation]:
        kind, time, data, name = row.type, row.timestamp, row.data, row.agent_id or _MAIN
        if kind == "session.usage_record":
            return self._call(time, data) if not row.id or seen.add(row.id) else NOTHING
        if kind == "session.compaction_complete":
            return self._compaction(time, data) if not row.id or seen.add(row.id) else NOTHING
        if kind == "session.resume":  # whatever was at work went with the last process
            self.agents.clear()
            return NOTHING
        self.blind_responses += kind == "assistant.message"
        turns = self.agents.get(name) or Turns()
        found = turns.read(row)
        if kind == "user.message":
            found.append(Input(time, *measure(data.content), prompt=True))
        if turns.is_open:
            self.agents[name] = turns
            if len(self.agents) > _MOST_AGENTS:
                del self.agents[next(iter(self.agents))]
        elif self.agents.pop(name, None) and self.agents and (name, kind) == _MAIN_RESTS:
            return (Turn(time, "working", may_be_over=True),)  # a subagent will wake it
        return found

    def _call(self, time: str, data: Data) -> Sequence[Observation]:
        tokens = next(jsonl.readable(_TOKENS, [bytes(data.usage)]), Tokens())
        spent = self._spent(time, tokens)
        if not tokens.input_tokens:
            return spent
        self.blind_responses = 0
        setup = Setup(tokens.model, window=tokens.max_prompt_tokens or None, cwd=self.cwd)
        return setup, *spent, Call(time, tokens.usage.tokens)

    def _compaction(self, time: str, data: Data) -> Sequence[Observation]:
        """Its call has no usage record."""
        spent = self._spent(time, data.compaction_tokens_used or Tokens())
        if not data.success:
            return spent
        left = data.post_compaction_tokens
        return *spent, Compaction(time), *([Level(time, left, "estimate")] if left else ())

    def _spent(self, time: str, tokens: Tokens) -> Sequence[Observation]:
        is_own = tokens.usage.tokens and not self.copied_before
        return (
            (
                Spent(
                    time, f"{time} {tokens.usage.tokens}", Product(tokens.model or ""), tokens.usage
                ),
            )
            if is_own
            else NOTHING
        )
