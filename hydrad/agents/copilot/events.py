"""What the rows of Copilot CLI's events.jsonl say of a session and of its subagents."""

from collections.abc import Sequence
from typing import Any, ClassVar

from msgspec import field
from msgspec.json import Decoder

from hydrad.agents.copilot.launch import FLOOR
from hydrad.agents.copilot.layout import session_of
from hydrad.agents.copilot.rows import Place, Row, Tokens
from hydrad.agents.copilot.spending import ExitTotals, spent_on
from hydrad.agents.copilot.turns import Turns
from hydrad.agents.interface.launching import is_older
from hydrad.agents.interface.reading import NOTHING, Reader
from hydrad.agents.interface.seen import SeenIds
from hydrad.agents.shared.content import measure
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
    Turn,
    Unmetered,
)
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
    version: str | None = None  # of the client that began the session
    exit_totals: ExitTotals | None = field(default_factory=ExitTotals)  # until a usage record

    @property
    def lacks_usage(self) -> bool:
        return bool(self.old_release and self.exit_totals and self.exit_totals.responses)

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
        self.copied_before, self.version = row.timestamp, data.copilot_version
        return (Setup(data.selected_model, version=data.copilot_version, cwd=self.cwd),)

    def _observe(self, row: Row, seen: SeenIds) -> Sequence[Observation]:
        kind, time, data, name = row.type, row.timestamp, row.data, row.agent_id or _MAIN
        if kind == "session.usage_record":
            return self._call(row) if not row.id or seen.add(row.id) else NOTHING
        if kind == "session.compaction_complete":
            return self._compaction(row) if not row.id or seen.add(row.id) else NOTHING
        if kind == "session.resume":  # whatever was at work went with the last process
            self.agents.clear()
            return NOTHING
        turns = self.agents.get(name) or Turns()
        found = turns.read(row)
        if kind == "assistant.message":
            self._count_response()
            found.append(Copied(time) if self.copied_before else Responding(time))
        if kind == "session.shutdown" and (not row.id or seen.add(row.id)):
            found += self._exit(row)
        if kind == "user.message":
            found.append(Input(time, *measure(data.content), prompt=True))
        if turns.is_open:
            self.agents[name] = turns
            if len(self.agents) > _MOST_AGENTS:
                del self.agents[next(iter(self.agents))]
        elif self.agents.pop(name, None) and self.agents and (name, kind) == _MAIN_RESTS:
            return (Turn(time, "working", may_be_over=True),)  # a subagent will wake it
        return found

    def _count_response(self) -> None:
        self.blind_responses += 1
        if self.exit_totals:
            self.exit_totals.count_response()
            if not self.old_release and is_older(self.version, than=FLOOR.version):
                self.old_release = (
                    f"Copilot CLI {self.version}, an older release that records its usage only "
                    f"when it exits. hydrad follows each call from {FLOOR.version} on"
                )

    def _exit(self, row: Row) -> Sequence[Observation]:
        """Read the totals at an exit, in a file that has no usage records."""
        if self.exit_totals is None or not (spent := self.exit_totals.read(row)):
            return NOTHING
        if self.copied_before:
            return NOTHING
        model = row.data.current_model or spent[-1].product.model
        # Without the client's own estimate of the context, take the size of an average call.
        used = row.data.current_tokens or spent[-1].usage.tokens
        return Setup(model, cwd=self.cwd), *spent, Level(row.timestamp, used, "estimate")

    def _call(self, row: Row) -> Sequence[Observation]:
        self.exit_totals, self.old_release = None, ""
        tokens = next(jsonl.readable(_TOKENS, [bytes(row.data.usage)]), Tokens())
        spent = self._spent(row, tokens)
        if not tokens.input_tokens or tokens.output_tokens is None:
            spent = *spent, Unmetered(row.timestamp)
        if not tokens.input_tokens:
            return spent
        self.blind_responses = 0
        setup = Setup(tokens.model, window=tokens.max_prompt_tokens or None, cwd=self.cwd)
        return setup, *spent, Call(row.timestamp, tokens.usage.tokens)

    def _compaction(self, row: Row) -> Sequence[Observation]:
        """Read the end of a compaction, whose call has no usage record."""
        time, data = row.timestamp, row.data
        spent = self._spent(row, data.compaction_tokens_used or Tokens())
        if not data.success:
            return spent
        left = data.post_compaction_tokens
        return *spent, Compaction(time), *([Level(time, left, "estimate")] if left else ())

    def _spent(self, row: Row, tokens: Tokens) -> Sequence[Observation]:
        is_own = tokens.usage.tokens and not self.copied_before
        return (spent_on(row, tokens),) if is_own else NOTHING
