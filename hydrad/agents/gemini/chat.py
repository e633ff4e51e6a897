"""What the rows of a Gemini CLI chat say."""

from collections.abc import Sequence
from typing import Any, ClassVar

from msgspec import Struct, field
from msgspec.json import Decoder

from hydrad.agents.gemini.layout import project_of
from hydrad.agents.gemini.rows import (
    ASKING_TOOLS,
    FINISHING_TOOL,
    SPAWNING_TOOL,
    Patch,
    Row,
    Tokens,
)
from hydrad.agents.interface.reading import NOTHING, Parsed, Reader
from hydrad.agents.interface.seen import SeenIds
from hydrad.agents.shared import api_errors, google_messages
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
    Turn,
    Unmetered,
)
from hydrad.spend.rates import Product

REMEMBERED_PROMPTS = 64  # to which a rewind can be followed
_ID_START = 8  # enough of an id to tell those apart
_BYTES_PER_TOKEN = 4
_SHELL_ESCAPE = b"I ran the following shell command:"  # after `!command`; no model call follows
_INTERRUPTS = "Request cancelled.", "User cancelled the request."


class Reopening(Struct, gc=False):
    """The client names its session anew, both when it resumes and when it compresses.

    The messages that follow are a prompt in the one case, and a new history in the other.
    """

    held: Input | None = None  # the first of them, until that is known
    is_history: bool = False
    size: int = 0
    time: str = ""


class ChatReader(Reader):
    decoder: ClassVar[Decoder[Any]] = Decoder(Row)

    cwd: str | None = None
    model: str | None = None
    began_at: str = ""  # until its first own response; older ones are a fork's copies
    response: str = ""  # the id of the latest
    used: int = 0
    used_before: dict[str, int] = field(default_factory=dict)  # each recent prompt, by its id
    reopening: Reopening | None = None
    is_interrupted: bool = False  # until the next prompt or response
    calls: google_messages.OpenCalls = field(default_factory=google_messages.OpenCalls)

    def begin(self, path: str) -> None:
        self.cwd = project_of(path)

    def read(self, row: Row, seen: SeenIds) -> Sequence[Observation]:
        if row.metadata:
            reopening = self.reopening
            self.reopening = Reopening() if row.metadata.session_id else None
            return _prompted(reopening.held) if reopening and reopening.held else NOTHING
        if row.type == "gemini" and (row.model or row.tokens):
            return self._response(row, seen)
        if row.type in ("user", "gemini"):
            return self._message(row, seen)
        if row.type in ("error", "info"):
            return self._notice(row) if not row.id or seen.add(row.id) else NOTHING
        if row.patch:
            return self._patch(row.patch)
        if row.rewind_to:
            return self._rewind(row.rewind_to)
        self.began_at = row.start_time or self.began_at
        return NOTHING

    def revise(self, parsed: Parsed) -> None:
        google_messages.drop_early_ends(parsed)

    def _notice(self, row: Row) -> Sequence[Observation]:
        """Read a message that the client showed to the user."""
        if row.type == "error":
            return (api_errors.turn_ended_by(row.timestamp, row.text),)
        if row.text not in _INTERRUPTS:
            return NOTHING
        self.is_interrupted = True
        return (Turn(row.timestamp, "ready"),)

    def _response(self, row: Row, seen: SeenIds) -> Sequence[Observation]:
        """Read a response, which is written again as it gains its count, calls and results."""
        found: list[Observation] = []
        time, tokens, size = (
            row.timestamp,
            row.tokens or Tokens(),
            google_messages.text_size(row.parts),
        )
        if not tokens.input:
            self.blind_responses += not row.tool_calls
            if seen.add(f"{row.id} unmetered"):
                found.append(Unmetered(time))
        elif seen.add(row.id):
            found += self._count(row, tokens)
            ends_turn = size > 0 and not row.tool_calls and not self.subagent
            found.append(Output(time, tokens.usage.output, size, None, ends_turn))
            if ends_turn:
                found.append(Turn(time, "ready"))
            elif not row.tool_calls:
                found.append(Turn(time, "working", may_be_over=True))
        if row.tool_calls and seen.add(f"{row.id} calls"):
            found += self.calls.request(time, tokens.usage.output, row.tool_calls)
            asks = google_messages.any_named((x for x in row.tool_calls if x.is_open), ASKING_TOOLS)
            found.append(Turn(time, "waiting" if asks else "working"))
        if any(call.name == FINISHING_TOOL and call.status == "success" for call in row.tool_calls):
            found.append(Turn("", "ready"))
        return found

    def _count(self, row: Row, tokens: Tokens) -> Sequence[Observation]:
        found: list[Observation] = []
        if row.model and row.model != self.model:
            self.model = row.model
            found.append(Setup(row.model, cwd=self.cwd))
        if "" < row.timestamp < self.began_at:
            found.append(Copied(row.timestamp))
        else:
            self.began_at = ""
            key, product = f"{row.id} {row.timestamp}", Product(self.model or "", "google")
            found.append(Spent(row.timestamp, key, product, tokens.usage))
            if tokens.lacks_a_count:
                found.append(Unmetered(row.timestamp))
        self.is_interrupted = False
        self.response, self.used, self.blind_responses = row.id, tokens.input, 0
        return [*found, Call(row.timestamp, tokens.input)]

    def _message(self, row: Row, seen: SeenIds) -> Sequence[Observation]:
        """Read a prompt, tool results, or an answer that the client made up or carried over."""
        time, content, reopening = row.timestamp, row.parts, self.reopening
        results = google_messages.results_in(content)
        if reopening:
            reopening.size += google_messages.text_size(content) + sum(
                result.size for result in results
            )
            reopening.time = time
            if row.type == "gemini":
                reopening.is_history, reopening.held = True, None
        if row.type == "gemini" or (reopening and reopening.is_history) or not seen.add(row.id):
            return NOTHING
        if results:
            found = [*self.calls.answer(time, results), self._step(results)]
            # The results of cancelled tools are written after the interrupt.
            return [*found, Turn(time, "ready")] if self.is_interrupted else found
        if row.describes_machine:
            return NOTHING
        if content and bytes(content[0].text).lstrip(b'"').startswith(_SHELL_ESCAPE):
            return (Input(time, google_messages.text_size(content), text="listing"),)
        self.is_interrupted = False
        self.used_before[row.id[:_ID_START]] = self.used
        if len(self.used_before) > REMEMBERED_PROMPTS:
            del self.used_before[next(iter(self.used_before))]
        if reopening:
            reopening.held = google_messages.prompt(time, content)
            return NOTHING
        return _prompted(google_messages.prompt(time, content))

    def _step(self, results: Sequence[google_messages.FunctionResponse]) -> Steps:
        """Its calls are charged again unless their hooks were traced to this session.

        Among subagents that can go wrong, so only calls that failed count: the rest fired a hook.
        """
        counted = results
        if self.subagent or any(result.name == SPAWNING_TOOL for result in results):
            counted = [result for result in results if result.response and result.response.error]
        return Steps(1, len(counted), sum(result.size for result in results))

    def _patch(self, patch: Patch) -> Sequence[Observation]:
        reopening, self.reopening = self.reopening, None
        if not (reopening and reopening.is_history and self.response in patch.remove_ids):
            return NOTHING
        self.used, self.used_before = 0, {}
        return (Compaction(reopening.time, reopening.size // _BYTES_PER_TOKEN, unrecorded=True),)

    def _rewind(self, message: str) -> Sequence[Observation]:
        """Also how the client takes back a turn that was interrupted, or that failed."""
        used = self.used_before.get(message[:_ID_START])
        if not used or used == self.used:
            return (Turn("", "ready"),)
        self.used = used
        return Level("", used), Turn("", "ready")


def _prompted(prompt: Input) -> Sequence[Observation]:
    return prompt, Turn(prompt.time, "working", prompted=True)
