"""The daemon's parts, put together around the engine, and the upkeep that they need."""

import logging
import os
import shutil
from pathlib import Path

import anyio
import anyio.lowlevel
from anyio.abc import TaskGroup

from hydrad.agents import configuration, formats
from hydrad.agents.interface.launching import SCRATCH_PREFIX
from hydrad.config.settings import Settings
from hydrad.daemon.alarm import LoopAlarm
from hydrad.daemon.engine import Engine
from hydrad.daemon.hooks.gate import Gate
from hydrad.daemon.reading.filler import Filler
from hydrad.daemon.reading.reader import Reader
from hydrad.daemon.runs.open_run import OpenRun
from hydrad.daemon.runs.unhooked import Unhooked
from hydrad.daemon.runs.watchdog import Watchdog
from hydrad.daemon.saving.recovery import recover, restore_history
from hydrad.daemon.saving.saver import Saver
from hydrad.daemon.settings import LiveSettings
from hydrad.daemon.slices import in_slices
from hydrad.hook import has_budgets
from hydrad.protocol import PROTOCOL
from hydrad.protocol.events import Filter
from hydrad.protocol.records import HealthRecord, Status
from hydrad.runs.endings import VANISHED, Exit
from hydrad.server.hub import Hub
from hydrad.sessions.lifecycle import Phase
from hydrad.store.tables.heartbeat import HEARTBEAT, Heartbeat
from hydrad.system import clock
from hydrad.system.clock import SLICE
from hydrad.system.files import SAVING, as_text
from hydrad.system.health import Health
from hydrad.system.times import Now

TICK, RESTING_TICK = 1.0, 1.8  # seconds; each wake-up is most of what an idle daemon costs
SAVE_EVERY = 5.0
SAVE_CACHES_EVERY = 30.0
PRUNE_EVERY = 60.0

_ABANDONED = Exit(why="whoever started it went away", cut_off="stopped")


class Daemon:
    """Owns the engine and the parts that wait for files, hooks and the disk."""

    def __init__(self, state_dir: Path, on_demand: bool = False, lenient: bool = False) -> None:
        """Recover the stored state. If `lenient`, bad settings are reported instead of raised."""
        now, health = clock.now(), Health()
        self.on_demand, self.hub = on_demand, Hub()
        self._settings = settings = LiveSettings(state_dir, health, lenient)
        self._alarm = LoopAlarm(self._run_engine)
        self.engine = engine = Engine(
            state_dir, settings.settings, settings.registry, health, self.hub, self._alarm
        )
        self.saver = Saver(engine)
        self.filler = Filler(engine, self.saver)
        self.reader = Reader(engine, self.saver, now, self._fill_soon)
        self.gate = Gate(engine, self.reader, self.saver)
        self.unhooked = Unhooked(engine, self.reader)
        self._watchdog = Watchdog(engine.runs, engine.sessions, now)
        self._prices_changed = anyio.Event()
        self._started_at = self._saved_at = self._cached_at = self._pruned_at = now.steady
        self._apply_settings(now)
        self._note_refused_budgets()
        self._needs_refill = not recover(engine, now)
        self._repairs_handled = 0

    async def start(self) -> None:
        """Finish the recovery. Afterwards the epoch is in the store, so a client may hear of it."""
        engine = self.engine
        await self._reconsider_all()
        await self.reader.start()
        now = clock.now()
        for tracked in [tracked for tracked in engine.directory if tracked.stream is None]:
            engine.models.note_session(tracked.session, now)
            engine.sessions.read_to_end(tracked, now)
        for opened in engine.runs:
            if opened.run.progress.spending.expects_more:
                self.reader.read_run_again(opened, now)
        await self.mend_store(now)
        await self.saver.written()

    def start_tasks(self, tasks: TaskGroup) -> None:
        self.reader.start_tasks(tasks)
        tasks.start_soon(self.saver.keep_store_small)
        tasks.start_soon(self.unhooked.run)
        tasks.start_soon(self.engine.holding.interrupts.run)
        tasks.start_soon(self.hub.drop_hangups)
        tasks.start_soon(self._keep_prices_current)
        tasks.start_soon(self.filler.run)

    @property
    def settings(self) -> Settings:
        return self._settings.settings

    @property
    def is_needed(self) -> bool:
        """Whether a daemon that was started on demand must stay, for a run or a budget."""
        return bool(self.engine.runs or self.engine.budgets or self.engine.holding.mistake)

    @property
    def until_next_tick(self) -> float:
        is_needed = self.engine.directory or self.engine.runs or self.on_demand
        return TICK if is_needed or not self.reader.file_events.working else RESTING_TICK

    async def tick(self) -> None:
        """Do the work that is due about once a second: polls, timeouts, saves and pruning."""
        await self.reader.tick(clock.now())
        await self._follow_settings()
        self.reader.notice_suspension(clock.now())  # or the long jobs' sum could pass for one
        await self._retire_sessions()
        self.reader.notice_suspension(clock.now())
        await self.end_orphaned_runs()
        self.engine.pauses.tick(now := clock.now())
        self._watchdog.tick(now)
        await self.mend_store(now)
        if now.steady - self._saved_at >= SAVE_EVERY:
            self._saved_at = now.steady
            self.reader.file_events.check()
            self._settings.keep_copy()
            await self.save(with_caches=now.steady - self._cached_at >= SAVE_CACHES_EVERY)
        if now.steady - self._pruned_at >= PRUNE_EVERY:
            self._pruned_at = now.steady
            await self.prune()
        self.saver.retry()

    async def save(self, with_caches: bool = True) -> None:
        """Store everything that could wait, and sync it to the disk."""
        if with_caches:
            self._cached_at = clock.now().steady
            self.engine.changes.include_caches()
        supervised = [opened for opened in self.engine.runs if opened.supervised]
        if supervised:  # the time at which each was last seen alive dates a power cut
            self.engine.store.put(HEARTBEAT, Heartbeat(min(x.alive_at for x in supervised)))
        await self.saver.save_all()

    async def end_orphaned_runs(self) -> None:
        """End the runs whose supervisor or orchestrator is gone, children before their parents."""
        now, vanished = clock.now(), []
        async for opened in in_slices(self.engine.runs):
            if opened.has_vanished(now):
                vanished.append(opened)
            elif opened.listeners:
                opened.note_alive(now.wall)
            elif opened.is_abandoned(now) and self.engine.runs.is_open(opened.run.id):
                self.engine.end_run(opened, _ABANDONED, now)
        for opened in vanished:
            self.reader.read_run_again(opened, now)
        for opened in sorted(vanished, key=lambda opened: -len(opened.run.chain)):
            await self._end_vanished(opened)
        self.engine.lost_runs.end_unclaimed(now)

    async def reload(self) -> None:
        """Read the settings again, and apply them unless they have a mistake."""
        is_accepted = self._settings.reload()
        self._note_refused_budgets()
        if is_accepted:
            self._apply_settings(clock.now())
            self._run_engine()  # which sums up the new budgets, before anything can look at them
            await self._reconsider_all()

    async def settings_problem(self) -> str | None:
        """Return why the user's files, as they are now, are not in force; None if they are."""
        if self._settings.are_being_edited:
            await anyio.sleep(SAVING)  # an editor may be in the middle of it
            await self.reload()
        return self._settings.problem

    def status(self, wanted: Filter) -> Status:
        engine, now = self.engine, clock.now()
        engine.process(now)  # so that `seq` is the last event that these records reflect
        runs = (opened.run.record(now) for opened in engine.runs)
        status: Status = {
            "type": "status",
            "protocol": PROTOCOL,
            "epoch": engine.log.epoch,
            "seq": engine.log.seq,
            "sessions": engine.sessions.records(wanted),
            "models": engine.models.records(),
            "runs": list(filter(wanted._replace(session=None).covers, runs)),
            "quota": engine.quotas.records(now),
            "budgets": engine.budgets.records(wanted.session),
            "health": self._health(now),
        }
        if wanted.session:
            status["ended"] = engine.sessions.has_ended(wanted.session)
            if last := engine.sessions.last_record(wanted.session):
                status["last"] = last
        return status

    def close(self) -> None:
        self._alarm.stop()
        self.engine.close()
        self.hub.close()
        self.reader.close()

    def _run_engine(self) -> None:
        self.engine.process(clock.now())

    def _apply_settings(self, now: Now) -> None:
        settings = self._settings.settings
        logging.getLogger("hydrad").setLevel(settings.log_level.upper())
        self.reader.watch(configuration.roots(settings))
        self.engine.configure(settings, self._settings.registry, now)
        self._prices_changed.set()
        self._fill_soon()

    def _note_refused_budgets(self) -> None:
        problem = self._settings.problem
        self.engine.holding.note_mistake(problem if problem and has_budgets() else None)

    def _fill_soon(self) -> None:
        """Have old transcripts read in the background, unless the daemon only serves a run."""
        if self.engine.budgets or not self.on_demand:
            self.filler.fill_soon()

    async def _follow_settings(self) -> None:
        """Apply edits of hydrad's settings, and of those of the clients that set a window."""
        if self._settings.were_edited:
            await self.reload()
            return
        files = self.engine.windows.files
        if any([files.refresh(key) async for key in in_slices(files.keys)]):
            await self._reconsider_all()

    async def _keep_prices_current(self) -> None:
        while True:
            await self._prices_changed.wait()
            self._prices_changed = anyio.Event()
            for _ in self.engine.book.reprice():
                self.engine.process(clock.now(), commit="later")
                await self.saver.keep_up()
                await anyio.lowlevel.checkpoint()

    async def _reconsider_all(self) -> None:
        """Work out every session's record again, as the settings may have changed its window."""
        async for tracked in in_slices(self.engine.directory):
            if tracked.session.used is not None:
                self.engine.sessions.reconsider(tracked, clock.now())
                await self.saver.keep_up()

    async def _retire_sessions(self) -> None:
        """Let time pass for each session, which may stall, end or be forgotten."""
        engine = self.engine
        self.reader.follower.read_for(SLICE)
        if any(tracked.life.phase is Phase.MISSING for tracked in engine.directory):
            await self.reader.discovery.sweep()  # its file may only have moved
        now = clock.now()
        async for tracked in in_slices(engine.directory):
            if not engine.streams.is_behind(tracked.stream) and engine.sessions.tick(tracked, now):
                await self.saver.keep_up()

    async def _end_vanished(self, opened: OpenRun) -> None:
        """End a run whose processes are gone, with what it spent, at the time that they went."""
        await self.reader.catch_up_run(opened)
        now, run = clock.now(), opened.run
        if not (self.engine.runs.is_open(run.id) and opened.has_vanished(now)):
            return
        run.set_elapsed(max(opened.alive_at - run.terms.started_at, 0), now)
        run.progress.waiting.set_waiting(False, opened.alive_at)
        self.engine.end_run(opened, VANISHED, now)
        if opened.folder and os.path.basename(opened.folder).startswith(SCRATCH_PREFIX):
            await anyio.to_thread.run_sync(shutil.rmtree, opened.folder, True)

    async def mend_store(self, now: Now) -> None:
        """Write again what is in memory, if the store lacks part of it or has been damaged."""
        engine = self.engine
        if engine.store.repairs > self._repairs_handled:
            self._repairs_handled, self._needs_refill = engine.store.repairs, True
            await self.saver.written()  # the runs are recounted, and damaged rows deleted
            restore_history(engine, {opened.run.id for opened in engine.runs})
            engine.read_all_again(now := clock.now())
            self._fill_soon()
            for opened in engine.runs:
                self.reader.read_run_again(opened, now)
        if not self._needs_refill:
            return
        self._needs_refill = False
        async for stream in in_slices(engine.streams):
            stream.forget_what_is_stored()
        for opened in engine.runs:
            opened.note_members(*opened.run.members)
        engine.models.save_all()
        engine.quotas.save_all()
        engine.budgets.sum_up_again()
        without_files = [tracked for tracked in engine.directory if tracked.stream is None]
        await self.saver.refill([*engine.runs, *without_files, *engine.streams])

    async def prune(self) -> None:
        """Drop what was kept for the sessions that have been forgotten."""
        engine = self.engine
        self.reader.prune()
        engine.windows.keep_only(engine.directory.ids())
        engine.roster.keep_only_followed()
        engine.book.forget_spenders()
        engine.budgets.prune()
        engine.holding.prune()
        async for session in in_slices(engine.sessions.forgotten.take_oldest()):
            engine.sessions.forgotten.drop(session)
            await self.saver.keep_up()

    def _health(self, now: Now) -> HealthRecord:
        engine, health = self.engine, self.engine.health
        streams = engine.streams.with_possible_format_problems()
        sessions = (
            (stream.agent, tracked.session, tracked.client)
            for stream in streams
            if not (stream.reader.old_release or formats.is_unreadable(stream.reader))
            for tracked in stream.sessions.values()
        )
        problems = health.problems + formats.problems(streams) + formats.changed_clients(sessions)
        problems += engine.holding.unheld.problems()
        runtime_dir = os.environ.get("XDG_RUNTIME_DIR")
        return {
            "ok": not problems,
            "problems": [problem.message for problem in problems],
            "problem_codes": [problem.code for problem in problems],
            "incidents": {str(code): count for code, count in health.incidents.items()},
            "skipped_lines": health.skipped_lines,
            "last_skipped": health.last_skipped,
            "unreadable_transcripts": len(formats.unreadable(streams)),
            "unlogged_events": engine.log.unlogged,
            "catching_up": engine.streams.behind,
            "subscribers": len(self.hub),
            "dropped_subscribers": self.hub.dropped,
            "watching": self.reader.file_events.working,
            "roots": [as_text(folder) for folder in engine.streams.roots],
            "pid": os.getpid(),
            "uptime": round(now.steady - self._started_at, 1),
            "on_demand": self.on_demand,
            "runtime_dir": as_text(runtime_dir) if runtime_dir else None,
        }
