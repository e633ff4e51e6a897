"""A run: one budget over a whole tree of agents. Once it is spent, it stays spent.

Runs nest. Whatever is charged to one is charged to each run that it is part of: its `chain`.
"""

import math
from collections.abc import Mapping
from typing import Any, cast

from msgspec import Struct, field
from msgspec.structs import asdict, replace

from hydrad.budget.allowance import Allowance, charge_all, named
from hydrad.budget.limits import (
    BY_NAME,
    COST,
    DEADLINE,
    DEPTH,
    LIMITS,
    QUOTA,
    STALL,
    TOKENS,
    Limit,
    Rule,
)
from hydrad.budget.standing import state_of
from hydrad.hook import ADVISED, BUDGETED, WATCHED, is_budgeted
from hydrad.protocol import Message
from hydrad.protocol.records import RunRecord
from hydrad.runs.endings import Exit, with_exit
from hydrad.runs.member import Member
from hydrad.runs.phases import Input, Pause, Phase, Reason, State, events_between
from hydrad.runs.spending import Spending
from hydrad.runs.summary import RunSummary
from hydrad.runs.waiting import Waiting
from hydrad.spend.charges import Amount
from hydrad.system.times import Now

NOTE_STEPS = 8  # in which a model may try tools instead of writing its note, at a full context each

_ADDITIVE = [limit for limit in LIMITS if limit.rule in (Rule.RESULT, Rule.ATTEMPT, Rule.GRANT)]
_USED_UP = [*_ADDITIVE, QUOTA, DEADLINE]


class Terms(Struct, frozen=True, gc=False):
    """What is fixed when a run starts."""

    started_at: float  # on the wall clock
    stop_at: str | None = None
    advise: bool = False
    parent: str | None = None
    level: int = 0  # at which its agents stand in its parent
    wraps: bool = False  # its command is not itself an agent, and may start many
    can_pause: bool = False  # its supervisor can end its agent, and resume the session later


class Progress(Struct, gc=False):
    """What changes as a run goes on, and its record does not show."""

    announced: Phase | None = None  # the last phase that subscribers have heard of
    launch: int = 0  # the number of its current command; each hand-off takes two more
    is_warned: bool = False  # they have heard that a limit is near
    note_steps: int = 0  # since a hand-off note was asked for
    main: str | None = None  # the session that `stop_at` looks at
    spending: Spending = field(default_factory=Spending)
    waiting: Waiting = field(default_factory=Waiting)
    # After a lost store: the running tools whose members are forgotten, and the counters of each
    # child that is not back yet, as far as they are in this run's own.
    unclaimed_tools: int = 0
    awaited_children: dict[str, dict[str, int | float]] = {}


class Run(Struct, gc=False):
    id: str
    terms: Terms
    allowance: Allowance
    started: float  # on the steady clock
    summary: RunSummary = field(default_factory=RunSummary)
    state: State = State()
    progress: Progress = field(default_factory=Progress)
    members: dict[str, Member] = {}
    unpriced: int = 0  # the tokens that were charged at a guessed price
    running_tools: int = 0  # of its members, and of its children's
    above: "Run | None" = None  # its parent, while that is open
    moved_at: float = -math.inf  # its latest progress, or a child's; on the steady clock

    @classmethod
    def from_record(
        cls, record: Mapping[str, Any], terms: Terms, progress: Progress, started: float
    ) -> "Run":
        return cls(
            record["run"],
            terms,
            Allowance(named(record["limits"]), dict(record["counters"])),
            started,
            RunSummary.from_record(record),
            State.from_record(record),
            progress,
            unpriced=record.get("unpriced", 0),
            running_tools=record["running_tools"],
        )

    @property
    def refuses(self) -> bool:
        """Whether its agents must not go on."""
        return self.state.reason is not None or self.state.pause is not None

    @property
    def needs_hooks(self) -> bool:
        return needs_hooks(self.allowance.limits, self.terms.stop_at, self.terms.parent)

    @property
    def chain(self) -> list["Run"]:
        """This run, and each open run that it is part of."""
        chain = [self]
        while above := chain[-1].above:
            chain.append(above)
        return chain

    @property
    def missing_ancestor(self) -> str | None:
        """The id of a budgeted run above this one that is not back yet after a lost store."""
        parent = self.chain[-1].terms.parent
        return parent if parent and is_budgeted(parent) and not self.refuses else None

    @property
    def deadline(self) -> float:
        return self.started + self.allowance.limits.get(DEADLINE.field, math.inf)

    # Its phases.

    def stop(self, reason: Reason, cause: str | None = None) -> None:
        """Stop it, unless it is stopping already. `cause` replaces the reason's usual words."""
        if cause and self.state.phase is not Phase.STOPPING:
            self.summary.note_cause(cause)
        self.state = self.state.after(Input.MUST_STOP, reason)

    def stop_at_context(self, pct: int) -> None:
        """Hand off or stop, as a main session has reached `stop_at`."""
        self.summary.note_level(pct, is_at_work=not self.refuses)
        if self.summary.handoffs < self.summary.max_handoffs:
            self.state = self.state.after(Input.FILLED)
        else:
            self.stop("stop_at")

    def stop_with_parent(self, parent: "Run") -> None:
        self.stop("user" if parent.state.reason == "user" else "parent")

    def follow_ancestors(self) -> None:
        """Stop each run of the chain whose parent refuses its agents."""
        for run in reversed(self.chain):
            if run.above and run.above.refuses:
                run.stop_with_parent(run.above)

    def relaunch(self, launch: int) -> bool:
        """Go on to the supervisor's next command. Returns False if that changes nothing.

        A supervisor repeats its number in every request, so only the very next number counts.
        """
        state = self.state.after(Input.RELAUNCHED)
        if launch != self.progress.launch + 1 or state == self.state:
            return False
        if state.phase is Phase.WORKING:
            self.summary.note_hand_off()
        self.state = state
        self.forget_command(launch)
        self.follow_ancestors()
        return True

    def forget_command(self, launch: int) -> None:
        """Let go of all that was under way in its last command, whose processes are gone."""
        progress = self.progress
        progress.launch, progress.main = launch, None
        progress.note_steps = progress.unclaimed_tools = 0
        self.count_running(-self.running_tools)
        for member in self.members.values():
            member.close_step()

    def pause(self, pause: Pause, now: Now, budget: tuple[str, str | None] | None = None) -> None:
        self.state = self.state.after(Input.MUST_WAIT, pause=pause)
        self.progress.waiting.begin_pause(budget)
        for run in self.chain:
            run.progress.waiting.count(True, now.wall)

    def end_pause_at(self, at: float) -> None:
        if pause := self.state.pause:
            self.state = replace(self.state, pause=replace(pause, until=min(at, pause.until)))

    def wake(self, now: Now) -> None:
        self.state = self.state.after(Input.WOKE)
        self.progress.waiting.count(False, now.wall)
        self.summary.forget_error()
        self.allowance.set_used(QUOTA, 0)  # until its next response shows the new window
        self.moved(now.steady)

    def carry_on(self, earlier: Mapping[str, Any]) -> None:
        """Start from an earlier run's counters. They are not charged to the runs above this one."""
        self.summary.carry_on(earlier)
        self.unpriced = earlier["unpriced"]
        for limit in *_ADDITIVE, DEPTH:
            used, maximum = earlier["counters"].get(limit.counter, 0), self.allowance.maximum(limit)
            if limit.rule is Rule.ATTEMPT and earlier["exceeded"] == limit.name:
                used = min(used, earlier["limits"][limit.field])  # the last one was refused
            self.allowance.set_used(limit, used)
            if maximum is not None and used > maximum:
                self.stop(limit.name)

    def count_note_steps(self, steps: int) -> None:
        if self.state.phase is Phase.WRITING_NOTE:
            self.progress.note_steps += steps
            if self.progress.note_steps >= NOTE_STEPS:
                self.stop("stop_at")

    def end(self, exit: Exit, now: Now) -> list[Message]:
        """End the run, and return its last events."""
        if self.state.phase is Phase.WRITING_NOTE and not exit.cut_off:  # no note came
            self.stop("stop_at")
        news = self.news(now)
        self.state = self.state.after(Input.FINISHED)
        if self.above:
            self.above.count_running(-self.running_tools)
        self.above = None
        return [*news, with_exit(self.event("run_ended", now), exit)]

    # Its place in the tree.

    def put_below(self, parent: "Run | None") -> None:
        """Link this run to its parent, or with None, let go of a parent that has ended.

        After a lost store, each supervisor gives back the counters that it heard last. The parent
        is charged whatever the child's have beyond those that its own had counted.
        """
        self.above = parent
        if parent and (counted := parent.progress.awaited_children.pop(self.id, None)):
            own = self.additive_counters()
            parent.charge({x: own[x.counter] - counted.get(x.counter, 0) for x in _ADDITIVE})
            parent._count_unpriced(int(own["unpriced"] - counted.get("unpriced", 0)))

    def additive_counters(self) -> dict[str, float]:
        """Return the counters that add up into its parent's."""
        counters = {limit.counter: self.allowance.used(limit) for limit in _ADDITIVE}
        return counters | {"unpriced": self.unpriced}

    def member(self, session: str) -> Member:
        """Return what is kept of a session, which starts empty."""
        return self.members.setdefault(session, Member())

    def restore_members(self, members: dict[str, Member]) -> None:
        self.members = members

    def choose_main(self, session: str | None) -> None:
        self.progress.main = session

    # Its counters.

    def charge(self, amounts: Mapping[Limit, float]) -> None:
        """Charge each amount in turn.

        Results always count, and new work only while it may go on.
        """
        for limit, amount in amounts.items():
            is_something = amount or limit.rule is Rule.PEAK
            if is_something and (limit.rule is Rule.RESULT or not self.refuses):
                self._charge_chain(limit, amount)

    def pay(self, amount: Amount) -> None:
        self.charge({COST: amount.usd, TOKENS: amount.tokens})
        self._count_unpriced(amount.unpriced)
        if amount.tokens > 0:
            self.progress.waiting.note_response()

    def note_quota(self, used_pct: float) -> bool:
        """Set its counter of quota. Returns False if nothing changes."""
        if self.state.phase is Phase.STOPPING or used_pct == self.allowance.used(QUOTA):
            return False
        self.allowance.set_used(QUOTA, used_pct)
        if self.allowance.maximum(QUOTA) is not None:
            self.summary.note_login(has_quota=True)
        return True

    def count_running(self, tools: int) -> None:
        for run in self.chain:
            run.running_tools = max(run.running_tools + tools, 0)

    def claim_tools(self, calls: int) -> int:
        """Return how many of these calls were counted for members that a lost store forgot."""
        claimed = min(calls, self.progress.unclaimed_tools)
        self.progress.unclaimed_tools -= claimed
        self.count_running(-claimed)
        return claimed

    # Its clocks.

    def note_wrapping(self) -> None:
        """Note that its command is no agent, which may show only after the run has started."""
        self.terms = replace(self.terms, wraps=True)

    def note_can_pause(self) -> None:
        self.terms = replace(self.terms, can_pause=True)

    def time_left_to_wait(self, now: Now) -> float:
        """Return the seconds that are left of `--max-wait`, in this run and in those above it."""
        left = (
            run.summary.max_wait - run.progress.waiting.total(now.wall)
            for run in self.chain
            if run.summary.max_wait is not None
        )
        return min(left, default=0)

    def set_elapsed(self, seconds: float, now: Now) -> None:
        self.started = now.steady - seconds

    def moved(self, at: float) -> None:
        for run in self.chain:
            run.moved_at = max(run.moved_at, at)

    def excuse_stillness(self, seconds: float, now: Now) -> None:
        """Leave out of its stall some seconds in which it could not move, or nobody could see."""
        self.moved_at = min(max(self.moved_at, self.started) + seconds, now.steady)

    def still_for(self, now: Now) -> float:
        """Return the seconds since it last moved; 0 if nothing in it could show progress."""
        if self.state.reason == STALL.name:
            return self.allowance.used(STALL)
        if self.state.pause or not (
            self.summary.hooked or self.allowance.maximum(STALL) is not None
        ):
            return 0
        return round(max(now.steady - max(self.moved_at, self.started), 0), 3)

    # What others see of it.

    def record(self, now: Now) -> RunRecord:
        counters = self.allowance.all_used()
        counters[DEADLINE.counter] = round(now.steady - self.started, 3)
        counters[STALL.counter] = self.still_for(now)
        record = {
            "run": self.id,
            **asdict(self.summary),
            "parent": self.terms.parent,
            "limits": self.allowance.all_maxima(),
            "counters": counters,
            "unpriced": self.unpriced,
            "waited": round(self.progress.waiting.total(now.wall), 3),
            "stop_at": self.terms.stop_at,
            "advise": self.terms.advise,
            **self.state.record(),
            "running_tools": self.running_tools,
        }
        return cast(RunRecord, record)

    def event(self, kind: str, now: Now) -> Message:
        event = {"type": kind, "time": now.text, **self.record(now)}
        if (limit := BY_NAME.get(self.state.reason or "")) and kind != "run_started":
            event |= {"limit": limit.name, "maximum": self.allowance.maximum(limit)}
        elif self.state.reason == "budget" and kind == "limit_exceeded":
            event |= {"limit": "budget", "maximum": None}
        return event

    def news(self, now: Now) -> list[Message]:
        """Return the events that subscribers have not had yet, short of the run's end."""
        kinds = events_between(self.progress.announced, self.state)
        self.progress.announced = self.state.phase
        return [*(self.event(kind, now) for kind in kinds), *self._warnings(now)]

    def nearing(self, now: Now) -> Limit | None:
        """Return a limit that is nearly used up, if it has one."""
        for limit in _USED_UP:
            if maximum := self.allowance.maximum(limit):
                used = (
                    now.steady - self.started if limit is DEADLINE else self.allowance.used(limit)
                )
                if state_of(limit, used, maximum) != "ok":
                    return limit
        return None

    def has_unannounced_warning(self, now: Now) -> bool:
        is_near = self.nearing(now) is not None
        return self.state.phase is not Phase.STOPPING and is_near != self.progress.is_warned

    def _warnings(self, now: Now) -> list[Message]:
        """Return a `budget` event if a limit has come near, or has been extended since."""
        if not self.has_unannounced_warning(now):
            return []
        record, limit = self.record(now), self.nearing(now)
        self.progress.is_warned = limit is not None
        before, state = ("ok", "warning") if limit else ("warning", "ok")
        event = {"type": "budget", "time": now.text, "run": self.id, "per": "run", "session": None}
        event |= {"name": record["name"], "cwd": record["cwd"], "parent": record["parent"]}
        figures = {"limits": named(record["limits"]), "counters": record["counters"]}
        states = {"exceeded": None, "nearing": limit and limit.name, "state": state}
        return [event | figures | states | {"resets_at": None, "from": before, "to": state}]

    def continue_from(self, event: Mapping[str, Any]) -> None:
        """Take up the run at a logged event that the store had not seen."""
        logged = State.from_record(event)
        if logged.phase is Phase.STOPPING:
            self.state = self.state.after(Input.MUST_STOP, logged.reason)
        elif logged.pause or self.state.pause:
            self.state = logged
        self.allowance = Allowance(named(event["limits"]), self.allowance.counters)
        is_stop = event["type"] in ("limit_exceeded", "run_stopped")
        self.progress.announced = (
            Phase.STOPPING if is_stop else Phase.PAUSED if logged.pause else Phase.WORKING
        )

    def lose_chain(self) -> None:
        """Start its events again from `run_started`, as the log no longer holds them."""
        self.progress.announced = None

    def _count_unpriced(self, tokens: int) -> None:
        for run in self.chain:
            run.unpriced = max(run.unpriced + tokens, 0)

    def _charge_chain(self, limit: Limit, amount: float) -> None:
        chain, charged = self.chain, []
        for run in chain:
            charged.append((run.allowance, amount))
            if limit.rule is Rule.PEAK:  # a depth in this run is a greater one in its parent
                amount += run.terms.level
        for run, fitted in zip(chain, charge_all(limit, charged), strict=True):
            if not fitted:
                run.stop(limit.name)
        self.follow_ancestors()


def new_id(needs_hooks: bool, advise: bool, unique: bytes) -> str:
    """Make a run's id. Its prefix tells a hook whether to deny when the daemon is down."""
    return (BUDGETED if needs_hooks else ADVISED if advise else WATCHED) + unique.hex()


def needs_hooks(limits: Mapping[str, Any], stop_at: str | None, parent: str | None = None) -> bool:
    has_limit = Allowance(named(limits)).needs_hooks
    return has_limit or stop_at is not None or is_budgeted(parent or "")
