"""Bringing the runs up to date with what has happened to their sessions."""

import math

from hydrad.agents import AGENTS, EXTERNAL, formats
from hydrad.budget.limits import DEPTH, REPEATS
from hydrad.daemon.runs.open_run import OpenRun
from hydrad.daemon.runs.registry import Runs
from hydrad.daemon.runs.roster import Roster
from hydrad.daemon.saving.changes import Changes
from hydrad.daemon.sessions.directory import Directory
from hydrad.daemon.sessions.sessions import News, Sessions
from hydrad.daemon.sessions.tracked import Tracked
from hydrad.protocol.records import Fault, SessionRecord
from hydrad.protocol.signs import Sign
from hydrad.runs import hooks, metering, stuck
from hydrad.runs.member import Member, Work
from hydrad.runs.metering import FileFacts
from hydrad.runs.phases import Phase
from hydrad.runs.run import Run
from hydrad.runs.summary import shown_activity
from hydrad.sessions.lifecycle import FINAL
from hydrad.system.times import Now, to_seconds


class Audit:
    def __init__(
        self, runs: Runs, roster: Roster, sessions: Sessions, directory: Directory, changes: Changes
    ) -> None:
        self._directory = directory
        self._runs, self._roster, self._sessions, self._changes = runs, roster, sessions, changes

    def summarise(self, news: News) -> None:
        """Keep each run's summary up with the records of its sessions."""
        for tracked, record in news.records:
            if opened := self._runs.get(tracked.session.run):
                self._summarise(opened, tracked, record)

    def check(self, news: News, now: Now) -> None:
        """Count the work, the movement and the departures of the sessions against their runs."""
        read = news.read if self._runs else ()
        for tracked in read:
            self._check_transcript(tracked, now)
        for tracked in news.moved:
            if opened := self._runs.get(tracked.session.run):
                self._check_movement(opened, tracked, now)
        for tracked in read:  # after those, so that a limit that has been reached is the reason
            if opened := self._roster.current(tracked.session):
                self.check_signs(opened, tracked, now)
        for tracked in news.left:
            # An agent of the user's own has no process to lose, and may only pause.
            if tracked.life.phase in FINAL and tracked.session.agent != EXTERNAL:
                self._roster.leave(tracked, now.wall)

    def facts_of(self, tracked: Tracked, run: Run) -> hooks.SessionFacts:
        """Return what the rules in `hydrad.runs.hooks` need to know of a run's session."""
        session, listed = tracked.session, self._sessions.listed
        member, own = run.members[session.id], listed.get(session.id)
        main = session.parent or session.id
        # A review's parent makes no model call, so the review's own context counts for it.
        stand_in = own if member.stands_in else None
        return hooks.SessionFacts(
            Work(session.steps, session.tool_calls, session.output_bytes),
            own,
            listed.get(main, stand_in),
            is_runs_main=run.terms.wraps or run.progress.main == main,
            hooks_report_steps=reports_steps(tracked),
            file=file_facts(tracked),
        )

    def check_signs(
        self, opened: OpenRun, tracked: Tracked, now: Now, is_final: bool = False
    ) -> None:
        """Stop a run if a session's client lacks a sign that one of its limits needs."""
        if member := opened.run.members.get(tracked.session.id):
            file = file_facts(tracked, is_final)
            for sign in metering.missing_signs(member, file, reports_steps(tracked), is_final):
                self.stop_for_sign(opened, tracked, sign, now)

    def check_finished_run(self, opened: OpenRun, now: Now) -> None:
        """Check each agent of a run whose command has succeeded, and whose rows are all read."""
        for session in list(opened.run.members):
            if (tracked := self._directory.get(session)) and tracked.session.agent != EXTERNAL:
                self.check_signs(opened, tracked, now, is_final=True)

    def stop_for_sign(self, opened: OpenRun, tracked: Tracked, sign: Sign, now: Now) -> None:
        """Stop each run of the chain that needs a missing sign, and name the client."""
        session = tracked.session
        if sign == "context" and session.parent:
            return
        chain = [x for x in opened.run.chain if metering.needs(x, sign, reports_steps(tracked))]
        for run in (run for run in chain if run.state.phase is not Phase.STOPPING):
            cause = formats.lack_of(sign, AGENTS[session.agent], session, tracked.client)
            run.stop("ungoverned" if sign in ("hooks", "step_ends") else "unmeasured", cause)
            self._runs.changed(opened, now)

    def stop_for_fault(
        self, opened: OpenRun, why: Fault, now: Now, cause: str | None = None
    ) -> None:
        """Stop a run, and each budgeted run above it, as its limits cannot be held."""
        if self._runs.is_open(opened.run.id):
            hooks.stop_chain(opened.run, why, cause)
            self._runs.changed(opened, now)

    def _summarise(self, own: OpenRun, tracked: Tracked, record: SessionRecord | None) -> None:
        """Note a session's record, which is None while it is not listed, in its run and above."""
        session = tracked.session
        member = own.run.members.get(session.id)
        is_main = not session.parent and not (member and member.level)
        is_denied = (to_seconds(session.denied_at) or 0) > own.run.terms.started_at
        for run in own.run.chain:
            if opened := self._runs.get(run.id):
                opened.note_activity(session.id, shown_activity(record) if record else None)
                self._changes.save_later(opened)
            if record and is_main:
                if not run.refuses:
                    run.summary.note_error(record)
                if run is own.run:
                    run.summary.note_own_session(record["session"], record["agent"])
                run.summary.note_level(record["pct"], not (run.refuses or run.state.is_handing_off))
            if run.terms.level:  # an agent started that run, so above it the session is no main one
                is_main = False
            if is_denied:
                run.summary.note_denial()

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
        if not facts.hooks_report_steps:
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
        run.charge({DEPTH: 1})
        return member

    def _check_movement(self, opened: OpenRun, tracked: Tracked, now: Now) -> None:
        """Note a session's progress for `--stall`, and its repeats for `--max-repeats`."""
        run, activity = opened.run, tracked.session.activity
        run.moved(tracked.life.moved_at)
        repeats = activity.loops.repeats
        if run.refuses or repeats <= run.allowance.used(REPEATS):
            return
        lineage, at = self._directory.lineage(tracked.session), to_seconds(activity.returned_at)
        membership = self._roster.covering(lineage, at or 0)
        if membership and membership.run == run.id:  # not a loop of its past
            stuck.note_repeats(run, repeats)
            self._runs.changed(opened, now)


def reports_steps(tracked: Tracked) -> bool:
    """Tell whether a session's hooks report each step. If not, its transcript counts them."""
    agent = AGENTS.get(tracked.session.agent)  # None for a session that comes by `record`
    return agent is None or agent.dialect is None or agent.dialect.reports_steps


def file_facts(tracked: Tracked, is_final: bool = False) -> FileFacts:
    """Return what a session's transcript has shown, to compare with its hooks."""
    check, stream = tracked.session.crosscheck, tracked.stream
    has_file = stream is not None and (stream.existed or not is_final)
    return FileFacts(
        check.responses,
        to_seconds(check.responded_at) or 0,
        tuple(check.round_starts()),
        tuple(check.missing_from_file(is_final)),
        is_expected=has_file or not tracked.session.parent,
        empty_results=check.empty_results,
    )
