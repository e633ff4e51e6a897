"""Holding a run's agents to its policy: what it must be shown, and what must reach the disk."""

import math

import anyio
from msgspec.structs import replace

from hydrad.agents import AGENTS
from hydrad.budget import metering, policy, stuck
from hydrad.budget.run import Member, Run, Tally, Work, needs_transcript
from hydrad.budget.spending import charge_spend, could_be_spent, reprice
from hydrad.budget.words import why_over
from hydrad.daemon.follower import Follower
from hydrad.daemon.ledger import Ledger
from hydrad.daemon.lineage import client_behind, level_of
from hydrad.daemon.open_run import OpenRun
from hydrad.daemon.runs import Runs
from hydrad.daemon.sessions import Sessions
from hydrad.daemon.tracked import Tracked
from hydrad.daemon.unhooked import escaped_run
from hydrad.hook import is_budgeted
from hydrad.protocol import requests
from hydrad.protocol.hooks import ALLOW, HookEvent, Occasion, Verdict, refusal
from hydrad.protocol.records import Fault
from hydrad.protocol.requests import Refused
from hydrad.sessions.loops import LOOPING_AT
from hydrad.sessions.pipeline import Pipeline
from hydrad.sessions.session import Session
from hydrad.sessions.spend import largest_response
from hydrad.system import clock
from hydrad.system.times import Now, to_seconds

TRANSCRIPT_LAG = 0.8  # a response's line reaches disk about 0.1 s after the response
BATCH_LAG = 5.0  # for a client that writes in batches, usually 0.1 to 1 s late
STORE_PATIENCE = 60.0  # a disk that takes no write for this long has no passing fault


class Enforcer:
    def __init__(
        self, runs: Runs, sessions: Sessions, follower: Follower, ledger: Ledger, pipeline: Pipeline
    ) -> None:
        self._pipeline = pipeline
        self._runs, self._sessions, self._follower, self._ledger = runs, sessions, follower, ledger
        follower.on_read = self.audit

    async def decide(
        self, request: requests.Hook, event: HookEvent, tracked: Tracked, pid: int
    ) -> Verdict:
        """`pid` is the hook's own process."""
        name, asked_at = request["run"], clock.now().steady
        if (opened := self._runs.open.get(name)) and event.occasion is Occasion.STEP_ENDED:
            await self._await_response(opened.run, event, tracked)
        if opened and event.logged_at:
            event = await self._await_row(opened.run, event, tracked)
        if opened and (event.occasion is Occasion.STEP_ENDED or event.answered):
            await self._await_usage(opened.run, tracked)
        if (opened := self._runs.find(name, now := clock.now())) is None:
            return self._refuse_unknown(name, request, event.occasion)
        run = opened.run
        if run.awaits_parent:
            return self._refuse_unknown(run.chain[-1].parent or "", request, event.occasion)
        _charge_spend(run, self._join(run, event, request.get("level", 0), pid, now), tracked)
        # An unnamed registration may be there twice, so only its call's id tells repeats apart.
        via = request.get("via", "")
        invocation = (
            request.get("invocation", str(now.wall)) if via or not any(event.call_ids) else ""
        )
        caller = policy.Caller(via, invocation)
        verdict = policy.decide(run, event, caller, self._standing(run, tracked), now)
        self._runs.changed(opened, now, member=event.who.session)
        may_call_model = verdict.text or event.occasion is Occasion.TOOL_RETURNED
        if run.over and may_call_model and request.get("supervised"):
            dialect = AGENTS[tracked.session.agent].dialect
            can_stop = dialect is None or dialect.can_stop
            verdict = verdict._replace(lingers=policy.awaits_its_end(run, event, can_stop))
        if not run.needs_hooks:
            return verdict
        left = request.get("patience", STORE_PATIENCE) - (now.steady - asked_at) - 1
        if await self._ledger.on_disk(min(left, STORE_PATIENCE)):
            return verdict
        self._stop(opened, "unstored")
        return refusal(event.occasion, why_over(run.record(now)) or "")

    def forgive_past(self, name: str, session: Session, is_resumed: bool, now: Now) -> None:
        """It starts in this run. What it has spent so far, another run or nobody was charged."""
        if session.run != name and (opened := self._runs.open.get(name)):
            member = opened.run.members.setdefault(session.id, Member())
            # After a lost store it only seems new, and a compaction looks like a start.
            if is_resumed or member.hooked_at or member.spent is None:
                member.spent, member.counts_from = None, now.wall

    def give_up(self, name: str) -> None:
        """A hook of this run could not be charged."""
        if (opened := self._runs.open.get(name)) and opened.run.needs_hooks:
            self._stop(opened, "unreadable")

    def audit(self, tracked: Tracked, now: Now) -> None:
        """Compare a transcript with the hooks, to catch work that no hook reported."""
        session = tracked.session
        if escaped := escaped_run(self._runs, tracked, now):
            self._stop(escaped, "ungoverned")
        parent = self._sessions.tracked.get(session.parent or "")
        # After a lost store it may be found before its parent's next hook has named the run.
        if not session.run and parent and self._runs.is_open(parent.session.run or ""):
            self._sessions.put_in_run(session, parent.session.run)
        if (opened := self._runs.open.get(session.run or "")) is None:
            return
        run = opened.run
        member = run.members.get(session.id) or self._add_member(run, tracked)
        before = run.over, member.settled, member.spent
        _charge_spend(run, member, tracked)
        if member.hooked_at or member.settled is not None:  # any other is only paid for
            standing = self._standing(run, tracked)
            if standing.hooks_report_steps:
                written_at = to_seconds(session.updated_at) or 0
                policy.check_hooks_fire(run, member, standing.work, written_at)
            else:
                policy.charge_transcript(run, member, standing)
        if (run.over, member.settled, member.spent) != before:
            self._runs.changed(opened, now, member=session.id)

    def check_reported(self, tracked: Tracked, before: Tally, now: Now) -> None:
        """A session of `record` requests has no hooks, and is between two steps at each one."""
        session = tracked.session
        if opened := self._runs.find(session.run or "", now):
            was_over, total = opened.run.over, tally_of(session)
            charge_spend(opened.run, Member(spent=before), total, now.wall)
            opened.run.moved(now.steady)
            policy.check_context(opened.run, session.record())
            if opened.run.over != was_over or total != before:
                self._runs.changed(opened, now)

    def _add_member(self, run: Run, tracked: Tracked) -> Member:
        """A subagent may call no hook, or have each one traced to a twin that works alike."""
        session = tracked.session
        above = run.members.get(session.parent or "") or Member()
        member = run.members[session.id] = Member(counts_from=above.counts_from)
        first_at = (to_seconds(session.spend.first_at) if session.spend else None) or math.inf
        is_new = first_at >= max(run.counts_from, member.counts_from)
        dialect = AGENTS[session.agent].dialect
        if is_new and session.parent and dialect and dialect.subagents_start_empty:
            member.settled = Work()
        return member

    def _join(self, run: Run, event: HookEvent, told: int, pid: int, now: Now) -> Member:
        """A subagent is in its parent's process. A session may be resumed in another one."""
        known = run.members.get(event.who.parent or event.who.session)
        if known and known.client and (event.depth or event.occasion is not Occasion.STARTED):
            member = policy.join(run, event, now, known.level)
            member.client = known.client
        else:
            client = client_behind(pid)
            member = policy.join(run, event, now, level_of(client, run, told))
            member.client = client
        return member

    def _standing(self, run: Run, tracked: Tracked) -> policy.Standing:
        session, listed = tracked.session, self._sessions.listed
        dialect, own = AGENTS[session.agent].dialect, listed.get(session.id)
        # A session that is only there to hold a stand-in never has a context of its own.
        stand_in = own if run.members[session.id].stands_in else None
        return policy.Standing(
            Work(session.steps, session.tool_calls, session.output_bytes),
            own,
            listed.get(session.parent or session.id, stand_in),
            dialect is None or dialect.reports_steps,
            run.wraps or run.main == (session.parent or session.id),
            self._meter(tracked),
        )

    def _meter(self, tracked: Tracked) -> metering.Meter:
        subagents = (x for x in self._sessions.family(tracked.session.id) if x is not tracked)
        tokens = sum(x.session.spend.tokens for x in subagents if x.session.spend)
        return metering.Meter(tracked.stream is not None and tracked.stream.existed, tokens)

    def _stop(self, opened: OpenRun, why: Fault) -> None:
        if self._runs.is_open(opened.run.id):
            policy.stop_chain(opened.run, why)
            self._runs.changed(opened, clock.now())

    def _refuse_unknown(self, name: str, request: requests.Hook, occasion: Occasion) -> Verdict:
        if not is_budgeted(name):
            return ALLOW
        if request.get("supervised") and self._runs.ending_of(name) is None:
            raise Refused("unknown_run", "its supervisor has not told of this run yet")
        return refusal(occasion, "this run has ended, or is not known")

    def _could_be_spent(self, run: Run, session: Session) -> bool:
        if not any(needs_transcript(each.limits) for each in run.chain):
            return False
        if not (session.spend and session.spend.latest) or session.window_source == "assumed":
            return True
        usage = largest_response(session.window)
        usd = self._pipeline.price_of(session.spend.latest).of(usage, clock.now().wall)
        return could_be_spent(run, Tally(usage.tokens, usd))

    async def _await_response(self, run: Run, event: HookEvent, tracked: Tracked) -> None:
        """A quick tool returns before its response is on disk, and all would be a step old."""
        looks_at_mode = any(each.stop_at or each.advise for each in run.chain)
        # The count of repeats may be two steps old, and is 0 until a call has come twice.
        repeats = max(tracked.session.activity.loops.repeats, 1) + 2
        needs_result = repeats >= stuck.repeats_that_matter(run, LOOPING_AT)
        matters = looks_at_mode or needs_result or self._could_be_spent(run, tracked.session)
        if not (event.call_ids and matters):
            return
        member = run.members.get(event.who.session) or Member()
        earlier_steps = member.steps_before if member.in_step else -1  # ids may be used again
        with anyio.move_on_after(TRANSCRIPT_LAG):
            while not (
                tracked.session.last_tool in event.call_ids
                and tracked.session.steps > earlier_steps
                and not (needs_result and tracked.session.activity.awaits == "tool")
            ):
                await anyio.sleep(0.005)
                await self._follower.catch_up(tracked)

    async def _await_usage(self, run: Run, tracked: Tracked) -> None:
        """Quick responses outrun their transcript, and would pass for ones with no usage."""
        give_up_at = clock.now().steady + BATCH_LAG
        while (
            (member := run.members.get(tracked.session.id))
            and not run.over
            and metering.is_unmetered(run, member, self._meter(tracked), more=1)
            and clock.now().steady < give_up_at
        ):
            await anyio.sleep(0.01)
            await self._follower.catch_up(tracked)

    async def _await_row(self, run: Run, event: HookEvent, tracked: Tracked) -> HookEvent:
        """Its steps are charged from its file, so a hook ahead of that would be charged twice."""
        main = self._sessions.tracked.get(tracked.session.parent or "", tracked)
        with anyio.move_on_after(BATCH_LAG if run.needs_hooks else TRANSCRIPT_LAG * run.advise):
            while main.stream and main.stream.reader.read_up_to < event.logged_at:
                await anyio.sleep(0.01)
                await self._follower.catch_up(main)
            return event
        is_left_to_file = event.occasion is Occasion.TOOL_REQUESTED and not run.needs_hooks
        return replace(event, occasion=Occasion.OTHER) if is_left_to_file else event


def tally_of(session: Session) -> Tally:
    if (spend := session.spend) is None:
        return Tally()
    return Tally(spend.tokens, spend.usd + spend.unpriced_usd, spend.side.charged, spend.unpriced)


def _charge_spend(run: Run, member: Member, tracked: Tracked) -> None:
    """Half a transcript would pass for less of a past than the session has."""
    spend, stream = tracked.session.spend, tracked.stream
    if not (spend and stream and stream.read_to_end) or run.awaits_parent:
        return
    first_at = to_seconds(spend.first_at) or math.inf
    tokens, usd, unpriced = spend.before_latest
    total, before_latest = (
        tally_of(tracked.session),
        Tally(tokens, usd, spend.side.charged, unpriced),
    )
    reprice(member, before_latest, total)
    if member.spent is None:  # a resumed session may have answered once before it was read
        latest_at = to_seconds(spend.latest_at) or 0
        if max(run.counts_from, member.counts_from) < latest_at <= clock.now().wall:
            charge_spend(run, member, before_latest, first_at)
    charge_spend(run, member, total, first_at)
