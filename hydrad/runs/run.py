"""A run: one budget over a whole tree of agents. Once it is spent, it stays spent.

Runs nest. Whatever is charged to one is charged to each run that it is part of: its `chain`.
"""

import math
from collections.abc import Mapping
from typing import Any, cast

from msgspec import Struct, field
from msgspec.structs import asdict, replace

from hydrad.budget.allowance import Allowance, charge_all, limits_set_in
from hydrad.budget.limits import (
    ADDITIVE,
    BY_NAME,
    COST,
    DEADLINE,
    DEPTH,
    QUOTA,
    STALL,
    TOKENS,
    Limit,
    Rule,
)
from hydrad.hook import is_budgeted
from hydrad.protocol import Message
from hydrad.protocol.records import RunRecord
from hydrad.runs.endings import Exit, with_exit
from hydrad.runs.ids import needs_hooks
from hydrad.runs.member import Member
from hydrad.runs.phases import Input, Pause, Phase, Reason, State, events_between
from hydrad.runs.spending import Spending
from hydrad.runs.summary import RunSummary
from hydrad.runs.waiting import Waiting
from hydrad.runs.warnings import nearly_used_up, warning_event
from hydrad.spend.charges import Amount
from hydrad.system.times import Now

# A model that is asked for a hand-off note may try tools instead. Each such step costs a full
# context, so the run stops after this many.
NOTE_STEPS = 8


class Terms(Struct, frozen=True, gc=False):
    """What is fixed when a run starts."""

    started_at: float  # on the wall clock
    stop_at: str | None = None
    advise: bool = False
    parent: str | None = None
    level: int = 0  # how many of its parent's agents stand above it; 0 if a script started it
    wraps: bool = False  # its command is not itself an agent, and may start many
    can_pause: bool = False  # its supervisor can end its agent, and resume the session later


class Progress(Struct, gc=False):
    """What changes as a run goes on, and its record does not show."""

    announced: Phase | None = None  # the last phase that subscribers have heard of
    launch: int = 0  # the number of its current command; each hand-off takes two more
    is_warned: bool = False  # subscribers have heard that a limit is near
    note_steps: int = 0  # since a hand-off note was asked for
    main: str | None = None  # the session that `stop_at` looks at
    spending: Spending = field(default_factory=Spending)
    waiting: Waiting = field(default_factory=Waiting)
    # After a lost store: the running tools whose members are forgotten, and the counters of each
    # child that is not back yet, as far as they are in this run's own.
    unclaimed_tools: int = 0
    awaited_children: dict[str, dict[str, int | float]] = {}


class Run(Struct, gc=False):
    """A run's limits, counters, phase and members.

    Each method changes only memory. In the daemon, follow a change with `Runs.changed`, which
    announces and stores it.
    """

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
        """Rebuild a run from its record, and from the parts that the record does not show."""
        return cls(
            record["run"],
            terms,
            Allowance(limits_set_in(record["limits"]), dict(record["counters"])),
            started,
            RunSummary.from_record(record),
            State.from_record(record),
            progress,
            unpriced=record.get("unpriced", 0),
            running_tools=record["running_tools"],
        )

    @property
    def refuses(self) -> bool:
        """Whether the run's agents must not go on: it is paused, full, stopping or over."""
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
        """The id of a budgeted run above this one that is not restored yet after a lost store."""
        parent = self.chain[-1].terms.parent
        return parent if parent and is_budgeted(parent) and not self.refuses else None

    @property
    def deadline(self) -> float:
        return self.started + self.allowance.limits.get(DEADLINE.field, math.inf)

    # Phases.

    def stop(self, reason: Reason, cause: str | None = None) -> None:
        """Stop the run, unless it is stopping already. `cause` replaces the reason's words."""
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
        """Move a hand-off on to the supervisor's next command. Returns False if nothing changes.

        A supervisor repeats its command's number in every request, so only the very next number
        counts.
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
        """Clear the steps and tools of the last command, whose processes are gone."""
        progress = self.progress
        progress.launch, progress.main = launch, None
        progress.note_steps = progress.unclaimed_tools = 0
        self.count_running(-self.running_tools)
        for member in self.members.values():
            member.close_step()

    def pause(self, pause: Pause, now: Now, budget: tuple[str, str | None] | None = None) -> None:
        """Pause the run, and start counting the time waited, here and in the runs above.

        `budget` is the name and the session of the standing budget that it waits for, if any.
        """
        self.state = self.state.after(Input.MUST_WAIT, pause=pause)
        self.progress.waiting.begin_pause(budget)
        for run in self.chain:
            run.progress.waiting.set_waiting(True, now.wall)

    def end_pause_by(self, at: float) -> None:
        """Bring the end of the pause forward to the time `at`, unless it is earlier already."""
        if pause := self.state.pause:
            self.state = replace(self.state, pause=replace(pause, until=min(at, pause.until)))

    def wake(self, now: Now) -> None:
        """End the pause, and clear the error and the quota that caused it."""
        self.state = self.state.after(Input.WOKE)
        self.progress.waiting.set_waiting(False, now.wall)
        self.summary.forget_error()
        self.allowance.set_used(QUOTA, 0)  # until its next response shows the new window
        self.moved(now.steady)

    def carry_on(self, earlier: Mapping[str, Any]) -> None:
        """Take over the counters of the run that this one resumes, and stop if they pass a limit.

        They are not charged to the runs above: a resumed script has them in its own counters.
        """
        self.summary.carry_on(earlier)
        self.unpriced = earlier["unpriced"]
        for limit in *ADDITIVE, DEPTH:
            used, maximum = earlier["counters"].get(limit.counter, 0), self.allowance.maximum(limit)
            if limit.rule is Rule.ATTEMPT and earlier["exceeded"] == limit.name:
                used = min(used, earlier["limits"][limit.field])  # the last one was refused
            self.allowance.set_used(limit, used)
            if maximum is not None and used > maximum:
                self.stop(limit.name)

    def count_note_steps(self, steps: int) -> None:
        """Count steps that are taken in place of a hand-off note, and stop after too many."""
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

    # The tree of runs, and the members.

    def put_below(self, parent: "Run | None") -> None:
        """Link this run to its parent, or with None, let go of a parent that has ended.

        After a lost store, each supervisor gives back the counters that it heard last. The parent
        is charged whatever the child's have beyond those that its own had counted.
        """
        self.above = parent
        if parent and (counted := parent.progress.awaited_children.pop(self.id, None)):
            own = self.additive_counters()
            parent.charge({x: own[x.counter] - counted.get(x.counter, 0) for x in ADDITIVE})
            parent._count_unpriced(int(own["unpriced"] - counted.get("unpriced", 0)))

    def additive_counters(self) -> dict[str, float]:
        """Return the counters that add up into the parent's."""
        counters = {limit.counter: self.allowance.used(limit) for limit in ADDITIVE}
        return counters | {"unpriced": self.unpriced}

    def member(self, session: str) -> Member:
        """Return the member for a session, which is added if it is new."""
        return self.members.setdefault(session, Member())

    def restore_members(self, members: dict[str, Member]) -> None:
        self.members = members

    def note_response(self, session: str, agent: str) -> None:
        """List a session that has had a response, if its hooks have shown it to be a main one.

        A response may be read only when its session is over, as after a power cut. That session is
        never shown as live, and is still the one in which the work goes on.
        """
        member = self.members.get(session)
        if member and member.hooked_at and not (member.depth or member.stands_in):
            self.summary.note_own_session(session, agent)

    def choose_main(self, session: str | None) -> None:
        self.progress.main = session

    # Counters.

    def charge(self, amounts: Mapping[Limit, float]) -> None:
        """Charge each amount in turn to this run and those above, and stop any that passes a limit.

        A result, such as a cost, always counts. New work counts only while the run may go on.
        """
        for limit, amount in amounts.items():
            is_chargeable = amount or limit.rule is Rule.PEAK
            if is_chargeable and (limit.rule is Rule.RESULT or not self.refuses):
                self._charge_chain(limit, amount)

    def pay(self, amount: Amount) -> None:
        """Charge the dollars and tokens of a response, or of a correction to one."""
        self.charge({COST: amount.usd, TOKENS: amount.tokens})
        self._count_unpriced(amount.unpriced)
        if amount.tokens > 0:
            self.progress.waiting.note_response()

    def note_quota(self, used_pct: float) -> bool:
        """Set the counter of quota. Returns False if nothing changes."""
        if self.state.phase is Phase.STOPPING or used_pct == self.allowance.used(QUOTA):
            return False
        self.allowance.set_used(QUOTA, used_pct)
        if self.allowance.maximum(QUOTA) is not None:
            self.summary.note_login(has_quota=True)
        return True

    def count_running(self, tools: int) -> None:
        """Add to the count of running tools, here and above. `tools` may be negative."""
        for run in self.chain:
            run.running_tools = max(run.running_tools + tools, 0)

    def claim_tools(self, calls: int) -> int:
        """Return how many of these calls were counted for members that a lost store forgot."""
        claimed = min(calls, self.progress.unclaimed_tools)
        self.progress.unclaimed_tools -= claimed
        self.count_running(-claimed)
        return claimed

    # Terms that the supervisor learns only after the start.

    def note_wrapping(self) -> None:
        """Note that the command is no agent, though it may have the name of one."""
        self.terms = replace(self.terms, wraps=True)

    def allow_pausing(self) -> None:
        """Note that the supervisor can end the agent, and resume its session later."""
        self.terms = replace(self.terms, can_pause=True)

    # Clocks.

    def time_left_to_wait(self, now: Now) -> float:
        """Return the seconds left of `--max-wait`: the least of this run and those above it."""
        left = (
            run.summary.max_wait - run.progress.waiting.total(now.wall)
            for run in self.chain
            if run.summary.max_wait is not None
        )
        return min(left, default=0)

    def set_elapsed(self, seconds: float, now: Now) -> None:
        self.started = now.steady - seconds

    def moved(self, at: float) -> None:
        """Note progress at a time on the steady clock, which ends a stall here and above."""
        for run in self.chain:
            run.moved_at = max(run.moved_at, at)

    def exclude_from_stall(self, seconds: float, now: Now) -> None:
        """Leave out of the stall some seconds in which the run could not move, or was unseen."""
        self.moved_at = min(max(self.moved_at, self.started) + seconds, now.steady)

    def stalled_for(self, now: Now) -> float:
        """Return the seconds since the run's last progress; 0 if nothing in it could show any."""
        if self.state.reason == STALL.name:
            return self.allowance.used(STALL)
        is_watched = self.summary.hooked or self.allowance.maximum(STALL) is not None
        if self.state.pause or not is_watched:
            return 0
        return round(max(now.steady - max(self.moved_at, self.started), 0), 3)

    # Records and events.

    def record(self, now: Now) -> RunRecord:
        """Return the run as clients see it."""
        counters = self.allowance.all_used()
        counters[DEADLINE.counter] = round(now.steady - self.started, 3)
        counters[STALL.counter] = self.stalled_for(now)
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
        """Return an event of this type, which carries the whole record."""
        event = {"type": kind, "time": now.text, **self.record(now)}
        if (limit := BY_NAME.get(self.state.reason or "")) and kind != "run_started":
            event |= {"limit": limit.name, "maximum": self.allowance.maximum(limit)}
        elif self.state.reason == "budget" and kind == "limit_exceeded":
            event |= {"limit": "budget", "maximum": None}
        return event

    def news(self, now: Now) -> list[Message]:
        """Return the events that subscribers have not had yet, and mark them as announced."""
        kinds = events_between(self.progress.announced, self.state)
        self.progress.announced = self.state.phase
        events = [self.event(kind, now) for kind in kinds]
        if self.has_unannounced_warning(now):
            limit = self.nearing(now)
            self.progress.is_warned = limit is not None
            events.append(warning_event(self.record(now), limit, now.text))
        return events

    def nearing(self, now: Now) -> Limit | None:
        """Return a limit that is nearly used up, if the run has one."""
        return nearly_used_up(self.allowance, now.steady - self.started)

    def has_unannounced_warning(self, now: Now) -> bool:
        """Tell whether a limit has come near, or has been extended, since the last `news`."""
        is_near = self.nearing(now) is not None
        return self.state.phase is not Phase.STOPPING and is_near != self.progress.is_warned

    def continue_from(self, event: Mapping[str, Any]) -> None:
        """Bring the run up to an event that is in the log, but that the store had not seen."""
        logged = State.from_record(event)
        if logged.phase is Phase.STOPPING:
            self.state = self.state.after(Input.MUST_STOP, logged.reason)
        elif logged.pause or self.state.pause:
            self.state = logged
        self.allowance = Allowance(limits_set_in(event["limits"]), self.allowance.counters)
        if event["type"] in ("limit_exceeded", "run_stopped"):
            self.progress.announced = Phase.STOPPING
        else:
            self.progress.announced = Phase.PAUSED if logged.pause else Phase.WORKING

    def lose_chain(self) -> None:
        """Start the run's events again from `run_started`, as the log no longer holds them."""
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
