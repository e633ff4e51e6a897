"""Checking a session's rows and hooks against each other, to notice that its client has changed.

The unit is a round: some sign of a tool, and then the next response. Every round of a working
client shows tokens, a context, a step and a result. A file is written in order, so a round that
lacks one of these is evidence, however late its rows were. The clock decides nothing here.
"""

from collections.abc import Sequence

from msgspec import Struct

from hydrad.protocol.hooks import HookKind
from hydrad.protocol.signs import Sign
from hydrad.sessions.observations import (
    Call,
    Copied,
    Observation,
    Output,
    Responding,
    Spent,
    Steps,
    Tool,
    Turn,
    Unmetered,
)
from hydrad.system.structs import fast_assignment
from hydrad.system.times import to_seconds

ROUNDS = 3  # in a row without a sign, after which it counts as missing
ROUNDS_FOR_RESULTS = 8  # these only tell of loops, so there is less hurry


@fast_assignment
class CrossCheck(Struct, gc=False, array_like=True):
    responses: int = 0  # rows that show one; a response may have several
    has_copies: bool = False  # of responses, which a fork took over
    responded_at: str = ""
    latest_key: str = ""  # of the latest charge, which a later row of its response repeats
    rounds: int = 0  # that have ended
    opened_at: str | None = None  # the time of the open round's first row; None if none is open
    earlier_rounds: tuple[str, ...] = ()  # the same for the last few that have ended
    # For each sign, how many rounds had begun when it was last seen.
    tokens_in: int = 0
    context_in: int = 0
    steps_in: int = 0
    results_in: int = 0
    unmetered: int = 0  # responses in a row that are known to lack tokens
    awaits_response: bool = True  # no row has answered the latest prompt
    # When each kind of hook was last heard, on the wall clock.
    heard_since: float = 0.0  # the first of any kind
    requested_at: float = 0.0
    returned_at: float = 0.0
    step_ended_at: float = 0.0
    has_open_request: bool = False  # no response has followed the latest request for a tool
    empty_results: int = 0  # rows that say that a tool had no output

    def read(self, observations: Sequence[Observation], written: str) -> None:
        """Take in one row. `written` dates a row that has no time of its own."""
        row = _Row(observations)
        time = row.time or written
        if row.is_copy:
            self.start_afresh()
            self.has_copies = True
            return
        if row.is_prompt:  # tools that were interrupted never end their round
            self.opened_at, self.awaits_response = None, True
            self.has_open_request &= self.returned_at >= self.requested_at
        if row.is_response or (row.key and row.key != self.latest_key):
            self._respond(row, time)
        if row.key:
            self.latest_key = row.key
        self._note_signs(row)
        if row.has_tool and self.opened_at is None:
            self.opened_at = time
        if row.has_tool and not (self.responses or self.has_copies):  # no response may ever come
            self._end_round()

    def note_unreadable_row(self, written: str) -> None:
        """Take a row that cannot be decoded for a response without usage, as it may well be."""
        self.read([Unmetered("")], written)

    def hear(self, kind: HookKind, at: float) -> None:
        """Take in a hook that was sent at this time."""
        self.heard_since = self.heard_since or at
        # A round that has ended seems later than a hook only if the clock has been set back.
        self.earlier_rounds = tuple(x for x in self.earlier_rounds if (to_seconds(x) or 0) <= at)
        if kind is HookKind.TOOL_REQUESTED:
            self.requested_at, self.has_open_request = at, True
        elif kind in (HookKind.TOOL_RETURNED, HookKind.STEP_ENDED):
            self.has_open_request |= (to_seconds(self.responded_at) or 0) <= self.requested_at
            self.returned_at = at
            if kind is HookKind.STEP_ENDED:
                self.step_ended_at = at
        elif kind is HookKind.STARTED:  # the earlier rows may be from another release
            self.start_afresh()

    def start_afresh(self) -> None:
        self.rounds = self.tokens_in = self.context_in = self.steps_in = self.results_in = 0
        self.unmetered, self.opened_at, self.earlier_rounds = 0, None, ()
        self.has_open_request = False

    def missing_from_file(self, is_final: bool = False) -> list[Sign]:
        """Return the signs that the latest rounds lack.

        With `is_final` no more rounds will come, so a single one is enough if none had the sign.
        """
        last_seen_in: dict[Sign, int] = {
            "tokens": self.tokens_in,
            "context": self.context_in,
            "steps": self.steps_in,
            "results": self.results_in,
        }
        return [
            sign
            for sign, seen_in in last_seen_in.items()
            if self.rounds - seen_in >= (ROUNDS_FOR_RESULTS if sign == "results" else ROUNDS)
            or (is_final and self.rounds and not seen_in)
            or (sign == "tokens" and self.unmetered >= ROUNDS)
        ]

    def missing_from_hooks(self, reports_steps: bool) -> list[Sign]:
        """Return the kinds of hook that have stayed away while another kind went on coming."""
        missing: list[Sign] = []
        if self._went_on_without(self.requested_at, self.returned_at):
            missing.append("requests")
        if reports_steps and self._went_on_without(self.step_ended_at, self.requested_at):
            missing.append("step_ends")
        return missing

    def round_starts(self) -> list[float]:
        """Return when the last few rounds began, the open one included."""
        times = [*self.earlier_rounds, *filter(None, [self.opened_at])]
        return [to_seconds(time) or 0 for time in times]

    def _went_on_without(self, heard_at: float, other_heard_at: float) -> bool:
        if other_heard_at <= heard_at or len(self.earlier_rounds) < ROUNDS:
            return False
        starts = self.round_starts()[:ROUNDS]
        return max(heard_at, self.heard_since) < starts[0] and starts[-1] < other_heard_at

    def _respond(self, row: "_Row", time: str) -> None:
        """Count a response, and end the open round with it.

        A client's own helper may call the session's hooks after the turn. It leaves only charges
        in the file, and makes no rounds.
        """
        if row.ends_turn and not row.is_response:
            self.has_open_request = False
        follows_request = self.has_open_request and self.requested_at < (to_seconds(time) or 0)
        is_first_row = self.awaits_response
        if self.opened_at is not None or follows_request:
            self._end_round()
            is_first_row = True
        if follows_request:
            self.has_open_request = False
        if row.is_unmetered and (is_first_row or not self.unmetered):
            self.unmetered += 1
        self.responses, self.responded_at, self.awaits_response = self.responses + 1, time, False

    def _end_round(self) -> None:
        self.rounds += 1
        if self.opened_at is not None:
            self.earlier_rounds = (*self.earlier_rounds[1 - ROUNDS :], self.opened_at)
        self.opened_at = None

    def _note_signs(self, row: "_Row") -> None:
        current = self.rounds + 1
        if row.key and not row.is_unmetered:
            self.tokens_in, self.unmetered = current, 0
        if row.has_context and not row.is_unmetered:
            self.context_in = current
        if row.has_step:
            self.steps_in = current
        if row.has_result:
            self.results_in = current
        if row.has_empty_result:
            self.empty_results += 1


class _Row:
    """The signs in one row's observations."""

    time = key = ""
    is_copy = is_prompt = ends_turn = is_response = is_unmetered = False
    has_context = has_step = has_result = has_empty_result = has_tool = False

    def __init__(self, observations: Sequence[Observation]) -> None:
        for seen in observations:
            if type(seen) is Output:
                self.time, self.has_tool = seen.time, self.has_tool or bool(seen.tool)
            elif type(seen) is Spent:
                self.time, self.key = seen.time, seen.key
            elif type(seen) is Call:
                self.time, self.is_response, self.has_context = seen.time, True, True
            elif type(seen) is Tool:
                self.time, self.has_tool, self.has_result = seen.time, True, True
                self.has_empty_result |= seen.is_empty
            elif type(seen) is Steps:
                self.has_step |= seen.steps > 0
                self.has_tool |= seen.output_bytes > 0
            elif type(seen) is Turn:
                self.is_prompt |= seen.prompted
                self.ends_turn = seen.state == "ready"
            elif type(seen) is Responding:
                self.time, self.is_response = seen.time, True
            elif type(seen) is Unmetered:
                self.time, self.is_response, self.is_unmetered = seen.time, True, True
            elif type(seen) is Copied:
                self.is_copy = True
