"""Who is in which run: the memberships, and paying each charge to the run that covers it."""

import asyncio
from collections.abc import Iterable, Sequence

from msgspec.structs import astuple, replace

from hydrad.agents import EXTERNAL
from hydrad.daemon.runs.open_run import OpenRun
from hydrad.daemon.runs.registry import Runs
from hydrad.daemon.sessions.directory import Directory
from hydrad.daemon.sessions.tracked import Tracked
from hydrad.history.charge_book import ChargeBook, Gain
from hydrad.runs.membership import Membership, covering, start_of
from hydrad.sessions.session import Session
from hydrad.store.store import Store
from hydrad.store.tables.memberships import MEMBERSHIPS, StoredMembership
from hydrad.system.times import Now


class Roster:
    def __init__(self, store: Store, runs: Runs, directory: Directory, book: ChargeBook) -> None:
        self._store, self._runs, self._directory, self._book = store, runs, directory, book
        self._by_session: dict[str, Sequence[Membership]] = {}  # a cache of the store's
        self._uncovered: dict[str, float] = {}
        self.has_uncovered = asyncio.Event()

    def covering(self, lineage: Iterable[str], at: float) -> Membership | None:
        """Return the membership that a session, or one above it, had at this time."""
        return covering(map(self.of_session, lineage), at)

    def current(self, session: Session) -> OpenRun | None:
        """Return the open run that a session is in now, by its own membership or a parent's."""
        for name in self._directory.lineage(session) if self._runs else ():
            if (own := self.of_session(name)) and own[-1].end is None:
                return self._runs.get(own[-1].run)
        return None

    def of_run(self, run: str) -> list[Membership]:
        return [Membership(*astuple(row)) for row in self._store.select(MEMBERSHIPS, "run", run)]

    def of_session(self, session: str) -> Sequence[Membership]:
        """Return a session's own memberships, oldest first."""
        if (known := self._by_session.get(session)) is None:
            rows = self._store.select(MEMBERSHIPS, "session", session)
            found = sorted((Membership(*astuple(row)) for row in rows), key=lambda x: x.start)
            known = self._by_session[session] = tuple(found)
        return known

    def join(self, tracked: Tracked, opened: OpenRun, earliest: float, now: Now) -> None:
        """Put a session in a run from the time `earliest`, and charge what it has spent since."""
        session = tracked.session
        start = start_of(earliest, self.of_session(session.id), now.wall)
        self._close(session.id, start)
        self.add(Membership(session.id, start, opened.run.id, session.agent, session.path), now)
        self.show_runs(tracked)

    def add(self, membership: Membership, now: Now) -> None:
        """Add a membership, and pay for the recorded charges in it that were in no run so far."""
        recorded = self._recorded_in(membership)
        unpaid = [gain for gain in recorded if self.covering(gain.lineage, gain.at) is None]
        self._put(membership)
        self.pay(unpaid, now)

    def leave(self, tracked: Tracked, at: float) -> None:
        self._close(tracked.session.id, at)
        self.show_runs(tracked)

    def end_run(self, run: str, at: float) -> None:
        for membership in self.of_run(run):
            if membership.end is None:
                self._put(replace(membership, end=max(at, membership.start)))

    def show_runs(self, tracked: Tracked) -> None:
        """Have the records of a session and of its subagents name the run that each is in."""
        for each in self._directory.with_descendants(tracked):
            opened, before = self.current(each.session), self._runs.get(each.session.run)
            if before and before is not opened:
                for run in before.run.chain:
                    if left := self._runs.get(run.id):
                        left.note_activity(each.session.id, None)
            if opened:
                each.session.show_run(opened.run.id, opened.run.summary.name)
            else:
                each.session.show_run(None, None)

    def note_path(self, session: Session) -> None:
        """Keep a member's path up to date: after a lost store, its charges are read from there."""
        own = self.of_session(session.id)
        if own and own[-1].end is None and own[-1].path != session.path:
            self._put(replace(own[-1], path=session.path))

    def pay(self, gains: Iterable[Gain], now: Now) -> None:
        """Charge each gain to the run that its session was in at the time, if that is open."""
        charged: dict[OpenRun, None] = {}
        for gain in gains:
            membership = self.covering(gain.lineage, gain.at)
            if membership is None:
                self._note_uncovered(gain)
            if membership is None or (opened := self._runs.nearest_open(membership.run)) is None:
                continue
            run, amount = opened.run, gain.amount
            spending, can_be_read_again = run.progress.spending, membership.agent != EXTERNAL
            if can_be_read_again and membership.run == run.id:
                amount = spending.due_for(amount, gain.at, gain.charge.kind == "correction")
            elif can_be_read_again and spending.was_paid_by_child(gain.at):
                continue
            run.pay(amount)
            opened.note_alive(min(gain.at, now.wall))
            if gain.charge.kind == "response" and membership.run == run.id:
                run.note_response(gain.lineage[0], membership.agent)
            # A subagent may answer in its parent's place, as a forked skill does.
            for session in gain.lineage[:2] if gain.amount.tokens > 0 else ():
                if session in run.members or session == membership.session:
                    run.member(session).note_tokens()
                    opened.note_members(session)
            charged[opened] = None
        for opened in charged:
            self._runs.changed(opened, now)

    def take_uncovered(self) -> dict[str, float]:
        """Return the sessions that have had a response in no run since the last call, and when."""
        uncovered, self._uncovered = self._uncovered, {}
        self.has_uncovered.clear()
        return uncovered

    def recount(self, opened: OpenRun, until: float, now: Now) -> None:
        """Prepare a run for its charges up to `until` to be read again, as the store lost some."""
        opened.run.progress.spending.expect_again(until)
        for membership in self.of_run(opened.run.id):
            recorded = self._recorded_in(membership)
            self.pay((x for x in recorded if self.covering(x.lineage, x.at) == membership), now)
        self._runs.changed(opened, now)

    def pay_after_loss(self, gains: Iterable[Gain], now: Now) -> None:
        """Pay as `pay` does, when the store has just lost charges that the gains may repeat."""
        for opened in self._runs:
            self.recount(opened, now.wall, now)  # which covers every gain from a transcript
        covered = ((gain, self.covering(gain.lineage, gain.at)) for gain in gains)
        self.pay((gain for gain, by in covered if by and by.agent == EXTERNAL), now)

    def follow_clock_back(self, seconds: float) -> None:
        """Start each current membership earlier, as new rows are now dated that much earlier."""
        for opened in self._runs:
            for membership in self.of_run(opened.run.id):
                if membership.end is None:
                    earlier = self.of_session(membership.session)[:-1]
                    self._store.delete(MEMBERSHIPS, membership.session)
                    self._by_session[membership.session] = ()
                    start = membership.start - seconds
                    for kept in earlier:
                        if kept.start < start:
                            self._put(kept)
                    self._put(replace(membership, start=start))

    def keep_only_followed(self) -> None:
        self._by_session = {x: y for x, y in self._by_session.items() if x in self._directory}

    def save_all(self) -> None:
        for memberships in self._by_session.values():
            for membership in memberships:
                self._store.put(MEMBERSHIPS, StoredMembership(*astuple(membership)))

    def _note_uncovered(self, gain: Gain) -> None:
        """Keep a response that is in no run, if it may be that of a run's agent with no hooks."""
        if self._runs.needing_hooks and gain.charge.kind == "response":
            session = gain.lineage[0]
            self._uncovered[session] = max(gain.at, self._uncovered.get(session, 0))
            self.has_uncovered.set()

    def _recorded_in(self, membership: Membership) -> list[Gain]:
        """Return the recorded charges that a membership covers.

        A session that comes by `record` has none to catch up on, as each was paid when it came.
        """
        if membership.agent == EXTERNAL:
            return []
        since = self._book.gains_since(membership.agent, membership.session, membership.start)
        return [gain for gain in since if membership.covers(gain.at)]

    def _close(self, session: str, at: float) -> None:
        if (own := self.of_session(session)) and own[-1].end is None:
            self._put(replace(own[-1], end=max(at, own[-1].start)))

    def _put(self, membership: Membership) -> None:
        """Add a membership, or replace the one of its session that has the same start."""
        others = (x for x in self.of_session(membership.session) if x.start != membership.start)
        self._by_session[membership.session] = sorted([*others, membership], key=lambda x: x.start)
        self._store.put(MEMBERSHIPS, StoredMembership(*astuple(membership)))
        if opened := self._runs.get(membership.run):
            opened.tell_of_membership(membership)
