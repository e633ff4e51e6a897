"""Bringing the runs up to date with what has happened to their sessions."""

import math

from hydrad.agents import AGENTS, EXTERNAL
from hydrad.budget.limits import REPEATS
from hydrad.daemon.runs.open_run import OpenRun
from hydrad.daemon.runs.registry import Runs
from hydrad.daemon.runs.roster import Roster
from hydrad.daemon.saving.changes import Changes
from hydrad.daemon.sessions.sessions import News, Sessions
from hydrad.daemon.sessions.tracked import Tracked
from hydrad.protocol.records import Fault, SessionRecord
from hydrad.runs import hooks, stuck
from hydrad.runs.member import Member, Work
from hydrad.runs.run import Run
from hydrad.runs.summary import shown_activity
from hydrad.sessions.lifecycle import FINAL
from hydrad.system.times import Now, to_seconds


class Audit:
    def __init__(self, runs: Runs, roster: Roster, sessions: Sessions, changes: Changes) -> None:
        self._runs, self._roster, self._sessions, self._changes = runs, roster, sessions, changes

    def summarise(self, news: News) -> None:
        """Keep each run's summary up with the records of its sessions."""
        for tracked, record in news.records:
            if opened := self._runs.get(tracked.session.run):
                self._summarise(opened, tracked, record)

    def check(self, news: News, now: Now) -> None:
        """Count the work, the movement and the departures of the sessions against their runs."""
        for tracked in news.read if self._runs else ():
            self._check_transcript(tracked, now)
        for tracked in news.moved:
            if opened := self._runs.get(tracked.session.run):
                self._check_movement(opened, tracked, now)
        for tracked in news.left:
            # An agent of the user's own has no process to lose, and may only pause.
            if tracked.life.phase in FINAL and tracked.session.agent != EXTERNAL:
                self._roster.leave(tracked, now.wall)

    def facts_of(self, tracked: Tracked, run: Run) -> hooks.SessionFacts:
        session, listed = tracked.session, self._sessions.listed
        dialect, own = AGENTS[session.agent].dialect, listed.get(session.id)
        main = session.parent or session.id
        # A review's parent makes no model call, so the review's own context counts for it.
        stand_in = own if run.members[session.id].stands_in else None
        return hooks.SessionFacts(
            Work(session.steps, session.tool_calls, session.output_bytes),
            own,
            listed.get(main, stand_in),
            is_runs_main=run.terms.wraps or run.progress.main == main,
            hooks_report_steps=dialect is None or dialect.reports_steps,
            has_file=has_file(tracked),
        )

    def stop_for_fault(self, opened: OpenRun, why: Fault, now: Now) -> None:
        if self._runs.is_open(opened.run.id):
            hooks.stop_chain(opened.run, why)
            self._runs.changed(opened, now)

    def _summarise(self, own: OpenRun, tracked: Tracked, record: SessionRecord | None) -> None:
        """Note a session's record, which is None while it is not listed, in its run and above."""
        session = tracked.session
        member = own.run.members.get(session.id)
        is_main = not session.parent and not (member and member.level)
        is_denied = (to_seconds(session.denied_at) or 0) > own.run.terms.started_at
        for run in own.run.chain:
            if record and is_main:
                if run is own.run:
                    run.summary.note_own_session(record)
                run.summary.note_level(record["pct"], not (run.refuses or run.state.is_handing_off))
            if run.terms.level:  # an agent started that run, so above it the session is no main one
                is_main = False
            if is_denied:
                run.summary.note_denial()
            if opened := self._runs.get(run.id):
                opened.note_activity(session.id, shown_activity(record) if record else None)
                self._changes.save_later(opened)

    def _check_transcript(self, tracked: Tracked, now: Now) -> None:
        """Compare a transcript with the hooks, to catch work that no hook has reported."""
        session = tracked.session
        if (opened := self._roster.current(session)) is None:
            return
        run = opened.run
        self._roster.note_path(session)
        if session.run != run.id:  # after a lost store, it may be read before its run is back
            session.show_run(run.id, run.summary.name)
            self._sessions.refresh(tracked, now)
        member = run.members.get(session.id)
        if member is None or not (member.hooked_at or member.compared):
            member = self._member_with_no_hook(run, tracked)
        if member is None:
            return
        before, facts = (run.state, member.compared), self.facts_of(tracked, run)
        if facts.hooks_report_steps:
            hooks.check_hooks_fire(run, member, facts.work, to_seconds(session.updated_at) or 0)
        else:
            hooks.count_transcript(run, member, facts)
        if (run.state, member.compared) != before:
            opened.note_members(session.id)
            self._runs.changed(opened, now)

    def _member_with_no_hook(self, run: Run, tracked: Tracked) -> Member | None:
        """Return a new member for a subagent whose work is all the run's, or else None.

        Such a subagent may call no hook, or have each one traced to another that works alike.
        """
        session, dialect = tracked.session, AGENTS[tracked.session.agent].dialect
        if not (session.parent and dialect and dialect.subagents_start_empty):
            return None
        first_at = session.first_spent_at or math.inf
        membership = self._roster.covering([session.id, session.parent], first_at)
        is_new = membership is not None and membership.run == run.id
        if not is_new or first_at <= run.progress.spending.credit_until:  # or else counted already
            return None
        (member := run.member(session.id)).compare(Work())
        return member

    def _check_movement(self, opened: OpenRun, tracked: Tracked, now: Now) -> None:
        run, activity = opened.run, tracked.session.activity
        run.moved(tracked.life.moved_at)
        repeats = activity.loops.repeats
        if run.refuses or repeats <= run.allowance.used(REPEATS):
            return
        if (
            to_seconds(activity.returned_at) or 0
        ) >= run.terms.started_at:  # not a loop of its past
            stuck.note_repeats(run, repeats)
            self._runs.changed(opened, now)


def has_file(tracked: Tracked) -> bool:
    return tracked.stream is not None and tracked.stream.existed
