"""An agent run: one budget over a whole tree of agents, which once spent stays spent."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, cast

from msgspec import Struct, field
from msgspec.structs import asdict

from hydrad.budget.limits import BY_NAME, DEADLINE, LIMITS, STALL, Limit, Rule
from hydrad.budget.story import Story, outcome_of
from hydrad.budget.words import why_ended
from hydrad.hook import ADVISED, WATCHED, is_budgeted
from hydrad.protocol import Message
from hydrad.protocol.records import LimitName, RunRecord, Stopped
from hydrad.system.times import Now

_WHILE_GOING = "run_started", "run_extended", "run_handed_off"


class Work(NamedTuple):
    """Steps that have ended, with their tool calls and the bytes that those returned."""

    steps: int = 0
    calls: int = 0
    output_bytes: int = 0


class Tally(NamedTuple):
    """What a session has spent."""

    tokens: int = 0
    usd: float = 0.0
    side_usd: float = 0.0
    unpriced: int = 0  # the tokens that are in `usd` at the dearest known rate


class Ending(NamedTuple):
    """What the one who ends a run knows of it."""

    status: int | None = None
    why: str | None = None
    interrupted: bool = False  # from outside, and not by a limit


class Charged(Struct, gc=False):
    """A hook that has been charged, and each registration's invocation that told of it."""

    digest: str
    told_by: dict[str, str]


class Member(Struct, gc=False):
    """What a run keeps of one agent."""

    client: tuple[int, int] | None = None  # its process
    level: int = 0  # how many agents stand above that process
    depth: int = 0  # the same, and the subagents above it within the process
    stands_in: bool = False  # it works in its parent's place, as a review does
    steps: int = 0  # that have ended
    spent: Tally | None = None  # how much of its session's total has been dealt with
    tokens_at_response: int = 0  # in that total, when its latest step or turn ended
    free_responses: int = 0  # since those last grew
    counts_from: float = 0.0  # when it was last resumed in this run
    in_step: bool = False
    running_tools: int = 0  # let through in the open step
    spawning: int = 0  # those of them that start a subagent
    charged: list[Charged] = []  # the open step's calls, or else the last step's end
    settled: Work | None = None  # how much of its transcript has been compared with its hooks
    steps_before: int = 0  # in its transcript, when it was last between two steps
    hooked_at: float = 0.0
    advised_mode: int = 0
    advised_limits: list[str] = []


class Run(Struct, gc=False):
    id: str
    limits: dict[str, float]  # only those that it has
    started: float  # on the steady clock
    stop_at: str | None = None
    advise: bool = False
    parent: str | None = None
    above: "Run | None" = None  # its parent, while that is open
    level: int = 0  # at which its agents stand in its parent
    wraps: bool = False  # its command is not itself an agent, and may start many
    counts_from: float = 0.0  # what was spent before this time is not the run's
    story: Story = field(default_factory=Story)
    unpriced: int = 0
    counters: dict[str, float] = {}
    exceeded: LimitName | None = None
    stopped: Stopped | None = None
    main: str | None = None  # the session that `stop_at` looks at
    members: dict[str, Member] = {}
    hooked: bool = False  # it outlasts the members, which a lost store forgets
    running_tools: int = 0  # of all its members, and of its children's
    unclaimed: int = 0  # those of them whose members a lost store has forgotten
    awaited_children: dict[str, Tally] = {}  # after a lost store, what it has counted of each
    note_steps: int = 0  # since a hand-off note was asked for
    announced: str | None = None  # the type of its latest logged event
    moved_at: float = -math.inf  # its latest progress, or a child's; on the steady clock

    @property
    def over(self) -> bool:
        return self.exceeded is not None or self.stopped is not None

    @property
    def is_paused(self) -> bool:
        """It is at `stop_at`, but about to hand off. Any other reason to end takes its place."""
        has_more = self.story.handoffs < self.story.max_handoffs and not self.story.handing_off
        return self.stopped == "stop_at" and has_more

    @property
    def needs_hooks(self) -> bool:
        return needs_hooks(self.limits, self.stop_at, self.parent)

    @property
    def chain(self) -> list["Run"]:
        """Itself, and each run that it is part of."""
        chain = [self]
        while above := chain[-1].above:
            chain.append(above)
        return chain

    @property
    def awaits_parent(self) -> bool:
        """After a lost store, a budget above it is not back yet, and would miss its charges."""
        return is_budgeted(self.chain[-1].parent or "") and not self.over

    @property
    def deadline(self) -> float:
        return self.started + self.limits.get(DEADLINE.field, math.inf)

    def charge(self, amounts: Mapping[Limit, float]) -> None:
        """In the order given. Results always count; new work only while the run lasts."""
        for limit, amount in amounts.items():
            if (amount or limit.rule is Rule.PEAK) and (limit.rule is Rule.RESULT or not self.over):
                self._count(limit, amount)
                self.follow_ancestors()

    def follow_ancestors(self) -> None:
        """A run is over once one that it is part of is."""
        for run in reversed(self.chain):
            if run.above and run.above.over:
                run.stop("user" if run.above.stopped == "user" else "parent")

    def count_running(self, tools: int) -> None:
        for run in self.chain:
            run.running_tools = max(run.running_tools + tools, 0)

    def moved(self, at: float) -> None:
        for run in self.chain:
            run.moved_at = max(run.moved_at, at)

    def still_for(self, now: float) -> float:
        """0 for a run in which nothing could show progress."""
        if self.exceeded == STALL.name:
            return self.counters.get(STALL.counter, 0)
        is_watched = self.hooked or STALL.field in self.limits
        return round(max(now - max(self.moved_at, self.started), 0), 3) if is_watched else 0

    def exceed(self, limit: Limit) -> None:
        if not self.over or self.is_paused:
            self.exceeded, self.stopped = limit.name, None

    def stop(self, why: Stopped) -> None:
        if not self.over or self.is_paused:
            self.stopped = why

    def record(self, now: Now) -> RunRecord:
        counters = {limit.counter: self.counters.get(limit.counter, 0) for limit in LIMITS}
        counters[DEADLINE.counter] = round(now.steady - self.started, 3)
        counters[STALL.counter] = self.still_for(now.steady)
        record = {
            "run": self.id,
            **asdict(self.story),
            "parent": self.parent,
            "limits": {x.field: self.limits.get(x.field) for x in LIMITS},
            "counters": counters,
            "unpriced": self.unpriced,
            "exceeded": self.exceeded,
            "stop_at": self.stop_at,
            "stopped": self.stopped,
            "hooked": self.hooked,
            "running_tools": self.running_tools,
        }
        return cast(RunRecord, record)

    @property
    def latest_news(self) -> str:
        if not self.over or self.is_paused:
            return "run_started"
        return "limit_exceeded" if self.exceeded else "run_stopped"

    def event(self, kind: str, now: Now) -> Message:
        self.announced = kind
        event = {"type": kind, "time": now.text, **self.record(now)}
        if self.exceeded and kind != "run_started":
            event |= {"limit": self.exceeded, "maximum": self.limits[BY_NAME[self.exceeded].field]}
        return event

    def news(self, now: Now) -> list[Message]:
        """The events that it has not had yet, short of its end."""
        events = []
        if self.announced is None:
            events.append(self.event("run_started", now))
        if self.over and not self.is_paused and self.announced in _WHILE_GOING:
            events.append(self.event(self.latest_news, now))
        return events

    def end(self, ending: Ending, now: Now) -> list[Message]:
        if self.story.handing_off and not ending.interrupted:  # no note came
            self.stop("stop_at")
        return [*self.news(now), with_ending(self.event("run_ended", now), ending)]

    @classmethod
    def from_record(cls, record: Mapping[str, Any], started: float) -> "Run":
        """All that is left of a run that the store has lost."""
        return cls(
            record["run"],
            named(record["limits"]),
            started,
            record["stop_at"],
            parent=record.get("parent"),
            story=Story.from_record(record),
            unpriced=record.get("unpriced", 0),
            counters=dict(record["counters"]),
            exceeded=record["exceeded"],
            stopped=record["stopped"],
            hooked=record["hooked"],
            running_tools=record["running_tools"],
            unclaimed=record["running_tools"],
        )

    def _count(self, limit: Limit, amount: float) -> None:
        """In every run of its chain. What one of them refuses is counted in none."""
        counted: list[tuple[Run, float, float]] = []
        refused = False
        for run in self.chain:
            spent = run.counters.get(limit.counter, 0)
            total, fitted = limit.count(spent, amount, run.limits.get(limit.field))
            counted.append((run, spent, total))
            amount += run.level if limit.rule is Rule.PEAK else 0
            if not fitted:
                refused = limit.rule in (Rule.GRANT, Rule.PEAK)
                run.exceed(limit)
        granted = min(total - spent for _, spent, total in counted)
        for run, spent, total in counted:
            run.counters[limit.counter] = spent + granted if refused else total


def with_ending(event: Message, ending: Ending) -> Message:
    outcome = outcome_of(event, ending.status, ending.interrupted)
    event = event | {"status": ending.status, "outcome": outcome}
    return event | {"why": why_ended(event, ending.why)}


def named(limits: Mapping[str, Any] | None) -> dict[str, float]:
    return {name: maximum for name, maximum in (limits or {}).items() if maximum is not None}


def new_id(needs_hooks: bool, advise: bool, unique: bytes) -> str:
    """Its start tells a hook, with no daemon to ask, whether a limit depends on it."""
    return ("run-" if needs_hooks else ADVISED if advise else WATCHED) + unique.hex()


def needs_hooks(limits: Mapping[str, Any], stop_at: str | None, parent: str | None = None) -> bool:
    has_limit = any(x.needs_hooks and limits.get(x.field) is not None for x in LIMITS)
    return has_limit or stop_at is not None or is_budgeted(parent or "")


def needs_transcript(limits: Mapping[str, Any]) -> bool:
    return any(x.needs_transcript and limits.get(x.field) is not None for x in LIMITS)
