"""A hook or a status line: catch up, learn what it shows of its session, and answer."""

import copy

from hydrad import agents
from hydrad.agents.interface import Agent
from hydrad.agents.windows import SessionWindows, level_in
from hydrad.context import mode_for, percentage
from hydrad.daemon.enforcer import Enforcer
from hydrad.daemon.follower import Follower
from hydrad.daemon.liveness import Liveness
from hydrad.daemon.questions import Questions
from hydrad.daemon.sessions import Sessions
from hydrad.daemon.tracked import Tracked
from hydrad.hook import LINGER
from hydrad.protocol import display, encode, requests
from hydrad.protocol.hooks import HookEvent, Occasion, Sighting
from hydrad.protocol.requests import Refused
from hydrad.sessions.lifecycle import LOUD, Input
from hydrad.sessions.observations import Level, Quota, Stated
from hydrad.sessions.session import Session
from hydrad.sessions.status_line import Agreement, is_out_of_step
from hydrad.system import clock, jsonl
from hydrad.system.times import Now, to_seconds, to_text

# How long a hook waits for a long transcript to be read. A budget needs the whole of it.
FREE_PATIENCE = 0.02
RUN_PATIENCE = 5.0


class Hooks:
    def __init__(
        self,
        sessions: Sessions,
        follower: Follower,
        windows: SessionWindows,
        enforcer: Enforcer,
        liveness: Liveness,
        questions: Questions,
    ) -> None:
        self._sessions, self._follower, self._questions = sessions, follower, questions
        self._windows, self._enforcer, self._liveness = windows, enforcer, liveness

    def sender(self, request: requests.Hook) -> Agent:
        agent = agents.AGENTS.get(name := request.get("agent") or agents.DEFAULT.name)
        if agent is None or agent.dialect is None:
            raise Refused("bad_request", f"no agent called {name!r} has hooks")
        return agent

    async def answer(
        self, request: requests.Hook, payload: bytes, variables: dict[str, str] | None, pid: int
    ) -> bytes:
        """One line, or nothing. `pid` is the hook's own process."""
        agent, is_status_line = self.sender(request), request.get("statusline", False)
        run, now = request.get("run", ""), clock.now()
        assert agent.dialect
        try:
            event = agent.dialect.read(payload, is_status_line)
        except jsonl.UNREADABLE as error:
            if not is_status_line:
                self._enforcer.give_up(run)
            raise Refused("bad_payload", f"not a hook payload: {error}") from None
        path = event.path or agent.dialect.file_of(event.who, variables or {}, str(agent.home))
        path = path if path and path[0] == "/" and "\0" not in path else None
        if (tracked := self._follower.follow(agent, event.who, path, now)) is None:
            raise Refused("conflict", "that session belongs to another agent")
        self._note_life(tracked, agent, event, pid, now)
        if event.occasion is Occasion.STARTED:
            self._enforcer.forgive_past(run, tracked.session, event.sighting.resumed, now)
        # Before, so that new lines meet the right window; after, as old lines may name old models.
        self._learn(tracked, run, event, variables)
        in_run = bool(run) and not is_status_line
        caught_up = await self._follower.catch_up(
            tracked, RUN_PATIENCE if in_run else FREE_PATIENCE
        )
        self._learn(tracked, run, event, variables)
        self._sessions.hear_hook(tracked, event, min(request.get("time", now.wall), now.wall), now)
        for window, used_pct, resets_at in event.quota:  # as of the session's last response
            resets = to_text(resets_at) if resets_at else None
            quota = Quota(tracked.session.updated_at, window, used_pct, resets)
            self._sessions.quotas.note(agent.name, quota, now)
        if is_status_line:
            if caught_up and self._take_total(tracked, event.sighting, request.get("time", 0)):
                await self._follower.catch_up(tracked, FREE_PATIENCE)
            return self._status_line(tracked, event, request.get("time", 0), caught_up).encode()
        if event.occasion is Occasion.EXITED:
            for member in (
                [tracked] if event.depth else list(self._sessions.family(event.who.session))
            ):
                self._sessions.advance(member, Input.SAID_GOODBYE, clock.now())
        if not in_run:
            return b""
        await self._questions.ask_about(tracked.session, event.occasion)
        verdict = await self._enforcer.decide(request, event, tracked, pid)
        answer = agent.dialect.answer(event.occasion, verdict)
        return LINGER * verdict.lingers + (encode(answer).rstrip() if answer else b"")

    def _note_life(
        self, tracked: Tracked, agent: Agent, event: HookEvent, pid: int, now: Now
    ) -> None:
        if event.occasion in (Occasion.EXITED, Occasion.STATUS_LINE):  # these may trail its end
            tracked.life.showed_life(now.steady)
        else:
            self._sessions.spoke(tracked, now)
            if tracked.client is None or event.occasion in (Occasion.STARTED, Occasion.PROMPTED):
                self._liveness.note_hook(tracked, agent, pid)
        self._sessions.save(tracked, can_wait=True)

    def _learn(
        self, tracked: Tracked, run: str, event: HookEvent, variables: dict[str, str] | None
    ) -> None:
        session = tracked.session
        before = copy.copy(session.evidence), session.run
        self._sessions.put_in_run(session, run or None)
        session.cwd = session.cwd or event.cwd
        self._windows.use_variables(session, variables)
        self._windows.use_sighting(session, event.sighting, event.occasion is Occasion.STATUS_LINE)
        if (session.evidence, session.run) != before:
            self._sessions.reconsider_family(tracked, clock.now())
            is_news = (session.evidence.facts(), session.run) != (before[0].facts(), before[1])
            self._sessions.save(tracked, can_wait=not is_news)

    def _take_total(self, tracked: Tracked, seen: Sighting, sent_at: float) -> bool:
        """Only while every response in it is on disk too, or that one would be counted twice."""
        session, now = tracked.session, clock.now()
        if seen.total_usd is None or session.spend is None or seen.used not in (0, session.used):
            return False
        last, subagents = session.spend.side.last, self._sessions.family(session.id)
        if (last and last.usd == seen.total_usd) or _overtaken(session, sent_at, now):
            return False
        if any(x is not tracked and x.life.phase in LOUD for x in subagents):
            return False
        began = to_text(max(now.wall - seen.total_seconds, 0))
        self._sessions.observe(
            tracked, [Stated(seen.total_usd, began, seen.total_seconds, False)], now, now
        )
        return True

    def _status_line(
        self, tracked: Tracked, event: HookEvent, sent_at: float, caught_up: bool
    ) -> str:
        session, now = tracked.session, clock.now()
        used = event.sighting.used  # 0 before the first call, and after a compaction
        if not caught_up:
            pct = percentage(used, session.window)
            return f"{pct}% {mode_for(pct)}" if used else "context unknown"
        used = level_in(event.sighting, session)
        spends = [x.session.spend for x in self._sessions.family(session.id) if x.session.spend]
        usd, agreed = sum(spend.usd for spend in spends), session.status_line
        is_news = used and used != session.used and not _overtaken(session, sent_at, now)
        if is_news and not is_out_of_step(
            event.sighting, session.used, usd, agreed, session.activity
        ):
            self._sessions.observe(tracked, (Level("", used),), now, now)
            self._sessions.read_to_end(tracked, now)
            self._sessions.save(tracked)
        if used == session.used:
            session.status_line = Agreement.of(event.sighting, usd)
        if session.used is None:
            return "context unknown"
        record = session.record()
        cost = display.cost(*(spend.record() for spend in spends))
        # The user can see the others in the client itself.
        stuck = record["activity"] if record["activity"] in ("stalled", "looping") else None
        parts = f"{display.level(record)} {record['mode']}", display.outlook(record), cost, stuck
        return " · ".join(filter(None, parts))


def _overtaken(session: Session, sent_at: float, now: Now) -> bool:
    """Has the transcript moved on since the payload was made? Then it would look like a rewind."""
    return sent_at < (to_seconds(session.updated_at) or 0) <= now.wall
