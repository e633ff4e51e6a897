"""The private requests of `hydrad run`, whose supervisor starts a run, follows it and ends it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import anyio
from msgspec import to_builtins

from hydrad.budget.limits import DEADLINE, flags_of
from hydrad.daemon.api.runs import check_prices, reply_with
from hydrad.daemon.daemon import Daemon
from hydrad.daemon.runs.lost import notes_on
from hydrad.daemon.runs.open_run import Listener, OpenRun
from hydrad.protocol import Message, encode, requests
from hydrad.protocol.requests import Refused
from hydrad.runs.endings import Exit
from hydrad.runs.run import Run
from hydrad.server.connection import Connection
from hydrad.system import clock
from hydrad.system.times import Now

HEARTBEAT = 1.0  # seconds; a supervisor that hears nothing takes the daemon for frozen
RESTING_HEARTBEAT = 20.0  # during a pause, which should cost nothing
MOST_NOTES = 200_000


class Supervisor:
    """One connection from a supervisor."""

    def __init__(self, daemon: Daemon, connection: Connection) -> None:
        self._daemon, self._connection = daemon, connection
        self._engine, self._runs = daemon.engine, daemon.engine.runs
        self._notes: list[Any] = []  # that it has handed back

    def take_notes(self, request: requests.HandBack) -> None:
        """Keep the notes from which a run that the store has lost will be restored."""
        if len(self._notes) > MOST_NOTES:
            raise Refused("too_large", f"a run cannot be handed back with over {MOST_NOTES} notes")
        self._notes += request["notes"]

    async def supervise(self, request: requests.Supervise) -> None:
        """Send the run's record now, at each change, and as a heartbeat; then its last event."""
        id, connection = request["run"], self._connection
        is_new = request["last_record"] is None and not self._runs.is_open(id)
        if is_new and self._runs.ending_of(id) is None and (instead := await self._start(request)):
            await connection.send(encode(instead))
            return
        if self._runs.ending_of(id) is None:
            opened = self._run_for(request, clock.now())
            listener = opened.listen(self._engine.roster.of_run(id), self._runs.children_of(id))
            first_only = {}
            if opened.run.terms.can_pause or opened.run.summary.resumes:
                first_only["last_session"] = self._engine.resuming.last_session(opened.run)
            try:
                while self._runs.is_open(id):
                    await self._daemon.saver.written()
                    if self._runs.is_open(id):
                        news, first_only = _news(opened, listener, clock.now()) | first_only, {}
                        await connection.send(encode(news))
                    with anyio.move_on_after(RESTING_HEARTBEAT if opened.is_resting else HEARTBEAT):
                        await listener.changed.wait()
            finally:
                opened.stop_listening(listener, clock.now())
        await self._daemon.saver.written()
        await connection.send(encode(self._runs.ending_of(id)))

    async def finish(self, request: requests.Finish) -> Message:
        """Return the run's very latest record. With a `status`, end it and return that event."""
        id, status = request["run"], request.get("status")
        if ending := self._runs.ending_of(id):
            return ending
        opened = self._run_for(request, clock.now())
        await self._read_all_of(opened)
        if ending := self._runs.ending_of(id):
            return ending
        opened.run.set_elapsed(request["elapsed"], now := clock.now())
        if request["timed_out"]:
            opened.run.stop(DEADLINE.name)
            self._runs.changed(opened, now)
        if self._was_stopped_on_request(opened.run):
            opened.run.stop("user")
            self._runs.changed(opened, now)
        if request.get("succeeded"):
            self._engine.audit.check_finished_run(opened, now)
            self._engine.quota_watch.check_finished_run(opened, now)
        if request.get("would_go_on"):
            self._engine.pauses.check_attempt(opened, request.get("succeeded", False), now)
        if status is None:
            all_news = Listener(self._engine.roster.of_run(id), self._runs.children_of(id))
            return _news(opened, all_news, now)
        self._engine.close_sessions_of(opened, now)
        cut_off = request.get("interrupted", False)
        exit = Exit(status, request.get("why"), "stopped" if cut_off else None)
        event = self._engine.end_run(opened, exit, now)
        self._engine.process(now)  # which gives the event its `seq`
        if opened.run.summary.name:  # so that no `--resume` after a power cut does it again
            await self._daemon.saver.on_disk()
        return event

    def _was_stopped_on_request(self, run: Run) -> bool:
        """Tell whether `hydrad stop --session` cut off the last turn of the run's own agent.

        A headless client then exits 0, which would pass for a finished task.
        """
        if run.terms.wraps or not run.summary.sessions:
            return False
        return self._engine.holding.stopped_turns.was_cut_short(run.summary.sessions[-1])

    async def _start(self, facts: requests.RunFacts) -> Message | None:
        """Start a new run, or else return the reply that says why not. Raises Refused."""
        resuming, pid = self._engine.resuming, self._connection.pid
        if not facts.get("parent") and (outer := self._runs.around(pid)):
            return _inside(outer)
        await check_prices(self._daemon, facts)
        earlier = None
        if resuming.is_wanted(facts):
            await self._end_vanished_namesakes(facts)
            # No `await` may follow this one, or a run could end unseen by `earlier_run`.
            await self._daemon.saver.written()
            if self._runs.is_open(facts["run"]):  # its request was sent again meanwhile
                return None
            if self._engine.committer.is_failing:  # so a run that is done may not be in the store
                why = f"{self._engine.store.path} cannot be written, so nothing can be resumed"
                raise Refused("not_stored", f"{why}; see `hydrad doctor`")
            earlier = resuming.earlier_run(facts)
        if earlier and resuming.is_done(earlier):
            if parent := self._runs.get(self._runs.id_of(facts.get("parent") or "")):
                for run in parent.run.chain:
                    run.summary.note_skipped_run()
                self._runs.changed(parent, clock.now())
            return {"type": "done", "ending": earlier}
        if not self._runs.is_open(facts["run"]):
            self._runs.start_supervised(facts, pid, clock.now(), earlier)
        return None

    async def _end_vanished_namesakes(self, facts: requests.RunFacts) -> None:
        """Have the run that is to be resumed ended first, if a power cut has left it open."""
        namesakes = self._engine.resuming.namesakes
        async with self._showing_life():
            while any(x.supervisor and x.supervisor.is_gone() for x in namesakes(facts)):
                await self._daemon.end_orphaned_runs()
                await anyio.sleep(0.05)  # until its connection is seen to be broken

    def _run_for(self, facts: requests.RunFacts, now: Now) -> OpenRun:
        """Return the supervisor's run: the open one, a new one, or one that it has handed back."""
        pid = self._connection.pid
        if opened := self._runs.get(facts["run"]):
            if facts.get("is_resting") or facts.get("leg", 0) > opened.run.progress.launch:
                self._engine.close_sessions_of(opened, now)
        elif facts["last_record"] is None:
            opened = self._runs.start_supervised(facts, pid, now)
        elif self._notes:
            opened = self._engine.lost_runs.restore(facts, self._notes, now)
            self._daemon.reader.read_run_again(opened, now)
        else:
            raise Refused("run_lost", "the daemon has lost this run, and needs its notes")
        self._runs.hear_supervisor(opened, facts, pid, now)
        return opened

    async def _read_all_of(self, opened: OpenRun) -> None:
        """Read the run's transcripts to their ends, however long that takes."""
        async with self._showing_life():
            await self._daemon.unhooked.settle(opened)
            await self._daemon.reader.catch_up_run(opened)

    @asynccontextmanager
    async def _showing_life(self) -> AsyncIterator[None]:
        """Keep the supervisor from taking a long job for a frozen daemon."""

        async def show_life() -> None:
            while True:
                await anyio.sleep(HEARTBEAT)
                self._connection.offer_if_open(b" ")  # the reply's JSON may start with spaces

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(show_life)
            yield
            tasks.cancel_scope.cancel()


def _news(opened: OpenRun, listener: Listener, now: Now) -> Message:
    """Return a run's record, with the notes that have changed since the supervisor last heard."""
    notes = notes_on(opened.run, *listener.take(), now)
    return reply_with(opened, now) | {"notes": to_builtins(notes)}


def _inside(outer: Run) -> Message:
    """Return the reply that tells a supervisor with a clean environment which run it is inside."""
    flags = {
        flag
        for run in outer.chain
        for flag in flags_of(run.allowance.limits, run.terms.stop_at, run.terms.advise)
    }
    return {"type": "inside", "run": outer.id, "flags": sorted(flags)}
