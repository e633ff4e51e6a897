"""From observations to a session's figures: the one way, in `serve` and in `replay`."""

from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from hydrad.context import Snapshot
from hydrad.context.risk import RiskModel
from hydrad.protocol.events import Reason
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
from hydrad.sessions.spend import Spend
from hydrad.spend.pricing import PriceOf
from hydrad.system.times import Now


class Change(Struct, gc=False):
    """What one record did to its session, beyond moving its figures."""

    called: bool = False
    compacted_from: int | None = None
    spoke: bool = False  # the agent itself stated its level
    closed: bool = False  # it no longer has one
    models: Sequence[Snapshot] = ()
    quotas: tuple[Quota, ...] = ()


class Pipeline:
    def __init__(
        self,
        window_of: Callable[[Session], Window],
        price_of: PriceOf,
        risk_model: RiskModel,
        key_of: Callable[[str, str], str] = lambda agent, model: model,
    ) -> None:
        """`key_of` gives one spelling for the ids to which an agent gives the same window."""
        self._key_of = key_of
        self.window_of, self.price_of, self.risk_model = window_of, price_of, risk_model

    def observe(
        self, session: Session, observations: Sequence[Observation], written: Now
    ) -> Change:
        """Apply what one record says, then decide once. `written` dates one that has no time."""
        cause: Reason | None = None
        change, moment, forecaster = Change(), None, session.forecaster
        for seen in observations:
            if type(seen) is Output:
                moment, session.last_tool = seen.time, seen.tool or session.last_tool
                if seen.tool or session.activity.awaits == "model":
                    session.activity.awaits = "tool" if seen.tool else None
                if forecaster:
                    forecaster.output(seen)
            elif type(seen) is Input:
                moment = seen.time
                if forecaster:
                    forecaster.input(seen)
                if seen.prompt and session.used is None:
                    session.evidence.prompt_bytes += seen.size
                if seen.prompt and session.spend:
                    session.spend.prompted(seen.time)
            elif type(seen) is Spent:
                session.spend = spend = session.spend or Spend()
                spend.add(seen, self.price_of, seen.time or written.text)
            elif type(seen) is Call:
                moment, change.called = seen.time, True
                cause = "window" if self._call(session, seen) else cause
            elif type(seen) is Steps:
                session.steps += seen.steps
                session.tool_calls += seen.calls
                session.output_bytes += seen.output_bytes
            elif type(seen) is Tool:
                session.activity.read_tool(seen if seen.time else replace(seen, time=written.text))
            elif type(seen) is Turn:
                session.activity.read_turn(seen if seen.time else replace(seen, time=written.text))
            elif type(seen) is Denied:
                session.denied_at = seen.time or written.text
            elif type(seen) is Quota:
                change.quotas += (seen,)
            elif type(seen) is Setup:
                cause = "window" if self._set_up(session, seen) else cause
            elif type(seen) is Level:
                moment, cause = seen.time, "compaction" if _level(session, seen) else cause
            elif type(seen) is Compaction and session.used is not None:
                moment, change.compacted_from, cause = seen.time, session.used, "compaction"
                if seen.unrecorded and session.spend:
                    session.spend.estimate_compaction(
                        session.used, seen.kept, self.price_of, moment
                    )
                session.evidence.saw_compaction()
                session.compact(seen)
                self._resize(session)
            elif type(seen) is Stated and session.spend:
                session.spend.take_total(seen, self.price_of, session.updated_at)
            elif type(seen) is Copied and session.spend:
                session.spend.side.note_copy(seen)
            elif type(seen) is Levels:
                moment = "" if _levels(session, seen, change) else moment
        if moment is not None and session.activity.is_still:
            session.activity.moved(moment or written.text)
        if session.pct is not None:
            if moment is not None:
                session.updated_at = moment or written.text
            session.decide(self.risk_model, cause)
        return change

    def reconsider(self, session: Session) -> None:
        """Settings, the registry or the session's evidence have changed."""
        session.decide(self.risk_model, "window" if self._resize(session) else None)

    def _resize(self, session: Session) -> bool:
        return session.resize(*self.window_of(session))

    def _set_up(self, session: Session, setup: Setup) -> bool:
        evidence = session.evidence
        before = session.cwd, evidence.version, evidence.model, evidence.clues
        session.cwd = session.cwd or setup.cwd  # the first: an agent's shell changes folder
        evidence.version = setup.version or evidence.version
        evidence.model = setup.model or evidence.model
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
        """True if the call changed the window."""
        resized = False
        if session.evidence.saw_call(call.used, session.window):
            session.used = call.used  # so that the old figure does not start the new history
            resized = self._resize(session)
        if session.forecaster:
            session.forecaster.call(call)
        session.measure(call.used)
        return resized


def _level(session: Session, level: Level) -> bool:
    """True if it is the agent's own estimate, just after a compaction."""
    if session.forecaster and level.source == "estimate":
        session.estimate(level.used)
        return True
    if session.forecaster:
        session.forecaster.level(level.used)
    session.measure(level.used, level.source)
    return False


def _levels(session: Session, levels: Levels, change: Change) -> bool:
    """True if they differ from what the session had."""
    change.models, before = levels.models, (session.pct, session.history)
    if levels.pct is None or levels.pct in session.fed_levels:
        change.closed = True
        return False
    change.spoke, session.fed_levels = True, []  # it states levels again, and may state those too
    session.measure_levels(levels.history, levels.pct)
    return (session.pct, session.history) != before
