"""What an agent is doing, from three witnesses: its rows, its hooks, and its process.

The process knows best, but cannot say why a turn ended. Between rows and hooks the later one wins.
docs/reference/activity.md has the rules in full.
"""

from collections.abc import Mapping
from typing import Any, Literal

from msgspec import Struct, field

from hydrad.protocol.hooks import HookEvent, HookKind
from hydrad.protocol.records import ActivityName, ErrorName
from hydrad.sessions.approvals import Approvals
from hydrad.sessions.loops import LOOPING_AT, Loops
from hydrad.sessions.observations import Tool, Turn, TurnState
from hydrad.system.structs import fast_assignment
from hydrad.system.times import Now, to_seconds, to_text

ROW_LAG = 0.5  # a process is at rest before the row that says why has reached the disk

_ERRORS = "failed", "limited"
# The kind of error in each of those states, where nothing tells more.
_ERROR_OF: dict[str | None, ErrorName] = {"failed": "other", "limited": "usage_limit"}
_TURN_AFTER: dict[HookKind, TurnState] = {
    HookKind.PROMPTED: "working",
    HookKind.TOOL_REQUESTED: "working",
    HookKind.PERMISSION_ANSWERED: "working",
    HookKind.TOOL_RETURNED: "working",
    HookKind.STEP_ENDED: "working",
    HookKind.PERMISSION_REQUESTED: "waiting",
    HookKind.TURN_ENDED: "ready",
    HookKind.TURN_FAILED: "failed",
}


@fast_assignment
class Activity(Struct, gc=False, array_like=True):
    name: ActivityName | None = None  # None where only levels are known
    since: str | None = None
    resets_at: str | None = None
    error: ErrorName | None = None
    # The last word of each witness.
    logged: Turn | None = None
    hooked: Turn | None = None  # None once a row is later
    process: Turn | None = None
    awaits_row: bool = False  # the process is at rest, and the rows have yet to say why
    in_background: bool = False  # the last turn left work running
    asking_subagent: str | None = None
    is_still: bool = False  # nothing has moved for `stall_after`
    loops: Loops = field(default_factory=Loops)
    approvals: Approvals = field(default_factory=Approvals)
    awaits: Literal["tool", "model"] | None = None  # its rows end in a tool call, or in a result
    returned_at: str = ""  # when a tool last did

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Activity":
        """Records from earlier releases have none of these fields."""
        name = record.get("activity")
        error = record.get("error") or _ERROR_OF.get(name)
        return cls(name, record.get("activity_since"), record.get("resets_at"), error)

    @property
    def is_under_way(self) -> bool:
        """Return whether the agent would go on, given time or an answer."""
        return self.name not in (None, "ready", "failed")

    @property
    def is_in_turn(self) -> bool:
        """Return whether the rows show a turn under way. Hooks and the process know it sooner."""
        return self.logged is not None and self.logged.state == "working"

    @property
    def waits_by_itself(self) -> bool:
        """Return whether the client is at a usage limit, and stays to go on after the reset."""
        return self.name == "limited" and (said := self._said()) is not None and said.retries

    @property
    def may_be_over(self) -> bool:
        """Return whether the rows cannot tell if the turn has ended, as with old clients."""
        return self.logged is not None and self.logged.may_be_over

    @property
    def _retried_error(self) -> ErrorName | None:
        """Return the error in which the rows end, if they leave open whether the client gave up."""
        return self.logged.error if self.logged and self.is_in_turn else None

    def read_turn(self, turn: Turn) -> None:
        self.logged = turn
        if turn.prompted:
            self.loops.reset()
        if turn.prompted or self.awaits == "model":
            self.awaits = None
        if self.hooked and _seconds(turn) >= _seconds(self.hooked):
            self.hooked = None
        self.awaits_row &= turn.state == "working"
        self.moved(turn.time)

    def read_output(self, is_tool_call: bool) -> None:
        if is_tool_call:
            self.awaits = "tool"
        elif self.awaits == "model":
            self.awaits = None

    def without_rows(self) -> "Activity":
        """Return what hooks and the process have said, for a file that is read again."""
        return Activity(hooked=self.hooked, process=self.process)

    def read_tool(self, tool: Tool) -> None:
        self.loops.add(tool.call, tool.result)
        logged, self.returned_at = self.logged, tool.time
        if self.hooked and self.hooked.state == "ready":
            return  # the result of a tool that Esc cancelled is written after the turn's end
        if self.hooked or logged is None or logged.state != "working":
            self.read_turn(Turn(tool.time, "working"))
        elif self.name != "working" or self.loops.repeats >= LOOPING_AT:
            self.moved(tool.time)
        self.awaits = "model"

    def hear_hook(self, event: HookEvent, at: float) -> bool:
        """Take in a hook that was called at `at`. Return False if it says nothing of the turn."""
        state = "limited" if event.error == "usage_limit" else _TURN_AFTER.get(event.kind)
        if event.kind is HookKind.EXITED and event.who.parent:
            state = "ready"
        said = self._said()
        has_ended = said is not None and said.state == "ready"
        # A tool that Esc cancelled returns after its turn has ended, and starts no new one.
        is_cancelled = event.kind is HookKind.TOOL_RETURNED and has_ended
        if state is None or is_cancelled:
            return False
        if state == "ready":
            self.in_background = event.leaves_work
        if state in ("ready", "failed"):
            self.awaits_row = False
        error = event.error
        ends_unanswered = state == "ready" and not (event.answered or has_ended)
        if ends_unanswered and (error := self._retried_error):
            state = "failed"
        turn = Turn(to_text(at), "waiting" if event.asks else state, event.resets_at, error=error)
        if self.logged is None or _seconds(self.logged) <= at:
            self.hooked = turn
        self.approvals.hear_hook(event, at)
        self.moved(turn.time)
        return True

    def hear_process(self, turn: Turn | None, now: Now) -> None:
        """Take in what the process file says. `turn` is None if the file is gone or silent."""
        if turn is None:
            if self.name == "ready":  # which rows that end in an interrupted prompt do not show
                self.hooked = Turn(self.since or now.text, "ready")
            self.process, self.awaits_row, self.in_background = None, False, False
            self._decide(now.text)
            return
        said = self._said()
        is_sudden = turn.state == "ready" and said is not None and said.state == "working"
        self.process, self.awaits_row = turn, is_sudden and not _has_lagged(turn, now)
        self.moved(turn.time)

    def hear_subagent(self, name: str, is_waiting: bool, time: str) -> None:
        if is_waiting:
            self.asking_subagent = name
        elif self.asking_subagent == name:
            self.asking_subagent = None
        self._decide(time)

    def moved(self, time: str) -> None:
        self.is_still = False
        self._decide(time)

    def fell_still(self, time: str) -> None:
        self.is_still = True
        self._decide(time)

    def stop_awaiting_row(self, now: Now) -> None:
        """An interrupt before the response's first byte leaves no row at all."""
        if self.process and _has_lagged(self.process, now):
            self.awaits_row = False
            self._decide(self.process.time)

    def _said(self) -> Turn | None:
        """Return the turn by rows and hooks. Only a row knows which kind of error ended it."""
        logged, hooked = self.logged, self.hooked
        if logged and hooked and hooked.state in ("ready", "failed") and logged.state in _ERRORS:
            return logged
        return hooked or logged

    def _turn(self) -> Turn | None:
        said, process = self._said(), self.process
        if process is None or self.awaits_row:
            if self.asking_subagent:
                return Turn("", "waiting")
            if said and said.state == "ready" and self.in_background:
                return Turn("", "working", may_be_over=True)
            return said
        if said and said.retries:
            has_given_up = process.state != "working" and _seconds(process) > _seconds(said)
            return process if has_given_up else said
        if said and said.state in _ERRORS:
            is_at_rest = process.state == "ready" or process.may_be_over
            return said if is_at_rest or _seconds(said) >= _seconds(process) else process
        is_prompt_ahead = said and said.state == "working" and _seconds(said) > _seconds(process)
        if self.name in _ERRORS and process.state == "ready" and is_prompt_ahead:
            return None  # the error stands until the process has taken up the prompt
        return process

    def _decide(self, time: str) -> None:
        if (turn := self._turn()) is None:
            return
        name: ActivityName = turn.state
        if name == "working":
            if self.is_still:
                is_unfinished = turn is self.logged and self.awaits
                at_rest: ActivityName = "failed" if turn.error else "ready"
                name = at_rest if turn.may_be_over and not is_unfinished else "stalled"
            elif self.loops.repeats >= LOOPING_AT and self.is_in_turn:
                name = "looping"
        if name != "waiting" and self.approvals.pending:
            self.approvals.drop_pending()
        self.resets_at = turn.resets_at
        self.error = turn.error or _ERROR_OF[name] if name in _ERRORS else None
        if name != self.name:
            self.name, self.since = name, time


def _seconds(turn: Turn) -> float:
    return to_seconds(turn.time) or 0.0


def _has_lagged(turn: Turn, now: Now) -> bool:
    return abs(now.wall - _seconds(turn)) > ROW_LAG
