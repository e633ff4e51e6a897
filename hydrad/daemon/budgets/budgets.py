"""The standing budgets' figures and states, their extensions, and an event for each change.

A budget is either per period, and shared by all the sessions that it covers, or per session. The
latter counts a family: one main session with its subagents.
"""

import asyncio
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from hydrad.budget.limits import COST, LIMITS, QUOTA, REPEATS, TOKENS
from hydrad.budget.standing import StandingBudget, record_of
from hydrad.daemon.budgets.ledger import Ledger
from hydrad.daemon.budgets.notes import Notes
from hydrad.daemon.saving.changes import Changes
from hydrad.daemon.sessions.accounts import Accounts
from hydrad.daemon.sessions.directory import Directory
from hydrad.daemon.sessions.sessions import Sessions
from hydrad.daemon.sessions.tracked import Tracked
from hydrad.history.charge_book import ChargeBook, Move
from hydrad.protocol.records import BudgetRecord
from hydrad.protocol.requests import Refused
from hydrad.runs.metering import IN_A_ROW
from hydrad.spend.charges import Amount
from hydrad.spend.periods import Zone, day_at, name_of
from hydrad.store.store import Store
from hydrad.store.tables.budgets import StoredBudget
from hydrad.system.times import Now, to_seconds, to_text


class BudgetStatus(NamedTuple):
    """A budget from the settings, and its current record."""

    budget: StandingBudget
    record: BudgetRecord

    @property
    def refuses(self) -> bool:
        return self.record["state"] == "spent" and self.budget.action == "stop"


class Budgets:
    def __init__(
        self,
        store: Store,
        changes: Changes,
        book: ChargeBook,
        directory: Directory,
        sessions: Sessions,
        accounts: Accounts,
    ) -> None:
        self.any_limits_quota = False  # whether any budget has a `max_quota`
        self._accounts, self._updated_at = accounts, 0.0
        self.zone: Zone = None
        self.has_read_disk = asyncio.Event()  # set once the sums have all old transcripts
        self.notes = Notes(store, changes)
        self._changes, self._book, self._ledger = changes, book, Ledger(book)
        self._directory, self._sessions = directory, sessions
        self._budgets: Sequence[StandingBudget] = ()
        self._must_sum_up = False
        self._has_moved = False  # charges have come since the last sums from the store
        self._prompted_at: dict[str, float] = {}  # by main session, as its hooks have told

    def __len__(self) -> int:
        return len(self._budgets)

    def configure(self, budgets: Sequence[StandingBudget], zone: Zone) -> None:
        self._budgets, self.zone, self._must_sum_up = budgets, zone, True
        self.any_limits_quota = any(QUOTA.field in budget.limits for budget in budgets)
        self._changes.wake_engine()

    def sum_up_again(self) -> None:
        """Have the sums taken from the store again, as it has been repaired."""
        self._must_sum_up = True
        self.notes.save_all()

    def prune(self) -> None:
        """Drop forgotten sessions, and have the sums redone: a charge's project may come late."""
        self._must_sum_up |= self._has_moved
        self._prompted_at = {x: at for x, at in self._prompted_at.items() if x in self._directory}
        self.notes.keep_only(self._directory.ids())

    def update(self, changed: Iterable[Tracked], now: Now) -> list[Move]:
        """Take in the new charges and the sessions that have changed, and announce what follows.

        Returns the new charges.
        """
        moves, self._updated_at = self._book.take_moves(), now.wall
        if is_afresh := self._must_sum_up or not self._ledger.is_current(now.wall):
            self._ledger.sum_up(self._budgets, self.zone, now.wall)
            self._must_sum_up = self._has_moved = False
            changed = self._directory
        elif moves:
            self._ledger.apply(moves)
            self._has_moved = True
        if moves or is_afresh:
            for status in self._of_periods():
                self._announce(status, now)
        if any(budget.per == "session" for budget in self._budgets):
            mains = {self._directory.main_of(x).session.id for x in changed}
            mains.update(move.main for move in moves)
            for main in self._listed(sorted(mains)):
                for status in self._of_session(main):
                    self._announce(status, now)
        return moves

    def covering(self, tracked: Tracked) -> list[BudgetStatus]:
        """Return each budget that covers a session. Call `update` first."""
        session, main = tracked.session, self._directory.main_of(tracked)
        project = session.project or main.session.project
        periods = (x for x in self._of_periods() if x.budget.covers(session.agent, project))
        return [*periods, *self._of_session(main)]

    def records(self, session: str | None = None) -> list[BudgetRecord]:
        """Return the budgets of the periods and the live sessions, or those that cover one."""
        if session:
            tracked = self._directory.get(session)
            return [x.record for x in self.covering(tracked)] if tracked else []
        mains = self._listed(self._sessions.listed if self._budgets else ())
        own = (status for main in mains for status in self._of_session(main))
        return [status.record for status in (*self._of_periods(), *own)]

    def is_spent(self, name: str, session: str | None) -> bool:
        """Tell whether the budget with this name still refuses work, for a paused run.

        Nothing is known of a session that has been forgotten, so its run is woken. If the budget is
        still spent, the next hook pauses the run again.
        """
        main = self._directory.get(session)
        statuses = self._of_session(main) if main else self._of_periods()
        return any(x.budget.name == name and x.refuses for x in statuses)

    def note_for(self, budget: StandingBudget, session: str | None) -> StoredBudget:
        """Return what is stored of a budget in its current period, for one session or for all."""
        period = ""
        if budget.per != "session":
            period = name_of(day_at(self._ledger.span_of(budget.per).start, self.zone), budget.per)
        return self.notes.get(budget.name, session, period)

    def note_prompt(self, tracked: Tracked, at: float) -> None:
        """Start a session's count of repeats again, even before the prompt's row has come."""
        self._prompted_at[tracked.session.id] = at

    def extend(
        self, name: str, session: str | None, amounts: Mapping[str, float], now: Now
    ) -> BudgetRecord:
        """Add to a budget's limits, for this period or for one session. Raises Refused."""
        budget = next((budget for budget in self._budgets if budget.name == name), None)
        if budget is None:
            raise Refused("unknown_budget", f"no budget is called {name!r}; see `hydrad budgets`")
        if not amounts:
            raise Refused("bad_request", "name a limit to add to")
        for limit in LIMITS:
            if limit.field in amounts and limit.field not in budget.limits:
                raise Refused("conflict", f"{name} has no {limit.flag} to add to")
        if budget.per != "session":
            if session:
                raise Refused("conflict", f"{name} is per {budget.per}, so it takes no session")
            self.notes.add(self.note_for(budget, None), amounts)
            status = self._of_period(budget)
        else:
            agent, session = self._main_session_named(session, budget)
            self.notes.add(self.note_for(budget, session), amounts)
            status = self._of_family(budget, agent, session)
        self._announce(status, now)
        return status.record

    def announce_quota(self, now: Now) -> None:
        """Announce what follows for each live session from a change in an account's quota."""
        for main in self._listed(self._sessions.listed):
            for status in self._of_session(main):
                self._announce(status, now)

    def why_quota_is_unseen(self, main: Tracked) -> str | None:
        """Return why a budget that covers a session cannot hold its quota, if one cannot."""
        has_responded = main.session.crosscheck.responses >= IN_A_ROW
        for budget, _ in self._of_session(main) if self.any_limits_quota else ():
            why = self._accounts.why_unseen(main, budget.quota_window, has_responded)
            if why and QUOTA.field in budget.limits:
                return f"{QUOTA.field} of the budget {budget.name} cannot be held: {why}"
        return None

    def window_of(self, name: str) -> str | None:
        """Return the window of quota that a budget names, if any."""
        return next((x.quota_window for x in self._budgets if x.name == name), None)

    def _main_session_named(self, given: str | None, budget: StandingBudget) -> tuple[str, str]:
        """Return the agent and the id of a main session, which may have ended long ago."""
        if given is None:
            raise Refused("bad_request", f"{budget.name} is per session; name one with --session")
        if tracked := self._directory.get(given):
            return tracked.session.agent, self._directory.lineage(tracked.session)[-1]
        if spender := self._book.spender_named(given):
            return spender.agent, spender.parent or spender.session
        raise Refused("unknown_session", f"no session is called {given!r}; see `hydrad budgets`")

    def _listed(self, names: Iterable[str]) -> Iterator[Tracked]:
        """Yield the sessions with these ids that are live main sessions."""
        for name in names:
            tracked = self._directory.get(name)
            if tracked and not tracked.session.parent and name in self._sessions.listed:
                yield tracked

    def _of_periods(self) -> list[BudgetStatus]:
        return [self._of_period(budget) for budget in self._budgets if budget.per != "session"]

    def _of_period(self, budget: StandingBudget) -> BudgetStatus:
        assert budget.per != "session"
        counters = _counters(self._ledger.of_budget(budget.name))
        resets_at = to_text(self._ledger.span_of(budget.per).end)
        added = self.note_for(budget, None).added
        return BudgetStatus(budget, record_of(budget, counters, added, resets_at=resets_at))

    def _of_session(self, main: Tracked) -> list[BudgetStatus]:
        """Return the status of each budget per session that covers a main session."""
        session = main.session
        return [
            self._of_family(budget, session.agent, session.parent or session.id)
            for budget in self._budgets
            if budget.per == "session" and budget.covers(session.agent, session.project)
        ]

    def _of_family(self, budget: StandingBudget, agent: str, main: str) -> BudgetStatus:
        """Return the status of one budget per session, for the main session with the id `main`."""
        counters = _counters(self._ledger.of_family(agent, main))
        if REPEATS.field in budget.limits:
            counters[REPEATS.counter] = self._repeats_in(main)
        added, context = self.note_for(budget, main).added, self._sessions.listed.get(main)
        if QUOTA.field not in budget.limits:
            return BudgetStatus(budget, record_of(budget, counters, added, main, context))
        window, tracked = budget.quota_window, self._directory.get(main)
        reading = self._accounts.reading(tracked, window, self._updated_at) if tracked else None
        counters[QUOTA.counter] = reading.used_pct if reading else 0
        record = record_of(budget, counters, added, main, context)
        record["quota_window"] = reading.window if reading else window
        # A window's reset frees none of the other limits.
        if reading and (record["exceeded"] or record["nearing"]) in (None, QUOTA.name):
            record["resets_at"] = reading.resets_at
        return BudgetStatus(budget, record)

    def _repeats_in(self, main: str) -> int:
        """Return the longest loop of a session or its subagents since its latest prompt."""
        activities = (tracked.session.activity for tracked in self._directory.family(main))
        since = self._prompted_at.get(main, 0)
        loops = (x.loops for x in activities if (to_seconds(x.returned_at) or 0) > since)
        return max((each.repeats for each in loops), default=0)

    def _announce(self, status: BudgetStatus, now: Now) -> None:
        """Emit a `budget` event if the state differs from the last one announced."""
        budget, record = status
        note = self.note_for(budget, record["session"])
        if note.announced != record["state"]:
            link = {"from": note.announced, "to": record["state"]}
            self._changes.emit([{"type": "budget", "time": now.text, **record, **link}])
            self.notes.announce(note, record["state"])


def _counters(spent: Amount) -> dict[str, float]:
    return {
        COST.counter: max(spent.usd, 0),
        TOKENS.counter: spent.tokens,
        "unpriced": spent.unpriced,
    }
