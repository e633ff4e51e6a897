"""A hook's verdict from the standing budgets, once the rows that it depends on have come."""

from weakref import WeakKeyDictionary

import anyio

from hydrad.budget.limits import COST, REPEATS, TOKENS
from hydrad.daemon.budgets.budgets import BudgetStatus
from hydrad.daemon.engine import Engine
from hydrad.daemon.hooks.hook import Hook
from hydrad.daemon.hooks.waiting import RESPONSE_TIMEOUT, likely_step, read_until
from hydrad.daemon.reading.follower import Follower
from hydrad.daemon.runs.audit import reports_steps
from hydrad.daemon.sessions.tracked import Tracked
from hydrad.hook import TIMEOUT_STANDING
from hydrad.protocol.hooks import ALLOW, HookEvent, HookKind, Verdict
from hydrad.protocol.points import could_reach
from hydrad.runs.metering import STEP_GROWTH
from hydrad.system import clock
from hydrad.system.times import to_seconds

LONGEST_HOLD = TIMEOUT_STANDING - 2  # seconds: as long as the hook waits, less the time to answer
STEPS_IN_FLIGHT = 4  # taken to be unread, of this agent and of others under the same budget


class StandingGate:
    def __init__(self, engine: Engine, follower: Follower) -> None:
        self._engine, self._follower = engine, follower
        self._started_at = clock.now().steady
        # When each registration of the hook last told of a session's final answer.
        self._answers: WeakKeyDictionary[Tracked, dict[str, float]] = WeakKeyDictionary()

    async def verdict(self, hook: Hook, tracked: Tracked, can_tell: bool) -> Verdict:
        """Return the standing budgets' verdict on a hook. Near a limit, wait for its rows first."""
        engine, event = self._engine, hook.event
        if not engine.holding.is_active():
            return ALLOW
        last_answer_at = self._note_answer(hook, tracked)
        until = min(clock.now().steady + LONGEST_HOLD, hook.gives_up_at - 1)
        if engine.budgets:
            await self._for_other_sessions(until)
        engine.pipeline.find_project(tracked.session)
        engine.process(clock.now(), commit="later")
        if any(self._is_near(tracked, x) for x in engine.budgets.covering(tracked)):
            await self._for_own_rows(tracked, event, last_answer_at, until)
            engine.process(clock.now(), commit="later")
        return engine.holding.verdict(tracked, event, can_tell, clock.now())

    def _note_answer(self, hook: Hook, tracked: Tracked) -> float:
        """Remember a hook that tells of a final answer. Returns the time of the one before, or 0.

        Two registrations tell of each answer twice, so a hook is compared only with its own.
        """
        if not (hook.event.answered and (via := hook.request.get("via"))):
            return 0.0
        times = self._answers.setdefault(tracked, {})
        before, times[via] = times.get(via, 0.0), hook.sent_at
        return before if before < hook.sent_at else 0.0

    async def _for_own_rows(
        self, tracked: Tracked, event: HookEvent, last_answer_at: float, until: float
    ) -> None:
        main = self._engine.directory.main_of(tracked)
        if self._engine.holding.unheld.keeps_no_transcript(main):
            return
        file = main if event.logged_at else tracked
        await read_until(
            self._follower, file, lambda: _has_rows(file, event, last_answer_at), until
        )
        if event.logged_at and event.depth and event.kind is HookKind.TOOL_REQUESTED:
            # A subagent asks for a tool before the end of its response, which has the usage.
            until = min(until, clock.now().steady + RESPONSE_TIMEOUT)
            await read_until(self._follower, file, lambda: _has_responded(tracked), until)

    async def _for_other_sessions(self, until: float) -> None:
        """Wait until a daemon that has just started knows what was spent while none ran."""
        if (left := min(until, self._started_at + LONGEST_HOLD) - clock.now().steady) > 0:
            with anyio.move_on_after(left):
                await self._engine.budgets.has_read_disk.wait()

    def _is_near(self, tracked: Tracked, status: BudgetStatus) -> bool:
        """Tell whether rows that are still on their way could spend a budget."""
        budget, record = status
        if budget.action != "stop" or record["state"] == "spent":
            return False
        limits, counters = record["limits"], record["counters"]
        step = likely_step(self._engine, tracked.session)
        unread = {
            COST: step.usd * STEPS_IN_FLIGHT,
            TOKENS: step.tokens * STEPS_IN_FLIGHT,
            REPEATS: 2,
        }
        for limit, amount in unread.items():
            if limit.field in limits and counters[limit.counter] + amount >= limits[limit.field]:
                return True
        context = self._engine.sessions.listed.get(record["session"] or "")
        return bool(
            budget.stop_at and context and could_reach(context, budget.stop_at, STEP_GROWTH)
        )


def _has_rows(tracked: Tracked, event: HookEvent, last_answer_at: float) -> bool:
    """Tell whether a transcript has the response that a hook follows, where that can be told."""
    if tracked.stream is None:
        return True
    if event.logged_at:
        return tracked.stream.reader.read_up_to >= event.logged_at
    if event.kind is HookKind.STEP_ENDED and event.call_ids:
        return tracked.session.last_tool in event.call_ids
    if event.answered and reports_steps(tracked):  # another Stop hook may keep the turn going
        activity, responded_at = tracked.session.activity, tracked.session.crosscheck.responded_at
        is_over = activity.may_be_over or not activity.is_in_turn
        return is_over and (to_seconds(responded_at) or 0) > last_answer_at
    return True


def _has_responded(tracked: Tracked) -> bool:
    """Tell whether a session's rows have a response since its latest tool returned."""
    return tracked.session.crosscheck.responded_at > tracked.session.activity.returned_at
