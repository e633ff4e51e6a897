"""The records. docs/reference/protocol.md says what each field means."""

from collections.abc import Mapping
from typing import Any, Literal, NotRequired, TypedDict, get_args

ModeName = Literal["normal", "compact", "caution", "warning", "critical", "emergency"]
ActivityName = Literal["working", "ready", "waiting", "failed", "limited", "stalled", "looping"]
# The activities that need a person, the most pressing first.
NEEDS_A_PERSON: tuple[ActivityName, ...] = "waiting", "looping", "stalled", "failed", "limited"
ErrorName = Literal[
    "usage_limit", "rate_limit", "overloaded", "network", "auth", "billing", "other"
]
OUTAGES: tuple[ErrorName, ...] = "rate_limit", "overloaded", "network"  # errors that pass
WindowSource = Literal["config", "client", "registry", "assumed", "inferred"]
LimitName = Literal[
    "steps",
    "capability_calls",
    "value_bytes",
    "recursion_depth",
    "cost",
    "tokens",
    "stall",
    "repeats",
    "quota",
    "deadline",
]
# Why a run can no longer be governed.
Fault = Literal["ungoverned", "unmeasured", "assumed", "unstored", "unreadable"]
FAULTS = get_args(Fault)
Stopped = Literal["stop_at", "user", "parent", "limited"] | Fault
PauseReason = ErrorName | Literal["quota", "budget"]
OutcomeName = Literal[
    "ungoverned",
    "stopped",
    "interrupted",
    "waiting",
    "looping",
    "stalled",
    "spent",
    "deadline",
    "context",
    "limited",
    "failed",
    "denied",
    "done",
]
Per = Literal["day", "week", "month", "session"]
BudgetStateName = Literal["ok", "warning", "spent"]
DEEPEST = 16  # parents of a session come from files, which could name each other


class _InFleet(TypedDict, total=False):
    host: str
    lost: bool


class Forecast(TypedDict):
    next_used: int
    risk: float
    calls_left: int | None
    seconds_left: int | None


class SpendRecord(TypedDict):
    input: int
    cache_write: int
    cache_read: int
    output: int
    tokens: int
    usd: float
    unpriced: int
    side_usd: float


class CallSpend(TypedDict, total=False):
    """What one call of an agent of your own used. Without `usd`, it is priced by its model."""

    input: int
    cache_write: int
    cache_read: int
    output: int
    usd: float


class SessionRecord(_InFleet):
    session: str
    agent: str
    parent: str | None
    run: str | None
    run_name: str | None
    cwd: str | None
    project: str | None
    path: str | None
    pid: int | None
    pane: str | None  # tmux's id, such as %4
    model: str | None
    used: int | None
    window: int | None
    window_source: WindowSource | None
    compacts_at: int | None
    pct: int
    source: Literal["real", "estimate"]
    history: list[int]
    burn_rate_pct: float
    risk: float
    mode_risk: float
    horizon: int
    band: ModeName
    mode: ModeName
    forecast: Forecast | None
    spend: SpendRecord | None
    activity: ActivityName | None
    activity_since: str | None
    error: ErrorName | None
    resets_at: str | None
    updated_at: str


class ModelRecord(_InFleet):
    model_id: str
    used: int
    window: int
    pct: int
    mode: ModeName
    source: Literal["real", "estimate"]
    updated_at: str | None


class QuotaRecord(_InFleet):
    agent: str
    window: str
    used_pct: float
    resets_at: str | None
    # A host of a fleet may run a release from before these three.
    account: NotRequired[str]
    seen_at: NotRequired[str]
    runs_out_at: NotRequired[str | None]  # at its pace so far; None if it lasts until the reset


class RunLimits(TypedDict, total=False):
    """One that is None or left out is no limit."""

    max_steps: int | None
    max_capability_calls: int | None
    max_value_bytes: int | None
    max_recursion_depth: int | None
    max_cost: float | None
    max_tokens: int | None
    max_stall: float | None
    max_repeats: int | None
    max_quota: float | str | None  # a percentage; only a request has text, as in "five_hour=80%"
    timeout: float | None


class Charges(TypedDict, total=False):
    """What a loop of your own can charge to a run."""

    steps: int
    capability_calls: int
    value_bytes: int
    cost: float
    tokens: int


class Counters(TypedDict):
    steps: int
    capability_calls: int
    value_bytes: int
    recursion_depth: int
    cost: float
    tokens: int
    stall: float
    repeats: int
    quota: float
    elapsed: float


class RunSummaryFields(TypedDict):
    name: str | None
    cwd: str | None
    program: str | None
    started_at: str | None
    agent: str | None
    sessions: list[str]
    pct: int | None
    peak_pct: int | None
    activity: ActivityName | None
    denied: bool
    handoffs: int
    max_handoffs: int
    handing_off: bool  # its agent is writing a note
    cause: NotRequired[str | None]  # in words, for a fault or a standing budget
    quota_window: NotRequired[str | None]  # the one that `max_quota` names
    has_quota: NotRequired[bool | None]  # under `max_quota`: False if all its agents use API keys
    error: NotRequired[ErrorName | None]
    resets_at: NotRequired[str | None]  # when the limit ends that has held it up
    max_wait: NotRequired[float | None]  # its own, or its script's
    waited: NotRequired[float]
    paused_until: NotRequired[str | None]
    paused_for: NotRequired[PauseReason | None]
    resumes: NotRequired[str | None]  # the id of the run that it carries on
    skipped: NotRequired[int]  # runs inside it that did not start, as they were done already


class RunRecord(RunSummaryFields, _InFleet):
    run: str
    parent: str | None
    limits: RunLimits
    counters: Counters
    unpriced: int
    exceeded: LimitName | Literal["budget"] | None
    stop_at: str | None  # a mode, or a level such as "70%"
    advise: NotRequired[bool]
    stopped: Stopped | None
    hooked: bool
    running_tools: int


class BudgetRecord(_InFleet):
    """A standing budget, for its period or for one session."""

    name: str
    per: Per
    session: str | None
    project: str | None
    agent: str | None
    action: Literal["stop", "warn"]
    limits: dict[str, Any]  # only those that it has, with what was added
    counters: dict[str, float]
    exceeded: str | None  # the name of a limit, or `stop_at`
    nearing: str | None  # the same, for the one that makes its state `warning`
    state: BudgetStateName
    resets_at: str | None
    quota_window: NotRequired[str | None]  # with `max_quota`: the one that its counter is of


# For the records of release 0.1.0, which logs and fleets still hold.
RUN_DEFAULTS: dict[str, Any] = dict.fromkeys([*RunSummaryFields.__annotations__, "parent"]) | {
    "sessions": [],
    "denied": False,
    "handoffs": 0,
    "unpriced": 0,
    "waited": 0,
    "skipped": 0,
}


class HealthRecord(TypedDict):
    """A fleet, and a host that is lost, have only `ok` and `problems`."""

    ok: bool
    problems: list[str]
    problem_codes: list[str]
    incidents: dict[str, int]
    skipped_lines: int
    last_skipped: str | None
    unreadable_transcripts: int
    unlogged_events: int
    catching_up: int
    subscribers: int
    dropped_subscribers: int
    watching: bool
    roots: list[str]
    pid: int
    uptime: float
    on_demand: bool
    runtime_dir: str | None


class HostRecord(TypedDict):
    host: str
    lost: bool
    reason: str | None
    seen_at: str
    health: HealthRecord


class Status(TypedDict):
    type: Literal["status"]
    protocol: int
    epoch: str
    seq: int
    sessions: list[SessionRecord]
    models: list[ModelRecord]
    runs: list[RunRecord]
    quota: list[QuotaRecord]
    budgets: NotRequired[list[BudgetRecord]]  # a daemon of an earlier release has none
    health: HealthRecord
    ended: NotRequired[bool]
    last: NotRequired[SessionRecord]  # the final record of the session that has ended
    gap: NotRequired[bool]
    oldest: NotRequired[int]
    hosts: NotRequired[list[HostRecord]]


def is_measured(record: Mapping[str, Any]) -> bool:
    """False for a session that is listed before its first call, because it needs a person."""
    return (record["used"], record["source"]) != (0, "estimate")


def compacts_early(record: Mapping[str, Any]) -> bool:
    """Then that, and not 80%, is what its forecast counts to."""
    return bool((point := record.get("compacts_at")) and point < 0.8 * record["window"])


def mode_risk(record: Mapping[str, Any]) -> float:
    """Logs and fleets hold records from before that field."""
    risk: float = record.get("mode_risk", (record["forecast"] or record)["risk"])
    return risk
