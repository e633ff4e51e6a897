"""Holding a hook until the transcript has what its verdict depends on.

Clients write their rows late, so without this a verdict could be a step or more out of date.
"""

from collections.abc import Callable

import anyio
from msgspec.structs import replace

from hydrad.daemon.engine import Engine
from hydrad.daemon.reading.follower import Follower
from hydrad.daemon.runs.audit import has_file
from hydrad.daemon.sessions.tracked import Tracked
from hydrad.protocol.hooks import HookEvent, HookKind
from hydrad.runs import metering, stuck
from hydrad.runs.run import Run
from hydrad.sessions.loops import LOOPING_AT
from hydrad.sessions.session import Session
from hydrad.spend.charges import Amount
from hydrad.spend.rates import Usage
from hydrad.system.times import to_seconds

RESPONSE_TIMEOUT = 0.8  # seconds; a response's row reaches the disk about 0.1 s after it
BATCH_TIMEOUT = 5.0  # for a client that writes in batches, usually 0.1 to 1 s late
LOOK_EVERY = 0.005
LONGEST_OUTPUT = 128_000  # tokens in one response


class Waiting:
    def __init__(self, engine: Engine, follower: Follower) -> None:
        self._engine, self._follower = engine, follower

    async def for_rows(self, run: Run, event: HookEvent, tracked: Tracked) -> HookEvent:
        """Wait for each kind of row that this hook needs. Returns the event as it is to count."""
        if event.kind is HookKind.STEP_ENDED and event.call_ids:
            await self._for_response(run, event, tracked)
        if event.logged_at and not await self._for_hooks_own_row(run, event, tracked):
            is_left_to_file = event.kind is HookKind.TOOL_REQUESTED and not run.needs_hooks
            event = replace(event, kind=HookKind.OTHER) if is_left_to_file else event
        if event.kind is HookKind.STEP_ENDED or event.answered:
            await self._for_usage(run, tracked)
        return event

    async def _until(self, tracked: Tracked, is_there: Callable[[], bool], timeout: float) -> bool:
        """Read a session's file until a condition holds. Returns False if it does not in time."""
        with anyio.move_on_after(timeout):
            while not is_there():
                await anyio.sleep(LOOK_EVERY)
                await self._follower.catch_up(tracked)
            return True
        return False

    async def _for_response(self, run: Run, event: HookEvent, tracked: Tracked) -> None:
        """Wait for the response whose step has ended, which a quick tool returns ahead of."""
        looks_at_mode = any(each.terms.stop_at or each.terms.advise for each in run.chain)
        # The count of repeats may be two steps old, and is 0 until a call has come twice.
        repeats = max(tracked.session.activity.loops.repeats, 1) + 2
        needs_result = repeats >= stuck.repeats_that_matter(run, LOOPING_AT)
        if not (looks_at_mode or needs_result or self._could_be_spent(run, tracked.session)):
            return
        member = run.members.get(event.who.session)
        earlier_steps = member.steps_before if member and member.in_step else -1

        def has_response() -> bool:
            session = tracked.session
            is_this_step = session.steps > earlier_steps  # a backend may use its ids again
            lacks_result = needs_result and session.activity.awaits == "tool"
            return session.last_tool in event.call_ids and is_this_step and not lacks_result

        await self._until(tracked, has_response, RESPONSE_TIMEOUT)

    async def _for_hooks_own_row(self, run: Run, event: HookEvent, tracked: Tracked) -> bool:
        """Wait for a file from which steps are counted: a hook ahead of it would count twice."""
        main = self._engine.directory.get(tracked.session.parent) or tracked

        def has_row() -> bool:
            return main.stream is None or main.stream.reader.read_up_to >= event.logged_at

        if run.needs_hooks:
            return await self._until(main, has_row, BATCH_TIMEOUT)
        return await self._until(main, has_row, RESPONSE_TIMEOUT if run.terms.advise else 0)

    async def _for_usage(self, run: Run, tracked: Tracked) -> None:
        """Wait before a run is stopped for responses with no usage: they may only be late."""

        def is_metered() -> bool:
            member = run.members.get(tracked.session.id)
            if member is None or run.refuses:
                return True
            return not metering.is_unmetered(run, member, has_file(tracked), more=1)

        await self._until(tracked, is_metered, BATCH_TIMEOUT)

    def _could_be_spent(self, run: Run, session: Session) -> bool:
        if not metering.needs_transcript(run):
            return False
        if session.product is None or session.window_source == "assumed":
            return True
        window = session.window
        largest = Usage(cache_write=window, output=LONGEST_OUTPUT, cache_write_1h=window)
        price = self._engine.pipeline.price_of(session.product)
        usd = price.of(largest, to_seconds(session.updated_at) or 0)
        return metering.could_be_spent(run, Amount(usd, largest.tokens))
