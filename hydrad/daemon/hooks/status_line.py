"""A client's status line: what its payload adds to the transcript, and the text to show."""

from hydrad.agents.windows import level_in
from hydrad.budget.gauges import in_short, urgency
from hydrad.budget.quota import quota_state
from hydrad.context import mode_for, percentage
from hydrad.daemon.engine import Engine, Row
from hydrad.daemon.reading.follower import Follower
from hydrad.daemon.sessions.tracked import Tracked
from hydrad.protocol import display
from hydrad.protocol.hooks import Sighting
from hydrad.protocol.records import SpendRecord
from hydrad.sessions.observations import Level, Stated
from hydrad.sessions.session import Session
from hydrad.sessions.status_line import Agreement, is_out_of_step
from hydrad.system import clock
from hydrad.system.times import Now, to_seconds, to_text

SETTLING_TIME = 0.02  # seconds for reading the subagents' files; the rest is read afterwards


class StatusLine:
    def __init__(self, engine: Engine, follower: Follower) -> None:
        self._engine, self._follower = engine, follower

    async def answer(
        self, tracked: Tracked, seen: Sighting, sent_at: float, caught_up: bool
    ) -> str:
        if not caught_up:
            pct = percentage(seen.used, tracked.session.window)
            return f"{pct}% {display.mode(str(mode_for(pct)))}" if seen.used else "context unknown"
        if self._take_total(tracked, seen, sent_at, clock.now()):
            await self._follower.catch_up(tracked, SETTLING_TIME)
        spends = self._spends_of_family(tracked.session)
        self._take_level(tracked, seen, sent_at, sum(x["usd"] for x in spends), clock.now())
        limits = self._nearest_budget(tracked), self._pressing_quota(tracked, clock.now())
        if tracked.session.used is None:
            return " · ".join(filter(None, ("context unknown", *limits)))
        record = tracked.session.record()
        # The user can see the other activities in the client itself.
        stuck = record["activity"] if record["activity"] in ("stalled", "looping") else None
        level = f"{display.level(record)} {display.mode(record['mode'])}"
        outlook = display.outlook(record)  # with no time, as the client seldom redraws the line
        return " · ".join(filter(None, (level, outlook, display.cost(*spends), *limits, stuck)))

    def _nearest_budget(self, tracked: Tracked) -> str:
        if not self._engine.budgets:
            return ""
        self._engine.pipeline.find_project(tracked.session)
        self._engine.process(clock.now(), commit="later")
        records = (standing.record for standing in self._engine.budgets.covering(tracked))
        return in_short(nearest) if (nearest := max(records, key=urgency, default=None)) else ""

    def _pressing_quota(self, tracked: Tracked, now: Now) -> str:
        """Describe the account's fullest window, of those that are nearly used up or will be."""
        pressing = [
            quota
            for quota in self._engine.quotas.records(now)
            if quota["agent"] == tracked.session.agent
            and (quota_state(quota["used_pct"]) != "ok" or quota.get("runs_out_at"))
            and quota.get("account") == self._engine.streams.account_behind(tracked)
        ]
        fullest = max(pressing, key=lambda quota: quota["used_pct"], default=None)
        return display.quota_window(fullest, now.wall) if fullest else ""

    def _take_total(self, tracked: Tracked, seen: Sighting, sent_at: float, now: Now) -> bool:
        """Take the client's running total, if it is new. Returns whether it was taken.

        Every response in it must be on disk, or that response would pass for a side call too.
        """
        session, side = tracked.session, tracked.session.side_calls
        if seen.total_usd is None or side is None or seen.used not in (0, session.used):
            return False
        if (side.last and side.last.usd == seen.total_usd) or _is_overtaken(session, sent_at, now):
            return False
        family = self._engine.directory.family(session.id)
        if any(member is not tracked and member.life.is_announcing for member in family):
            return False
        began = to_text(max(now.wall - seen.total_seconds, 0))
        total = Stated(seen.total_usd, began, seen.total_seconds, exact=False)
        self._engine.process(now, [Row(tracked, [total], now)], commit="later")
        return True

    def _take_level(
        self, tracked: Tracked, seen: Sighting, sent_at: float, usd: float, now: Now
    ) -> None:
        """Take a level that the transcript does not show, as after a rewind."""
        session, used = tracked.session, level_in(seen, tracked.session)
        is_news = used and used != session.used and not _is_overtaken(session, sent_at, now)
        if is_news and not is_out_of_step(
            seen, session.used, usd, session.status_line, session.activity
        ):
            self._engine.process(now, [Row(tracked, [Level("", used)], now)], commit="later")
            self._engine.sessions.read_to_end(tracked, now)
            self._engine.sessions.save(tracked)
        if used == session.used:
            session.agree_with_status_line(Agreement.of(seen, usd))

    def _spends_of_family(self, session: Session) -> list[SpendRecord]:
        family = (member.session for member in self._engine.directory.family(session.id))
        return [member.spend.record() for member in family if member.spend]


def _is_overtaken(session: Session, sent_at: float, now: Now) -> bool:
    """Tell whether the transcript has moved on since a payload was made."""
    return sent_at < (to_seconds(session.updated_at) or 0) <= now.wall
