"""The daemon's core: from input to sessions, charges, budgets, the store and the subscribers.

`Engine.process` is the order of work. Nothing here waits, reads the clock or touches a socket, so
a test can drive it directly. Its callers are the readers, the hooks and the requests.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Literal, Protocol

from msgspec import Struct

from hydrad.agents.windows import SessionWindows
from hydrad.config.settings import Settings
from hydrad.config.zones import zone_named
from hydrad.daemon.budgets.budgets import Budgets
from hydrad.daemon.budgets.holding import Holding
from hydrad.daemon.runs.audit import Audit
from hydrad.daemon.runs.lost import LostRuns
from hydrad.daemon.runs.open_run import OpenRun
from hydrad.daemon.runs.pauses import Pauses
from hydrad.daemon.runs.quota_watch import QuotaWatch
from hydrad.daemon.runs.registry import Runs
from hydrad.daemon.runs.resuming import Resuming
from hydrad.daemon.runs.roster import Roster
from hydrad.daemon.saving.changes import Alarm, Changes
from hydrad.daemon.saving.committer import Committer
from hydrad.daemon.sessions.accounts import Accounts
from hydrad.daemon.sessions.directory import Directory
from hydrad.daemon.sessions.models import Models
from hydrad.daemon.sessions.quotas import Quotas
from hydrad.daemon.sessions.sessions import Sessions
from hydrad.daemon.sessions.streams import Streams
from hydrad.daemon.sessions.tracked import Tracked
from hydrad.history.charge_book import ChargeBook, Gain
from hydrad.history.products import Products
from hydrad.protocol import Message
from hydrad.runs.endings import Exit
from hydrad.sessions.lifecycle import Input
from hydrad.sessions.observations import Observation
from hydrad.sessions.pipeline import Change, Pipeline
from hydrad.sessions.session import Session
from hydrad.spend.charges import Charge
from hydrad.store.cache import Cache
from hydrad.store.eventlog import EventLog
from hydrad.store.projects import project_of_session
from hydrad.store.store import Store
from hydrad.system.health import Health
from hydrad.system.times import Now
from hydrad.windows import Windows

CLOCK_STEP = 1.0  # seconds; a smaller difference between the two clocks is only drift


class Row(Struct, frozen=True, gc=False):
    """One row of a transcript, or what a hook or a request says in the same terms."""

    tracked: Tracked
    observations: Sequence[Observation]
    written: Now
    side_calls: Sequence[Charge] = ()  # found for the session in other files than its own


class Subscribers(Protocol):
    def want_observations(self) -> bool: ...

    def publish(self, events: list[tuple[Message, bytes]]) -> None: ...


class Engine:
    """All of the daemon's state. `process` carries each change through it."""

    def __init__(
        self,
        state_dir: Path,
        settings: Settings,
        registry: Windows,
        health: Health,
        subscribers: Subscribers,
        alarm: Alarm,
    ) -> None:
        self.health, self._subscribers = health, subscribers
        self._clock_offset: float | None = None
        self._repairs_recounted = 0

        self.store = store = Store(state_dir, health)
        self.log = EventLog(state_dir, health, settings.event_log_size, settings.event_log_files)
        self.cache, self.changes = Cache(registry.prices.fingerprint), Changes(alarm)
        self.committer = Committer(store, self.log, self.cache, self.changes, health)

        self.directory, self.streams = Directory(), Streams()
        self.windows = windows = SessionWindows(registry, self.directory.evidence_of)
        self.pipeline = Pipeline(
            windows.window_of,
            registry.prices.price_of,
            settings.risk_model,
            windows.key_of,
            partial(project_of_session, store),
        )
        self.products = Products(store, registry.prices)
        self.book = ChargeBook(store, self.directory, self.products)
        self.models, self.quotas = Models(store, self.changes), Quotas(store, self.changes, alarm)
        self.runs = Runs(store, self.changes, alarm)
        self.sessions = Sessions(
            self.directory,
            self.streams,
            self.pipeline,
            self.book,
            store,
            self.changes,
            self.runs.is_open,
            subscribers.want_observations,
        )
        self.sessions.configure(settings.idle_timeout, settings.stall_after)

        self.roster = Roster(store, self.runs, self.directory, self.book)
        self.audit = Audit(self.runs, self.roster, self.sessions, self.directory, self.changes)
        self.lost_runs = LostRuns(self.runs, self.roster)
        self.accounts = accounts = Accounts(
            self.quotas, self.directory, self.streams, self.sessions
        )
        self.budgets = Budgets(
            store, self.changes, self.book, self.directory, self.sessions, accounts
        )
        self.pauses = pauses = Pauses(self.runs, self.budgets)
        self.resuming = Resuming(store, self.runs, self.lost_runs, self.roster, self.book)
        self.quota_watch = QuotaWatch(self.runs, self.roster, self.directory, accounts, pauses)
        self.holding = Holding(
            self.budgets, self.directory, self.sessions, self.runs, self.roster, pauses
        )

    def process(
        self,
        now: Now,
        rows: Iterable[Row] = (),
        commit: Literal["later", "what is due", "everything"] = "what is due",
    ) -> None:
        """Apply some rows, and carry through all that follows from them and from earlier changes.

        A caller that has more rows to come leaves the commit for later, so that they share one.
        """
        self._follow_clock(now)

        # 1. Input, sessions and charges. A row's events show the spend that the row adds.
        gains: list[Gain] = []
        for row in rows:
            tracked, written = row.tracked, row.written
            change = self.pipeline.observe(tracked.session, row.observations, written)
            tracked.session.crosscheck.read(row.observations, written.text)
            for charge in change.charges or row.side_calls:
                gains += self._record(tracked.session, charge)
            if change.called or change.models or change.quotas:
                self._note_models_and_quota(tracked, change, written, now)
            self.sessions.announce(tracked, change, written, now)
        for session in self.book.take_changed():
            if charged := self.directory.get(session):
                self.sessions.refresh(charged, now)

        # 2. Budgets. A run's summary comes first, as it must show why a limit was reached.
        if news := self.sessions.take_news():
            self.audit.summarise(news)
        self._pay(gains, now)
        if news:
            self.audit.check(news, now)
            self.pauses.check_sessions(news, now)
        self.runs.expire(now)
        if moves := self.budgets.update(news.read if news else (), now):
            self.holding.check_charges(moves, now)
        if self.quotas.update(now):
            self.quota_watch.check_all(now)
            self.holding.check_quota(now)

        # 3. Commit, and only then publish: no subscriber hears of what a crash could undo.
        if commit != "later":
            events = self.committer.commit(now, with_loose_rows=commit == "everything")
            self._subscribers.publish(events)

    def record_history(self, session: Session, charges: Iterable[Charge], now: Now) -> None:
        """Record charges from a file that need not be live. That makes no event for its session."""
        news = self.book.news_among(session, charges)
        self._pay([gain for charge in news for gain in self._record(session, charge)], now)
        self.process(now, commit="later")

    def close_sessions_of(self, opened: OpenRun, now: Now) -> None:
        """End the sessions of a run whose processes are gone. A killed one has said no goodbye."""
        for tracked in [x for x in self.directory if x.session.run == opened.run.id]:
            last = Input.SAID_GOODBYE if self.streams.is_behind(tracked.stream) else Input.CLOSED
            self.sessions.advance(tracked, last, now)
        self.process(now, commit="later")

    def end_run(self, opened: OpenRun, exit: Exit, now: Now) -> Message:
        """End a run, and return its `run_ended` event."""
        self.process(now, commit="later")
        self.roster.end_run(opened.run.id, now.wall)
        return self.runs.end(opened, exit, now)

    def configure(self, settings: Settings, registry: Windows, now: Now) -> None:
        """Switch to new settings. After a change of prices, `book.reprice` has work to do."""
        self.sessions.configure(settings.idle_timeout, settings.stall_after)
        self.log.keep(settings.event_log_size, settings.event_log_files)
        self.pipeline.configure(registry.prices.price_of, settings.risk_model)
        self.windows.use_registry(registry)
        self.budgets.configure(settings.budgets, zone_named(settings.timezone))
        if registry.prices.fingerprint != self.products.prices.fingerprint:
            self.products.use_prices(registry.prices)
            self.cache.use_prices(registry.prices.fingerprint)
            self.note_new_prices()
            for stream in self.streams:  # side calls are worked out from the rows' dollars
                self.sessions.read_afresh(stream, now)

    def note_new_prices(self) -> None:
        """Tell each open run if some recorded charges have just had a change of price."""
        for opened in self.runs if self.products.stale else ():
            opened.run.progress.spending.note_new_prices()
            self.changes.save(opened)

    def read_all_again(self, now: Now) -> None:
        """Read every transcript again, as a damaged store has lost some of their charges."""
        self.products.save_all()
        self.book.forget_spenders()
        self.roster.save_all()
        for tracked in self.directory:
            self.sessions.sum_charges(tracked, now)
        for stream in self.streams:
            self.sessions.read_afresh(stream, now)

    def close(self) -> None:
        self.log.close()
        self.store.close()

    def _pay(self, gains: list[Gain], now: Now) -> None:
        """Charge new spend to the runs. After a repair of the store, they are recounted first."""
        if self.store.repairs > self._repairs_recounted:
            self._repairs_recounted = self.store.repairs
            self.roster.pay_after_loss(gains, now)
        elif gains:
            self.roster.pay(gains, now)

    def _record(self, session: Session, charge: Charge) -> list[Gain]:
        """Record a charge, and return what it adds to the spend of a run, if it might."""
        gain = self.book.record(session, charge)
        if not self.runs:
            return []
        if gain and gain.lineage[0] == charge.session:
            return [gain]
        # It was known. But a copy of the file, under another name, must not keep it from its run.
        if self.roster.covering(self.directory.lineage(session), charge.at):
            other = self.book.other_payer(session, charge)
            if other and not self.roster.covering(other, charge.at):
                return [self.book.take_over(session, charge)]
        return [gain] if gain else []

    def _note_models_and_quota(
        self, tracked: Tracked, change: Change, written: Now, now: Now
    ) -> None:
        if change.called:
            self.models.note_session(tracked.session, now)
        for snapshot in change.models:
            self.models.note_snapshot(snapshot, written.wall, now)
        for quota in change.quotas:
            self.accounts.note_quota(tracked, quota, now)

    def _follow_clock(self, now: Now) -> None:
        """Notice that the wall clock was set back. Rows are then dated before their runs began."""
        offset, before = now.wall - now.steady, self._clock_offset
        self._clock_offset = offset
        if before is not None and before - offset > CLOCK_STEP:
            self.roster.follow_clock_back(before - offset)
