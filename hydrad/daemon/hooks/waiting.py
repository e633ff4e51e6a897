"""Holding a hook until the transcript has what its verdict depends on.

Clients write their rows late, so without this a verdict could be a step or more out of date.
"""

from collections.abc import Callable

import anyio
from msgspec.structs import replace

from hydrad.daemon.engine import Engine
from hydrad.daemon.reading.follower import Follower
from hydrad.daemon.runs.audit import file_facts, reports_steps
from hydrad.daemon.sessions.tracked import Tracked
from hydrad.protocol.hooks import HookEvent, HookKind
from hydrad.protocol.signs import Sign
from hydrad.runs import metering, stuck
from hydrad.runs.member import Caller, Member
from hydrad.runs.run import Run
from hydrad.sessions.loops import LOOPING_AT
from hydrad.sessions.session import LARGEST_PREAMBLE, Session
from hydrad.spend.charges import Amount, priced
from hydrad.spend.rates import Product, Usage
from hydrad.system import clock
from hydrad.system.times import to_seconds

RESPONSE_TIMEOUT = 0.8  # seconds; a response's row usually reaches the disk 0.1 s after it
BATCH_TIMEOUT = 5.0  # for a client that writes in batches, usually 0.1 to 1 s late
LOOK_EVERY = 0.005
LOOK_RARELY = 0.05  # once a row is overdue, as the machine is then probably busy
LONGEST_OUTPUT = 128_000  # tokens in one response


class RowWaiter:
    """Waits for one hook's rows. The hook can be held until `until`, on the steady clock."""

    def __init__(
        self, engine: Engine, follower: Follower, run: Run, tracked: Tracked, until: float
    ) -> None:
        self._engine, self._follower = engine, follower
        self._run, self._tracked, self._until = run, tracked, until

    async def for_usual_delay(self, event: HookEvent, sent_at: float) -> HookEvent:
        """Wait briefly for the rows that this hook is about, and return the event to count.

        In a run that needs no hooks, a tool request can come before its row, or after its result.
        It then counts as `OTHER`, as the transcript counts that call.
        """
        if event.kind is HookKind.STEP_ENDED and event.call_ids:
            await self._for_response(event)
        is_early = event.logged_at and not await self._for_hooks_own_row(event)
        if event.kind is not HookKind.TOOL_REQUESTED or self._run.needs_hooks:
            return event
        returned_at = to_seconds(self._tracked.session.activity.returned_at) or 0
        is_late = returned_at > sent_at and not reports_steps(self._tracked)
        return replace(event, kind=HookKind.OTHER) if is_early or is_late else event

    async def for_overdue_rows(self, event: HookEvent, caller: Caller) -> Sign | None:
        """Hold the agent while rows are late and a limit is near.

        Returns the sign that is missing, if the hook cannot be held for any longer.
        """
        if not (self._run.needs_hooks and file_facts(self._tracked).is_expected):
            return None
        if event.answered:
            return await self._for_first_tokens(event, caller)
        precedes_model_call = HookKind.STEP_ENDED
        if not reports_steps(self._tracked):
            precedes_model_call = HookKind.TOOL_REQUESTED
        if event.kind is not precedes_model_call:
            return None

        def is_safe() -> bool:
            late = self._late_steps(event, caller)
            return not late or self._run.refuses or not self._is_near_a_limit(late)

        if await self._wait_until(is_safe):
            return None
        # One step may be the client's own, and get no row. The next hook will tell.
        has_responded = self._tracked.session.crosscheck.responses
        return None if has_responded and self._late_steps(event, caller) == 1 else "responses"

    @property
    def _member(self) -> Member:
        return self._run.members.get(self._tracked.session.id) or Member()

    async def _wait_until(
        self,
        is_there: Callable[[], bool],
        timeout: float | None = None,
        file: Tracked | None = None,
    ) -> bool:
        """Read the transcript until a condition holds. Returns False if it does not in time."""
        until = self._until if timeout is None else clock.now().steady + timeout
        return await read_until(self._follower, file or self._tracked, is_there, until)

    async def _for_response(self, event: HookEvent) -> None:
        """Wait for the row of the step that has ended. A quick tool's hook comes before it."""
        run, member = self._run, self._member
        looks_at_mode = any(each.terms.stop_at or each.terms.advise for each in run.chain)
        needs_result = self._could_be_looping(steps=2)
        if not (looks_at_mode or needs_result or self._largest_response_could_pass_a_cap()):
            return
        earlier_steps = member.steps_before if member.in_step else -1

        def has_response() -> bool:
            session = self._tracked.session
            is_this_step = session.steps > earlier_steps  # a backend may use its ids again
            lacks_result = needs_result and session.activity.awaits == "tool"
            return session.last_tool in event.call_ids and is_this_step and not lacks_result

        await self._wait_until(has_response, RESPONSE_TIMEOUT)

    async def _for_hooks_own_row(self, event: HookEvent) -> bool:
        """Wait until the transcript has reached the hook's time. Returns False if it does not.

        This is for a client whose steps are counted from its transcript. A hook that came ahead of
        its row would have its step counted twice.
        """
        main = self._engine.directory.get(self._tracked.session.parent) or self._tracked

        def has_row() -> bool:
            return main.stream is None or main.stream.reader.read_up_to >= event.logged_at

        if self._run.needs_hooks:
            is_dated = main.stream and main.stream.reader.read_up_to
            return await self._wait_until(has_row, None if is_dated else BATCH_TIMEOUT, main)
        timeout = RESPONSE_TIMEOUT if self._run.terms.advise else 0
        return await self._wait_until(has_row, timeout, main)

    async def _for_first_tokens(self, event: HookEvent, caller: Caller) -> Sign | None:
        """Hold a final answer while too many in a row have shown no tokens.

        Returns the sign that is missing, if the tokens never come.
        """
        run = self._run

        def is_free() -> bool:
            member = self._member
            if member.has_paid or run.refuses or not metering.needs_tokens(run):
                return False
            is_new = not member.has_counted(event.digest, caller)
            return metering.unpaid_answers(run) + is_new >= metering.IN_A_ROW

        def lacks_tokens() -> bool:
            return self._tracked.session.crosscheck.unmetered > 0

        await self._wait_until(lambda: not is_free() or lacks_tokens())
        if not is_free():
            return None
        return "responses" if self._is_silent() else "tokens"

    def _is_silent(self) -> bool:
        return metering.is_silent(self._member, file_facts(self._tracked))

    def _late_steps(self, event: HookEvent, caller: Caller) -> int:
        """Return how many steps the hooks have shown, with this one, and the transcript has not."""
        member = self._member
        file = file_facts(self._tracked)
        if reports_steps(self._tracked):
            is_new = not member.has_counted(event.digest, caller)
            return member.late_steps(file.responses, file.responded_at, and_one_more=is_new)
        # Such a client writes before it calls a hook, so its file is either current or silent.
        return member.running_tools + 1 if metering.is_silent(member, file) else 0

    def _is_near_a_limit(self, late: int) -> bool:
        """Tell whether this many unread steps could reach any limit of the run."""
        run, session = self._run, self._tracked.session
        record = self._engine.sessions.listed.get(session.id)
        return (
            metering.could_be_spent(run, late, likely_step(self._engine, session))
            or (not session.parent and metering.could_be_full(run, late, record))
            or (not reports_steps(self._tracked) and metering.could_pass_a_count(run, late))
            or self._could_be_looping(late, looping_at=float("inf"))
        )

    def _could_be_looping(self, steps: int, looping_at: float = LOOPING_AT) -> bool:
        """Tell whether so many more repeats would matter. A call that came once is counted as 0."""
        repeats = max(self._tracked.session.activity.loops.repeats, 1) + steps
        return repeats >= stuck.repeats_that_matter(self._run, looping_at)

    def _largest_response_could_pass_a_cap(self) -> bool:
        session = self._tracked.session
        if not metering.needs_tokens(self._run):
            return False
        if session.product is None or session.window_source == "assumed":
            return True
        window = session.window
        largest = Usage(cache_write=window, output=LONGEST_OUTPUT, cache_write_1h=window)
        return metering.could_be_spent(self._run, 2, _amount_of(largest, session, self._engine))


async def read_until(
    follower: Follower, tracked: Tracked, is_there: Callable[[], bool], until: float
) -> bool:
    """Read a transcript until a condition holds. Returns False if the time `until` comes first."""
    began = clock.now().steady
    while not is_there():
        if (now := clock.now().steady) >= until:
            return False
        await anyio.sleep(LOOK_EVERY if now - began < RESPONSE_TIMEOUT else LOOK_RARELY)
        await follower.catch_up(tracked, until - now)
    return True


def likely_step(engine: Engine, session: Session) -> Amount:
    """Return what a step of a session that is not on disk yet is taken to have cost."""
    context = (session.used or LARGEST_PREAMBLE) + metering.STEP_GROWTH
    return _amount_of(Usage(cache_write=context, output=metering.STEP_OUTPUT), session, engine)


def _amount_of(usage: Usage, session: Session, engine: Engine) -> Amount:
    """Return what a budget would pay for some usage. An unknown model gets a guessed price."""
    product, price_of = session.product or Product(""), engine.pipeline.price_of
    return priced("", clock.now().wall, "", "response", product, usage, None, price_of).amount
