"""One agent session's context use: figures in, a mode out."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from msgspec import Struct, field
from msgspec.structs import replace

from hydrad.context.mode import (
    COMPACT_PCT,
    MODE_NAMES,
    RELEASE_RISK,
    Mode,
    held_floor,
    mode_for,
    percentage,
)
from hydrad.context.risk import (
    RESTART_FALL,
    RISK_HORIZON,
    RiskModel,
    append_pct_history,
    risk_from_history,
    risk_without_largest_step,
    since_last_fall,
)
from hydrad.context.tracker import DEFAULT_WINDOW, Source
from hydrad.protocol.events import Reason
from hydrad.protocol.records import Forecast, SessionRecord, WindowSource, is_measured, mode_risk
from hydrad.sessions.activity import Activity
from hydrad.sessions.clues import Named, Opening, Outgrown, Size
from hydrad.sessions.crosscheck import CrossCheck
from hydrad.sessions.evidence import Evidence
from hydrad.sessions.forecast import LINE, Forecaster
from hydrad.sessions.login import Login
from hydrad.sessions.observations import Compaction, Input, Levels, Output, Steps
from hydrad.sessions.status_line import Agreement
from hydrad.spend.rates import Product
from hydrad.spend.side_calls import SideCalls
from hydrad.spend.totals import Totals
from hydrad.system.structs import fast_assignment

# After a compaction the context is the fixed preamble plus a summary. Typical sizes:
LARGEST_PREAMBLE = 30_000
SUMMARY = 12_000

MOST_QUOTA_WINDOWS = 32

_HORIZON = int(RISK_HORIZON)
# A record is made for every row. Filling a copy of this spares a dict from growing three times.
_BLANK_RECORD = cast(
    SessionRecord,
    {key: None for key in SessionRecord.__annotations__ if key in SessionRecord.__required_keys__},
)
_NORMAL = Mode.NORMAL  # a module's name is much faster to look up than an enum's member


@fast_assignment
class Session(Struct, gc=False, array_like=True):
    id: str
    agent: str
    parent: str | None = None
    run: str | None = None  # for its record; what a run is charged follows from memberships
    run_name: str | None = None
    cwd: str | None = None
    project: str | None = None
    path: str | None = None
    pid: int | None = None
    pane: str | None = None
    evidence: Evidence = field(default_factory=Evidence)
    forecaster: Forecaster | None = None  # None where only levels are known
    spend: Totals | None = None  # the sum of its charges; likewise
    side_calls: SideCalls | None = None  # for a main session whose client states a total
    product: Product | None = None  # what its latest response was bought as
    first_spent_at: float | None = None
    window: int = DEFAULT_WINDOW
    window_source: WindowSource = "assumed"
    compacts_at: int | None = None
    used: int | None = None
    smallest: int = LARGEST_PREAMBLE
    source: Source = "real"
    updated_at: str = ""
    pct: int | None = None
    history: list[int] = []
    burn_rate: float = 0.0
    risk: float = 0.0
    sustained_risk: float = 0.0
    mode_risk: float = 0.0
    forecast: Forecast | None = None
    floor: Mode = Mode.NORMAL
    floor_reason: Reason = "risk"  # what imposed it, and so also the reason when it lets go
    band: Mode = Mode.NORMAL
    mode: Mode | None = None
    reason: Reason = "level"  # why the mode last changed
    fed_levels: list[int] = []  # that `hydrad feed` wrote for it, and so are not its own
    activity: Activity = field(default_factory=Activity)
    status_line: Agreement = Agreement()
    # Its work, for a run's budget.
    steps: int = 0
    tool_calls: int = 0
    output_bytes: int = 0
    worked_at: str = ""  # when those last grew
    counted_until: str = ""  # in a file that is read again, the work up to here is counted already
    denied_at: str = ""  # when its client last refused a tool for want of permission
    last_tool: str | None = None  # the id of its latest tool call
    crosscheck: CrossCheck = field(default_factory=CrossCheck)
    login: Login | None = None  # looked up only for a limit on quota
    quota_windows: tuple[str, ...] = ()  # those that it or a subagent of it has shown

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Session":
        """As much of a session as its record shows."""
        session = cls(
            record["session"],
            **{key: record[key] for key in ("agent", "parent", "run", "cwd", "path")},
            evidence=_evidence_in(record),
            activity=Activity.from_record(record),
        )
        session.run_name, session.project = record.get("run_name"), record.get("project")
        if spend := record.get("spend"):
            session.spend = Totals.from_record(spend)
        if record["pct"] is not None:
            if record["window"]:
                session.resize(record["window"], record["window_source"], record.get("compacts_at"))
            session.used = record["used"] if is_measured(record) else None
            session.source = record["source"]
            session.updated_at, session.forecast = record["updated_at"], record["forecast"]
            session.measure_levels(record["history"], record["pct"])
            session.band, session.mode = Mode.parse(record["band"]), Mode.parse(record["mode"])
            session.floor = session.mode if session.mode > session.band else Mode.NORMAL
            session.mode_risk = mode_risk(record)
        return session

    def start_over(self, old: "Session") -> None:
        """Take over from the session that `old` was, before its file is read again from the start.

        What hooks have taught stays, as no file could tell it again. So do the totals, which a
        second reading must not add to.
        """
        self.run, self.run_name, self.fed_levels = old.run, old.run_name, old.fed_levels
        self.login, self.quota_windows = old.login, old.quota_windows
        self.pid, self.pane = old.pid, old.pane
        self.evidence = old.evidence.taught()
        self.activity = old.activity.without_rows()
        self.spend = old.spend or self.spend
        self.steps, self.tool_calls, self.output_bytes = old.steps, old.tool_calls, old.output_bytes
        self.worked_at = self.counted_until = old.worked_at

    def restore(
        self,
        fitted: Forecaster | None,
        evidence: Evidence,
        fed_levels: list[int],
        floor: Mode,
        floor_reason: Reason,
    ) -> None:
        """Take what the store keeps beside a session's record.

        `fitted` is its agent's forecaster.
        """
        self.evidence, self.fed_levels = evidence, fed_levels
        self.floor, self.floor_reason = floor, floor_reason
        if self.forecaster and fitted:  # one copy of the coefficients serves all sessions
            self.forecaster = replace(self.forecaster, coefficients=fitted.coefficients)

    def show_run(self, run: str | None, name: str | None) -> None:
        if name or run != self.run:  # a run that has ended no longer has a name to give
            self.run, self.run_name = run, name

    def use_totals(self, totals: Totals) -> None:
        self.spend = totals

    def use_evidence(self, evidence: Evidence) -> None:
        self.evidence = evidence

    def moved_to(self, path: str) -> None:
        self.path = path

    def works_in(self, cwd: str | None) -> None:
        """Keep the first folder that is named: an agent's shell changes folder as it works."""
        self.cwd = self.cwd or cwd

    def runs_in(self, pid: int | None, pane: str | None) -> None:
        self.pid, self.pane = pid, pane

    def belongs_to(self, project: str) -> None:
        self.project = project

    def expect_fed_level(self, pct: int) -> None:
        """Note a level that `hydrad feed` is about to write into this session's file."""
        if pct not in self.fed_levels[-1:]:
            # The last one stays too: the agent takes no lock, and may write it back.
            self.fed_levels = [*self.fed_levels[-1:], pct]

    def note_output(self, output: Output) -> None:
        if output.tool:
            self.last_tool = output.tool
        self.activity.read_output(output.tool is not None)
        if self.forecaster:
            self.forecaster.output(output)

    def note_input(self, given: Input) -> None:
        if self.forecaster:
            self.forecaster.input(given)
        if given.prompt and self.used is None:
            self.evidence.saw_first_prompt(given.size)
        if given.prompt and self.side_calls:
            self.side_calls.note_prompt(given.time)

    def note_product(self, product: Product, at: float) -> None:
        self.product = product
        if self.first_spent_at is None:
            self.first_spent_at = at

    def note_work(self, work: Steps, time: str) -> None:
        if self.counted_until and time <= self.counted_until:
            return
        self.steps += work.steps
        self.tool_calls += work.calls
        self.output_bytes += work.output_bytes
        self.worked_at, self.counted_until = time, ""

    def note_quota_window(self, window: str) -> bool:
        """Note that it has shown a window of its account's quota. Returns True if that is news."""
        if is_news := window not in self.quota_windows:
            self.quota_windows = (*self.quota_windows[1 - MOST_QUOTA_WINDOWS :], window)
        return is_news

    def note_login(self, login: Login, is_new_process: bool) -> bool:
        """Note how it pays, and return True if that is news."""
        before = self.login, self.quota_windows
        self.login = login
        if is_new_process and not (login.is_subscription or login.gateway):
            self.quota_windows = ()  # it may have been resumed with a key, as its quota ran out
        return before != (self.login, self.quota_windows)

    def note_denial(self, time: str) -> None:
        self.denied_at = time

    def expect_call(self, used: int) -> None:
        """Take a call's size before a new window is chosen, so the old size starts no history."""
        self.used = used

    def take_levels(self, levels: Levels) -> bool:
        """Take the word of an agent that keeps its own levels. Returns False if it has none."""
        if levels.pct is None or levels.pct in self.fed_levels:
            return False
        self.fed_levels = []  # it states levels again, and may state those too
        self.measure_levels(levels.history, levels.pct)
        return True

    def agree_with_status_line(self, agreement: Agreement) -> None:
        self.status_line = agreement

    def explain_mode(self, reason: Reason) -> None:
        self.reason = reason

    def note_size(self, used: int, source: Source, time: str) -> None:
        """Take a level only as far as the cost of a side call depends on it. See `measure`."""
        self.used, self.updated_at = used, time or self.updated_at
        if source == "real" and used < self.smallest:
            self.smallest = used

    def measure(self, used: int, source: Source = "real") -> None:
        self.used, self.source = used, source
        if source == "real" and used < self.smallest:
            self.smallest = used
        pct = percentage(used, self.window)
        if self.history and self.history[-1] - pct >= RESTART_FALL:
            self._restart()
        self.pct = pct
        if not self.history or self.history[-1] != pct:
            self._set_history(append_pct_history(self.history, pct))

    def measure_levels(self, history: Sequence[int], pct: int) -> None:
        """Take the history from an agent that keeps its own."""
        climb = since_last_fall(append_pct_history(history, pct))
        if len(climb) < 2 or (self.pct or 0) - pct >= RESTART_FALL:
            self._restart()
        self.pct = pct
        self._set_history(climb)

    def compact(self, compaction: Compaction) -> None:
        """The estimate stays out of the history: the next call would look like growth."""
        guess = min(self.smallest + (compaction.kept or SUMMARY), (self.used or 0) // 2)
        self.estimate(max(guess, compaction.kept or 0))

    def estimate(self, used: int) -> None:
        self.used, self.source = used, "estimate"
        self.pct = percentage(used, self.window)
        self._restart()
        if self.forecaster:
            self.forecaster.level(used)

    def show_without_level(self, time: str) -> None:
        """It needs a person before its first call is counted, so it is listed as about 0%."""
        self.pct, self.source, self.updated_at = 0, "estimate", time
        self.mode, self.band = Mode.NORMAL, Mode.NORMAL

    def resize(self, window: int, source: WindowSource, compacts_at: int | None = None) -> bool:
        """True if the size changed. Percentages of another window are no history of this one."""
        self.window_source, self.compacts_at = source, compacts_at
        if window == self.window:
            return False
        self.window = window
        if self.used is not None:
            self.pct = percentage(self.used, window)
            self.floor = Mode.NORMAL
            self._set_history(append_pct_history([], self.pct if self.history else 0))
        return True

    def decide(self, risk_model: RiskModel, cause: Reason | None = None, time: str = "") -> None:
        """Work out the mode. `cause` is what moved the figures at `time`, if not plain growth."""
        if self.pct is None:
            return
        if time:
            self.updated_at = time
        risk, by_forecast = self.risk, False
        if forecaster := self.forecaster:
            line = LINE * self.window
            if self.compacts_at and self.compacts_at < line:  # it runs out of room there
                line = self.compacts_at
            self.forecast = forecast = forecaster.forecast(line)
            if risk_model != "first-passage":
                risk = self.sustained_risk if risk_model == "combined" else 0.0
                # Hydra's rule takes two large reads for a trend, so a burst starts no floor.
                if risk and not self.floor and forecaster.is_uneven():
                    risk = 0.0
                if by_forecast := forecast["risk"] >= risk:
                    risk = forecast["risk"]
        self.mode_risk = risk
        if self.mode is _NORMAL and self.pct < COMPACT_PCT and risk < RELEASE_RISK:
            return  # most rows end here: both the band and the floor stay normal
        floor, band = held_floor(self.floor, risk), mode_for(self.pct)
        if floor > self.floor:
            self.floor_reason = "forecast" if by_forecast else "risk"
        mode = floor if floor > band else band
        if mode is not self.mode:
            by_level = mode is band and band is not self.band
            self.mode, self.reason = mode, cause or ("level" if by_level else self.floor_reason)
        self.floor, self.band = floor, band

    def record(self) -> SessionRecord:
        """Its `pct` and `mode` are None until it has a level, and until then nobody is shown it."""
        used = 0 if self.used is None and self.source == "estimate" else self.used
        sized = used is not None
        record = _BLANK_RECORD.copy()
        record["session"] = self.id
        record["agent"] = self.agent
        record["parent"] = self.parent
        record["run"] = self.run
        record["run_name"] = self.run_name
        record["cwd"] = self.cwd
        record["project"] = self.project
        record["path"] = self.path
        record["pid"] = self.pid
        record["pane"] = self.pane
        record["model"] = self.evidence.model
        record["used"] = used
        record["window"] = self.window if sized else None
        record["window_source"] = self.window_source if sized else None
        record["compacts_at"] = self.compacts_at if sized else None
        record["pct"] = self.pct  # type: ignore[typeddict-item]
        record["source"] = self.source
        record["history"] = self.history
        record["burn_rate_pct"] = self.burn_rate
        record["risk"] = self.risk
        record["mode_risk"] = self.mode_risk
        record["horizon"] = _HORIZON
        record["band"] = MODE_NAMES[self.band]
        record["mode"] = None if self.mode is None else MODE_NAMES[self.mode]  # type: ignore[typeddict-item]
        record["forecast"] = self.forecast
        record["spend"] = self.spend.record() if self.spend else None
        record["activity"] = self.activity.name
        record["activity_since"] = self.activity.since
        record["error"] = self.activity.error
        record["resets_at"] = self.activity.resets_at
        record["updated_at"] = self.updated_at
        return record

    def _restart(self) -> None:
        self.floor = Mode.NORMAL
        self._set_history([])
        if self.forecaster:
            self.forecaster.restart()

    def _set_history(self, history: list[int]) -> None:
        self.history = history
        self.burn_rate, self.risk = risk_from_history(history)
        matters = self.risk >= RELEASE_RISK  # a lower risk neither imposes a floor nor holds one
        self.sustained_risk = min(self.risk, risk_without_largest_step(history)) if matters else 0.0


def _evidence_in(record: Mapping[str, Any]) -> Evidence:
    evidence, model = Evidence(record["model"]), record["model"] or ""
    evidence.add(Named("called", model, model=model))
    evidence.add(Opening(0))  # or its next call would pass for its first
    evidence.add(Outgrown(record["used"] or 0, model=model))
    if record["window_source"] == "client":
        evidence.add(Size("stated", record["window"], model=model))
    return evidence
