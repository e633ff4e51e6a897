"""From observations to a session's figures and charges. `serve` and `replay` share this."""

from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from hydrad.context import Snapshot
from hydrad.context.risk import RiskModel
from hydrad.protocol.events import Reason
from hydrad.sessions.charging import Charging
from hydrad.sessions.clues import Named, Size, Window
from hydrad.sessions.observations import (
    Call,
    Compaction,
    Copied,
    Denied,
    Input,
    Level,
    Levels,
    Observation,
    Output,
    Quota,
    Setup,
    Spent,
    Stated,
    Steps,
    Tool,
    Turn,
)
from hydrad.sessions.session import Session
from hydrad.spend.charges import Charge
from hydrad.spend.pricing import PriceOf
from hydrad.system.structs import fast_assignment
from hydrad.system.times import Now


@fast_assignment
class Change(Struct, gc=False):
    """What one row did, beyond moving its session's figures."""

    called: bool = False
    compacted_from: int | None = None
    spoke: bool = False  # the agent itself stated its level
    closed: bool = False  # it no longer has one
    models: Sequence[Snapshot] = ()
    quotas: tuple[Quota, ...] = ()
    charges: tuple[Charge, ...] = ()  # the caller records them, as only it knows which are new


class Pipeline(Charging):
    def __init__(
        self,
        window_of: Callable[[Session], Window],
        price_of: PriceOf,
        risk_model: RiskModel,
        key_of: Callable[[str, str], str] = lambda agent, model: model,
        project_of: Callable[[str, str, str], str] = lambda agent, session, cwd: cwd,
    ) -> None:
        """`key_of` gives one spelling for the ids to which an agent gives the same window."""
        super().__init__(price_of)
        self._key_of, self._project_of = key_of, project_of
        self.window_of, self.risk_model = window_of, risk_model

    def configure(self, price_of: PriceOf, risk_model: RiskModel) -> None:
        self.price_of, self.risk_model = price_of, risk_model

    def observe(
        self, session: Session, observations: Sequence[Observation], written: Now
    ) -> Change:
        """Apply what one row says, then decide the mode. `written` dates a row that has no time."""
        cause: Reason | None = None
        change, moment, spent_at = Change(), None, ""
        for seen in observations:
            if type(seen) is Output:
                moment = seen.time
                session.note_output(seen)
            elif type(seen) is Input:
                moment = seen.time
                session.note_input(seen)
            elif type(seen) is Spent:
                spent_at = seen.time
                change.charges += (self._charge_for(session, seen, written),)
            elif type(seen) is Call:
                moment, change.called = seen.time, True
                cause = "window" if self._call(session, seen) else cause
            elif type(seen) is Steps:
                session.note_work(seen, moment or spent_at or session.updated_at)
            elif type(seen) is Tool:
                session.activity.read_tool(seen if seen.time else replace(seen, time=written.text))
            elif type(seen) is Turn:
                session.activity.read_turn(seen if seen.time else replace(seen, time=written.text))
            elif type(seen) is Denied:
                session.note_denial(seen.time or written.text)
            elif type(seen) is Quota:
                change.quotas += (seen,)
            elif type(seen) is Setup:
                cause = "window" if self._set_up(session, seen) else cause
            elif type(seen) is Level:
                moment, cause = seen.time, "compaction" if _level(session, seen) else cause
            elif type(seen) is Compaction and session.used is not None:
                moment, change.compacted_from, cause = seen.time, session.used, "compaction"
                change.charges += self._estimate(session, seen, written)
                session.evidence.saw_compaction()
                session.compact(seen)
                self._resize(session)
            elif type(seen) is Stated:
                self._take_total(session, seen)
            elif type(seen) is Copied and session.side_calls:
                session.side_calls.note_copy(seen.time, seen.owner)
            elif type(seen) is Levels:
                moment = "" if _levels(session, seen, change) else moment
        time = "" if moment is None else moment or written.text
        if time and session.activity.is_still:
            session.activity.moved(time)
        if session.project is None:
            self._find_project(session)
        session.decide(self.risk_model, cause, time)
        return change

    def reconsider(self, session: Session) -> None:
        """Decide the mode again, after the settings or the session's evidence have changed."""
        if session.project is None:
            self._find_project(session)
        session.decide(self.risk_model, "window" if self._resize(session) else None)

    def _find_project(self, session: Session) -> None:
        if session.cwd:
            session.belongs_to(self._project_of(session.agent, session.id, session.cwd))

    def _resize(self, session: Session) -> bool:
        return session.resize(*self.window_of(session))

    def _set_up(self, session: Session, setup: Setup) -> bool:
        """Take in a new model, client or folder. Returns True if that changed the window."""
        evidence = session.evidence
        before = session.cwd, evidence.version, evidence.model, evidence.clues
        session.works_in(setup.cwd)
        evidence.saw_client(setup.model, setup.version)
        key = ""
        if asked := setup.asked or setup.model:
            key = self._key_of(session.agent, asked)
            named = Named(
                "stand-in" if setup.stands_in else "called", asked, setup.exact, model=key
            )
            evidence.saw_model(named)
        if setup.window:
            evidence.add(Size("stated", setup.window, model=key))
        is_news = before != (session.cwd, evidence.version, evidence.model, evidence.clues)
        return (is_news or session.used is None) and self._resize(session)

    def _call(self, session: Session, call: Call) -> bool:
        """Take in a model call. Returns True if that changed the window."""
        resized = False
        if session.evidence.saw_call(call.used, session.window):
            session.expect_call(call.used)
            resized = self._resize(session)
        if session.forecaster:
            session.forecaster.call(call)
        session.measure(call.used)
        return resized


def _level(session: Session, level: Level) -> bool:
    """Take in a reported level. Returns True if it is the agent's estimate after a compaction."""
    if session.forecaster and level.source == "estimate":
        session.estimate(level.used)
        return True
    if session.forecaster:
        session.forecaster.level(level.used)
    session.measure(level.used, level.source)
    return False


def _levels(session: Session, levels: Levels, change: Change) -> bool:
    """Take in an agent's own levels. Returns True if they differ from what the session had."""
    before = session.pct, session.history
    change.models, change.spoke = levels.models, session.take_levels(levels)
    change.closed = not change.spoke
    return (session.pct, session.history) != before
