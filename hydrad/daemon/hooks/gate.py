"""A hook's way through the daemon: catch up, learn what it shows, count it, and answer."""

import copy

from hydrad import agents
from hydrad.agents import formats
from hydrad.agents.interface.agent import Agent
from hydrad.daemon.engine import Engine
from hydrad.daemon.hooks.hook import Hook
from hydrad.daemon.hooks.questions import Questions
from hydrad.daemon.hooks.standing import StandingGate
from hydrad.daemon.hooks.status_line import StatusLine
from hydrad.daemon.hooks.waiting import RowWaiter
from hydrad.daemon.reading.reader import Reader
from hydrad.daemon.runs.lineage import level_of
from hydrad.daemon.runs.open_run import OpenRun
from hydrad.daemon.runs.quota_watch import limited_in
from hydrad.daemon.saving.saver import Saver
from hydrad.daemon.sessions.tracked import Tracked
from hydrad.hook import LINGER, is_budgeted
from hydrad.protocol import encode, requests
from hydrad.protocol.hooks import ALLOW, Action, HookEvent, HookKind, Verdict, refusal
from hydrad.protocol.requests import Refused
from hydrad.runs import hooks
from hydrad.runs.endings import why_over
from hydrad.sessions.lifecycle import FINAL, Input
from hydrad.sessions.observations import Quota
from hydrad.system import clock, jsonl
from hydrad.system.processes import Process
from hydrad.system.times import Now, to_text

# How long a hook waits for a long transcript to be read, in seconds. Under a budget it waits for
# as long as it can, as the verdict needs all of it.
FREE_READING = 0.02
RUN_READING = 5.0
TIME_TO_ANSWER = 10.0  # of the time that a budgeted hook waits, this much is kept for the rest
STORE_TIMEOUT = 60.0  # a disk that takes no write for this long has no passing fault


class Gate:
    def __init__(self, engine: Engine, reader: Reader, saver: Saver) -> None:
        self.questions = Questions(engine)
        self._engine, self._reader, self._saver = engine, reader, saver
        self._sessions, self._runs, self._roster = engine.sessions, engine.runs, engine.roster
        self._standing = StandingGate(engine, reader.follower)
        self._status_line = StatusLine(engine, reader.follower)

    async def answer(
        self, request: requests.Hook, payload: bytes, variables: dict[str, str] | None, pid: int
    ) -> bytes:
        """Return the line that the hook is to print, or nothing. `pid` is its own process."""
        self._engine.process(now := clock.now(), commit="later")
        hook = self._parse(request, payload, pid, now)
        event, is_status_line = hook.event, request.get("statusline", False)
        tracked = self._session_of(hook, variables, now)
        self._note_life(hook, tracked, now)
        # Before, so that new rows meet the right window; after, as old rows may name old models.
        self._learn(hook, tracked, variables, now)
        reading_time = _reading_time(hook, bool(self._engine.budgets), now)
        caught_up = await self._reader.follower.catch_up(tracked, reading_time)
        self._learn(hook, tracked, variables, now := clock.now())
        if not event.starts_turn:
            self._sessions.hear_hook(tracked, event, hook.sent_at, now)
        self._note_quota(hook, tracked, now)
        if is_status_line:
            text = await self._status_line.answer(tracked, event.sighting, hook.sent_at, caught_up)
            return text.encode()
        if event.kind is HookKind.EXITED:
            family = self._engine.directory.family(event.who.session)
            for member in [tracked] if event.depth else family:
                self._sessions.advance(member, Input.SAID_GOODBYE, now)
        assert hook.agent.dialect
        can_tell = hook.agent.dialect.shows_notice(event.kind) and not event.ignores_answer
        verdict = await self._standing.verdict(hook, tracked, can_tell)
        if event.starts_turn and verdict.action is not Action.REJECT:  # or else no turn starts
            self._sessions.hear_hook(tracked, event, hook.sent_at, clock.now())
        if hook.run and (of_run := await self._verdict(hook, tracked)) != ALLOW:
            is_only_advice = of_run.action is Action.ADVISE
            if not (is_only_advice and verdict.holds):
                verdict = of_run._replace(notice=verdict.notice)
        if verdict == ALLOW:
            return b""
        if verdict.holds:
            reply = await self._engine.holding.interrupts.at_hook(tracked, verdict.holds, event)
            if reply is not None:
                return reply
        answer = hook.agent.dialect.answer(event.kind, verdict)
        line = encode(answer).rstrip() if answer else b""
        return LINGER + line if verdict.lingers else line

    def _parse(self, request: requests.Hook, payload: bytes, pid: int, now: Now) -> Hook:
        agent, is_status_line = sender_of(request), request.get("statusline", False)
        assert agent.dialect
        try:
            run = self._runs.id_of(request.get("run", ""))
        except Refused:
            if not is_status_line:
                raise
            run = ""
        try:
            event = agent.dialect.read(payload, is_status_line)
        except jsonl.UNREADABLE as error:
            if (opened := self._runs.get(run)) and not is_status_line:
                cause = formats.unreadable_hook(agent)
                self._engine.audit.stop_for_fault(opened, "unreadable", now, cause)
            raise Refused("bad_payload", f"not a hook payload: {error}") from None
        return Hook(request, agent, event, run, pid, now)

    def _session_of(self, hook: Hook, variables: dict[str, str] | None, now: Now) -> Tracked:
        """Return the session that sent a hook, and start to follow it if it is new."""
        agent, who = hook.agent, hook.event.who
        assert agent.dialect
        path = hook.event.path or agent.dialect.file_of(who, variables or {}, str(agent.home))
        is_usable = path and path.startswith("/") and "\0" not in path
        tracked = self._reader.follower.follow(agent, who, path if is_usable else None, now)
        if tracked is None:
            raise Refused("conflict", "that session belongs to another agent")
        return tracked

    def _note_life(self, hook: Hook, tracked: Tracked, now: Now) -> None:
        """Note that a session is alive, and learn its process from the hook's."""
        kind = hook.event.kind
        if kind in (HookKind.EXITED, HookKind.STATUS_LINE):  # these may trail its end
            tracked.life.showed_life(now.steady)
        else:
            self._sessions.spoke(tracked, now)
            if tracked.client is None or kind in (HookKind.STARTED, HookKind.PROMPTED):
                self._reader.liveness.note_hook(tracked, hook.agent, hook.pid, now)
        self._sessions.save(tracked, can_wait=True)

    def _learn(
        self, hook: Hook, tracked: Tracked, variables: dict[str, str] | None, now: Now
    ) -> None:
        """Take in what a hook shows of its session's run, folder and window."""
        session, event, windows = tracked.session, hook.event, self._engine.windows
        evidence_before, run_before = copy.copy(session.evidence), session.run
        self._note_run(hook, tracked, now)
        session.works_in(event.cwd)
        windows.use_variables(session, variables)
        windows.use_sighting(session, event.sighting, event.kind is HookKind.STATUS_LINE)
        if (session.evidence, session.run) != (evidence_before, run_before):
            self._sessions.reconsider_family(tracked, now)
            is_news = (
                session.run != run_before or session.evidence.facts() != evidence_before.facts()
            )
            self._sessions.save(tracked, can_wait=not is_news)

    def _note_run(self, hook: Hook, tracked: Tracked, now: Now) -> None:
        """Have a session join the run that its hook names, or leave one if it starts outside it."""
        session, kind = tracked.session, hook.event.kind
        named, current = self._runs.get(hook.run), self._roster.current(session)
        is_late = kind is HookKind.STATUS_LINE or tracked.life.phase in FINAL
        if named and named is not current and not is_late:
            self._join(hook, tracked, named, now)
        elif current and not named and kind is HookKind.STARTED and not hook.event.depth:
            self._roster.leave(tracked, hook.sent_at)
        if opened := self._roster.current(session) or named:
            session.show_run(opened.run.id, opened.run.summary.name)
        else:
            session.show_run(hook.run or None, None)

    def _join(self, hook: Hook, tracked: Tracked, opened: OpenRun, now: Now) -> None:
        """Put a session in a run, from the earliest time at which it can have worked in it."""
        earliest, session = opened.run.terms.started_at, tracked.session.id
        if hook.event.kind is HookKind.STARTED and not hook.event.depth:
            earliest = max(earliest, hook.sent_at)
            if member := opened.run.members.get(session):
                member.rejoin()
        elif (client := hook.client()) and client.is_agent:
            earliest = max(earliest, client.process.started_at(now.wall))
        self._roster.join(tracked, opened, earliest, now)

    def _note_quota(self, hook: Hook, tracked: Tracked, now: Now) -> None:
        """Take in the quota that a hook shows, and how its session pays if a limit needs that."""
        engine, event, opened = self._engine, hook.event, self._runs.get(hook.run)
        if engine.budgets.any_limits_quota or (opened and limited_in(opened.run)):
            engine.accounts.learn_login(tracked, event, hook.pid)
        # A status line repeats the figure of its session's last response, however old that is.
        is_repeated = event.kind is HookKind.STATUS_LINE
        time = tracked.session.updated_at if is_repeated else to_text(hook.sent_at)
        for window, used_pct, resets_at in event.quota:
            resets = to_text(resets_at) if resets_at else None
            engine.accounts.note_quota(tracked, Quota(time, window, used_pct, resets), now)

    async def _verdict(self, hook: Hook, tracked: Tracked) -> Verdict:
        """Count a hook against its run once the transcript has caught up, and make that durable."""
        event, missing_sign = hook.event, None
        await self.questions.ask_about(tracked.session, event.kind)
        if opened := self._runs.get(hook.run):
            until = hook.gives_up_at - TIME_TO_ANSWER
            waiter = RowWaiter(self._engine, self._reader.follower, opened.run, tracked, until)
            event = await waiter.for_usual_delay(event, hook.sent_at)
            missing_sign = await waiter.for_overdue_rows(event, hook.caller(clock.now()))
        self._engine.process(now := clock.now(), commit="later")
        if (opened := self._runs.use(hook.run, now)) is None:
            return self._refuse_unknown(hook, hook.run)
        if missing := opened.run.missing_ancestor:
            return self._refuse_unknown(hook, missing)
        self._note_run(hook, tracked, now)  # the run may have come back only while the hook waited
        self._engine.audit.check_signs(opened, tracked, now)
        if missing_sign:
            self._engine.audit.stop_for_sign(opened, tracked, missing_sign, now)
        self._engine.quota_watch.check_hook(opened, tracked, event.kind, now)
        verdict = self._count(hook, event, tracked, opened, now)
        time_left = min(hook.gives_up_at - now.steady - 1, STORE_TIMEOUT)
        if not opened.run.needs_hooks or await self._saver.on_disk(time_left):
            return verdict
        self._engine.audit.stop_for_fault(opened, "unstored", now := clock.now())
        return refusal(event.kind, why_over(opened.run.record(now)) or "")

    def _count(
        self, hook: Hook, event: HookEvent, tracked: Tracked, opened: OpenRun, now: Now
    ) -> Verdict:
        """Count a hook against its run's limits, and return the run's verdict."""
        run = opened.run
        # A subagent is in its parent's process, but a session may be resumed in another one.
        known = run.members.get(event.who.parent or event.who.session)
        if known and known.client and (event.depth or event.kind is not HookKind.STARTED):
            hooks.note_sender(run, event, now, known.client, known.level)
        else:
            process: Process | None = client.process if (client := hook.client()) else None
            level = level_of(process, run, hook.request.get("level", 0))
            hooks.note_sender(run, event, now, process, level)
        facts = self._engine.audit.facts_of(tracked, run)
        verdict = hooks.decide(run, event, hook.caller(now), facts, now)
        opened.note_members(event.who.session)
        opened.note_alive(now.wall)
        self._runs.changed(opened, now)
        may_call_model = verdict.text or event.kind is HookKind.TOOL_RETURNED
        if run.refuses and may_call_model and hook.request.get("supervised"):
            can_stop = hook.agent.dialect is None or hook.agent.dialect.can_stop
            return verdict._replace(lingers=hooks.must_wait_to_be_ended(run, event, can_stop))
        return verdict

    def _refuse_unknown(self, hook: Hook, run: str) -> Verdict:
        """Answer a hook for which a run is missing: its own, or one above that."""
        if not is_budgeted(run):
            return ALLOW
        if hook.request.get("supervised") and self._runs.ending_of(run) is None:
            raise Refused("unknown_run", "its supervisor has not told of this run yet")
        return refusal(hook.event.kind, "this run has ended, or is not known")


def sender_of(request: requests.Hook) -> Agent:
    """Return the agent that a hook says it is from. Raises Refused."""
    agent = agents.AGENTS.get(name := request.get("agent") or agents.DEFAULT.name)
    if agent is None or agent.dialect is None:
        raise Refused("bad_request", f"no agent called {name!r} has hooks")
    return agent


def _reading_time(hook: Hook, has_budgets: bool, now: Now) -> float:
    """Return the seconds for which a hook may wait while its transcript is read."""
    if not (hook.run or has_budgets) or hook.event.kind is HookKind.STATUS_LINE:
        return FREE_READING
    return max(hook.gives_up_at - now.steady - TIME_TO_ANSWER, RUN_READING)
