"""The limits. Each is one row of `LIMITS`, which gives its flag, counter, words and metric."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import ClassVar, Literal

from hydrad.protocol.bounds import LARGEST
from hydrad.protocol.records import LimitName


class LimitExceeded(Exception):
    """A limit was passed. `limit` is its name, and `maximum` its value."""

    limit: ClassVar[LimitName]

    def __init__(self, maximum: float) -> None:
        super().__init__(maximum)
        self.maximum = maximum

    def __str__(self) -> str:
        return f"the {self.limit} limit of {self.maximum} is exceeded"


class StepLimitExceeded(LimitExceeded):
    limit = "steps"


class CapabilityCallLimitExceeded(LimitExceeded):
    limit = "capability_calls"


class ValueBytesLimitExceeded(LimitExceeded):
    limit = "value_bytes"


class RecursionDepthExceeded(LimitExceeded):
    limit = "recursion_depth"


class CostLimitExceeded(LimitExceeded):
    limit = "cost"


class TokenLimitExceeded(LimitExceeded):
    limit = "tokens"


class StallLimitExceeded(LimitExceeded):
    limit = "stall"


class RepeatLimitExceeded(LimitExceeded):
    limit = "repeats"


class QuotaLimitExceeded(LimitExceeded):
    limit = "quota"


class DeadlineExceeded(LimitExceeded):
    limit = "deadline"


class Rule(Enum):
    """How an amount moves its counter."""

    RESULT = auto()  # something that has happened already, so it always counts
    ATTEMPT = auto()  # new work; the attempt that passes the limit counts too
    GRANT = auto()  # new work; only what fits counts
    PEAK = auto()  # the highest that fitted is kept
    CLOCK = auto()  # never charged: the counter is the time since the start
    WATCH = auto()  # never charged: the counter is a level, and reaching the limit is enough


@dataclass(frozen=True, slots=True, eq=False)
class Limit:
    """One kind of limit: its names, how it is counted, and how it is put into words."""

    error: type[LimitExceeded]
    field: str  # in `Limits`, and in a run's `limits`
    counter: str
    rule: Rule
    flag: str
    kind: Literal["count", "size", "duration", "dollars", "percent"]
    help: str
    unit: str  # as in "the limit of 3 tool calls"
    word: str  # where there is room for only one
    shown: str  # the template for its counter in a run's summary
    needs_hooks: bool = True  # to be enforced
    needs_transcript: bool = False  # to be measured

    @property
    def name(self) -> LimitName:
        return self.error.limit

    def count(self, spent: float, amount: float, maximum: float | None) -> tuple[float, bool]:
        """Return the counter after a charge, and whether the charge fitted."""
        total = max(spent, amount) if self.rule is Rule.PEAK else spent + amount
        if self.kind == "dollars":  # or 0.1 and 0.2 would pass a limit of 0.3
            total = max(round(total, 9), 0)
        total = min(total, LARGEST)
        if maximum is None or total <= maximum:
            return total, True
        if self.rule is Rule.GRANT:
            return maximum, False
        return (spent if self.rule is Rule.PEAK else total), False

    def check(self, name: str, amount: object) -> None:
        """Raise TypeError or ValueError if an amount is not valid. `name` is for the message."""
        whole = self.kind not in ("duration", "dollars", "percent")
        kind = "a whole number" if whole else f"a number of {self.unit}"
        if isinstance(amount, bool) or not isinstance(amount, int if whole else (int, float)):
            raise TypeError(f"{name} must be {kind}, not {amount!r}")
        if not 0 <= amount < math.inf:
            raise ValueError(f"{name} must be {kind}, 0 or more, not {amount!r}")


LIMITS = (
    STEPS := Limit(
        StepLimitExceeded,
        field="max_steps",
        counter="steps",
        rule=Rule.ATTEMPT,
        flag="--max-steps",
        kind="count",
        help="Responses that use tools.",
        unit="steps",
        word="steps",
        shown="{} steps",
    ),
    CALLS := Limit(
        CapabilityCallLimitExceeded,
        field="max_capability_calls",
        counter="capability_calls",
        rule=Rule.GRANT,
        flag="--max-calls",
        kind="count",
        help="Tool calls.",
        unit="tool calls",
        word="calls",
        shown="{} calls",
    ),
    BYTES := Limit(
        ValueBytesLimitExceeded,
        field="max_value_bytes",
        counter="value_bytes",
        rule=Rule.RESULT,
        flag="--max-bytes",
        kind="size",
        help="Tool output, such as 10MB.",
        unit="bytes of tool output",
        word="bytes",
        shown="{} bytes",
    ),
    DEPTH := Limit(
        RecursionDepthExceeded,
        field="max_recursion_depth",
        counter="recursion_depth",
        rule=Rule.PEAK,
        flag="--max-depth",
        kind="count",
        help="Subagent levels.",
        unit="levels of subagents",
        word="depth",
        shown="depth {}",
    ),
    COST := Limit(
        CostLimitExceeded,
        field="max_cost",
        counter="cost",
        rule=Rule.RESULT,
        flag="--max-cost",
        kind="dollars",
        help="Dollars at list prices, such as 5.",
        unit="dollars",
        word="cost",
        shown="{}",
        needs_transcript=True,
    ),
    TOKENS := Limit(
        TokenLimitExceeded,
        field="max_tokens",
        counter="tokens",
        rule=Rule.RESULT,
        flag="--max-tokens",
        kind="count",
        help="Tokens of every kind, such as 20M.",
        unit="tokens",
        word="tokens",
        shown="{} tokens",
        needs_transcript=True,
    ),
    STALL := Limit(
        StallLimitExceeded,
        field="max_stall",
        counter="stall",
        rule=Rule.WATCH,
        flag="--max-stall",
        kind="duration",
        help="Time in which no agent moves, such as 10m.",
        unit="seconds without progress",
        word="stall",
        shown="stall {}",
    ),
    REPEATS := Limit(
        RepeatLimitExceeded,
        field="max_repeats",
        counter="repeats",
        rule=Rule.WATCH,
        flag="--max-repeats",
        kind="count",
        help="Times in a row that a tool call gives the same result.",
        unit="repeats of a tool call",
        word="repeats",
        shown="{} repeats",
        needs_transcript=True,
    ),
    QUOTA := Limit(
        QuotaLimitExceeded,
        field="max_quota",
        counter="quota",
        rule=Rule.WATCH,
        flag="--max-quota",
        kind="percent",
        help="A subscription's quota, such as 80% or five_hour=80%.",
        unit="of the quota",
        word="quota",
        shown="quota {}",
        needs_transcript=True,
    ),
    DEADLINE := Limit(
        DeadlineExceeded,
        field="timeout",
        counter="elapsed",
        rule=Rule.CLOCK,
        flag="--timeout",
        kind="duration",
        help="Wall clock, such as 30m. Works on any command.",
        unit="seconds",
        word="time",
        shown="{}",
        needs_hooks=False,
    ),
)
BY_NAME: dict[str, Limit] = {limit.name: limit for limit in LIMITS}
# The limits whose counters are sums, so that a child run's add up into its parent's.
ADDITIVE = [limit for limit in LIMITS if limit.rule in (Rule.RESULT, Rule.ATTEMPT, Rule.GRANT)]

WARNING_FROM = 0.8  # the share of a limit from which it counts as nearly used up


@dataclass(frozen=True, slots=True)
class Limits:
    """The limits of a `Budget`. `None` is no limit.

    The defaults suit a script. An agent run has no default limits.
    """

    max_steps: int | None = 100_000
    max_capability_calls: int | None = 32
    max_value_bytes: int | None = 32 << 20
    max_recursion_depth: int | None = 64
    timeout: float | None = 30.0  # seconds
    max_cost: float | None = None  # dollars
    max_tokens: int | None = None
    # Only an agent run has these two: a `Budget` sees no agent.
    max_stall: float | None = None  # seconds
    max_repeats: int | None = None

    def __post_init__(self) -> None:
        for limit in LIMITS:
            if (maximum := getattr(self, limit.field, None)) is not None:
                limit.check(limit.field, maximum)


def extended(maximum: float, amount: float) -> float:
    """Return a limit that is raised by an amount, without floating-point noise or overflow."""
    return min(round(maximum + amount, 9), LARGEST)


def flags_of(limits: Mapping[str, object], stop_at: str | None, advise: bool) -> list[str]:
    """Return the flags of `hydrad run` that would give such a run."""
    flags = [limit.flag for limit in LIMITS if limits.get(limit.field) is not None]
    if stop_at:
        flags.append("--stop-at")
    if advise:
        flags.append("--advise")
    return flags
