"""The daemon's parts, joined: its state, its settings, and its upkeep."""

import logging
import os
import time
from pathlib import Path

import anyio

from hydrad.agents import configuration, formats
from hydrad.agents.windows import SessionWindows
from hydrad.config.settings import MOST_LOG_FILES, Settings
from hydrad.daemon.discovery import Discovery
from hydrad.daemon.enforcer import Enforcer
from hydrad.daemon.follower import Follower
from hydrad.daemon.hooks import Hooks
from hydrad.daemon.ledger import Ledger
from hydrad.daemon.liveness import Liveness
from hydrad.daemon.questions import Questions
from hydrad.daemon.recovery import Recovery
from hydrad.daemon.runs import Runs
from hydrad.daemon.sessions import Sessions
from hydrad.daemon.slices import in_slices
from hydrad.daemon.stuck_runs import StuckRuns
from hydrad.errors import ConfigError
from hydrad.protocol import PROTOCOL
from hydrad.protocol.events import Filter
from hydrad.protocol.records import HealthRecord, Status
from hydrad.server.hub import Hub
from hydrad.sessions.lifecycle import Input, Phase
from hydrad.sessions.pipeline import Pipeline
from hydrad.sources import watched
from hydrad.sources.hints import FileEvents, Hints
from hydrad.store.eventlog import EventLog
from hydrad.store.folder import Store
from hydrad.system import clock
from hydrad.system.clock import SLICE
from hydrad.system.files import SAVING, as_text, has_changed, signature_of
from hydrad.system.health import Health
from hydrad.windows import Windows

TICK, RESTING_TICK = 1.0, 1.8  # each wake-up is most of what an idle daemon costs
SUSPENDED = 10.0  # a tick this late means that we were as good as down
POLLED_A_TICK = 1000
SAVE_EVERY = 5.0
PRUNE_EVERY = 60.0
KEPT_WHEN_OVER = 10_000  # forgotten sessions' windows, and ended runs


class Governor:
    def __init__(self, state_dir: Path, on_demand: bool = False, lenient: bool = False) -> None:
        """If `lenient`, a bad settings file is a problem to report, and no reason not to start."""
        self.on_demand = on_demand
        self.health = health = Health()
        self._config_files = configuration.files()
        self._config_error: str | None = None
        self._config_read = list(map(signature_of, self._config_files))
        try:
            settings, registry = configuration.read()
        except ConfigError as error:
            if not lenient:
                raise
            settings, registry = Settings(event_log_files=MOST_LOG_FILES), Windows()
            self._refuse_config(error, "The defaults apply")
        self.log = EventLog(state_dir, health, settings.event_log_size, settings.event_log_files)
        self.store, self.hub = Store(state_dir, health), Hub(health)
        self.ledger = ledger = Ledger(self.store, self.log, self.hub, health)
        self.windows = SessionWindows(registry)
        self.pipeline = Pipeline(
            self.windows.window_of,
            registry.prices.price_of,
            settings.risk_model,
            self.windows.key_of,
        )
        self.runs = Runs(ledger)
        self.sessions = sessions = Sessions(ledger, self.pipeline, self.runs)
        self.windows.evidence_of = sessions.evidence_of
        self.follower = follower = Follower(sessions, self.pipeline, ledger, health)
        self.discovery = Discovery(sessions, follower, health)
        self.file_events = FileEvents(health, self._on_hints, self.discovery.sweep_soon)
        self.discovery.on_swept = self.file_events.follow_busiest
        follower.on_reading = self.file_events.follow
        self.enforcer = Enforcer(self.runs, sessions, follower, ledger, self.pipeline)
        self.liveness = Liveness(sessions, follower, self.windows)
        self.questions = Questions(sessions, self.runs)
        self.hooks = Hooks(
            sessions, follower, self.windows, self.enforcer, self.liveness, self.questions
        )
        self.stuck_runs = StuckRuns(self.runs, clock.now())
        sessions.on_activity = self.stuck_runs.note
        sessions.stillness.is_unread = follower.is_behind
        sessions.stillness.all_are_found = self.discovery.swept.is_set
        self._started_at = self._ticked_at = self._saved_at = self._pruned_at = time.monotonic()
        self._configure(settings, registry)
        Recovery(self.store, self.log, ledger, health, clock.now()).hand_over(
            sessions, follower, self.runs
        )

    async def start(self) -> None:
        """Afterwards the epoch is in the store, so a client may hear of it."""
        await self._reconsider_all()
        await self.liveness.start()
        for tracked in list(self.sessions.tracked.values()):
            if tracked.stream is None:
                self.sessions.models.note_session(tracked.session, now := clock.now())
                self.sessions.read_to_end(tracked, now)
        await self._refill_store()
        self.ledger.commit()

    def _on_hints(self, hints: Hints) -> None:
        self._notice_suspension()
        self.discovery.hint(hints)
        self.liveness.hint(hints)
        self.ledger.commit_if_due()

    @property
    def until_next_tick(self) -> float:
        is_needed = self.sessions.tracked or self.runs.open or self.on_demand
        return TICK if is_needed or not self.file_events.working else RESTING_TICK

    async def tick(self) -> None:
        """Everything that is checked rather than told."""
        self._notice_suspension()
        await self.follower.poll(POLLED_A_TICK if self.file_events.working else None)
        await self.liveness.scan()
        self.discovery.sweep_if_due(self.file_events.working)
        files = self.windows.files
        if any(map(has_changed, self._config_files, self._config_read)):
            await self.reload()
        elif sum([files.refresh(key) async for key in in_slices(files.keys)]):
            await self._reconsider_all()
        self._notice_suspension()  # between the long jobs, or their sum could pass for one
        await self._retire_sessions()
        self._notice_suspension()
        now = clock.now()
        async for opened in in_slices(self.runs.open.values()):
            self.runs.end_if_abandoned(opened, now)
        self.runs.end_lost(now)
        self.stuck_runs.tick(now)
        await self._refill_store()
        if now.steady - self._saved_at >= SAVE_EVERY:
            self._saved_at = now.steady
            self.file_events.check()
            await self.ledger.save_all()
        if now.steady - self._pruned_at >= PRUNE_EVERY:
            self._pruned_at = now.steady
            await self._prune()
        self.ledger.retry()

    async def reload(self) -> None:
        self._config_read = list(map(signature_of, self._config_files))
        try:
            self._configure(*configuration.read())
        except ConfigError as error:
            self._refuse_config(error, "The last good settings stay")
        else:
            self._config_error = None
            self.health.clear("settings")
            await self._reconsider_all()

    async def settings_problem(self) -> str | None:
        """Why the user's files, as they are now, are not in force."""
        if list(map(signature_of, self._config_files)) != self._config_read:
            await anyio.sleep(SAVING)  # an editor may be in the middle of it
            await self.reload()
        return self._config_error

    def status(self, wanted: Filter) -> Status:
        self.ledger.commit()  # so that `seq` is the last event that these records reflect
        now, runs = clock.now(), self.runs.open.values()
        status: Status = {
            "type": "status",
            "protocol": PROTOCOL,
            "epoch": self.log.epoch,
            "seq": self.log.seq,
            "sessions": self.sessions.records(wanted),
            "models": list(self.sessions.models.records.values()),
            "runs": list(
                filter(wanted._replace(session=None).covers, (x.run.record(now) for x in runs))
            ),
            "quota": self.sessions.quotas.records(now),
            "health": self._health(),
        }
        if wanted.session:
            status["ended"] = self.sessions.has_ended(wanted.session)
        return status

    def close(self) -> None:
        self.log.close()
        self.store.close()
        self.hub.close()
        self.liveness.close()

    def _refuse_config(self, error: ConfigError, outcome: str) -> None:
        self._config_error = said = str(error)
        self.health.report("settings", f"{said}{'' if said.endswith('?') else '.'} {outcome}")

    def _configure(self, settings: Settings, registry: Windows) -> None:
        logging.getLogger("hydrad").setLevel(settings.log_level.upper())
        self.discovery.roots = configuration.roots(settings)
        self.liveness.configure(self.discovery.roots)
        self.file_events.watch([*watched(self.discovery.roots), *self.liveness.folders])
        self.sessions.stillness.stall_after = settings.stall_after
        self.sessions.idle_timeout = settings.idle_timeout
        self.log.max_size, self.log.files = settings.event_log_size, settings.event_log_files
        if not registry.prices_like(self.windows.registry):
            self._reprice_sessions()
        self.windows.registry, self.pipeline.risk_model = registry, settings.risk_model
        self.pipeline.price_of = registry.prices.price_of

    def _reprice_sessions(self) -> None:
        """But not those of an open run: what it has been charged stands."""
        for stream in self.follower.streams.values():
            if not any(self.runs.is_open(x.session.run or "") for x in stream.sessions.values()):
                self.sessions.read_afresh(stream, clock.now())
                self.follower.read_soon(stream)

    async def _reconsider_all(self) -> None:
        async for tracked in in_slices(self.sessions.tracked.values()):
            if tracked.session.used is not None:
                self.sessions.reconsider(tracked, clock.now())
                await self.ledger.keep_up()

    async def _retire_sessions(self) -> None:
        self.follower.read_for(SLICE)
        sessions = self.sessions.tracked.values()
        if any(tracked.life.phase is Phase.MISSING for tracked in sessions):
            await self.discovery.sweep()  # its file may only have moved
        now = clock.now()
        async for tracked in in_slices(sessions):
            if not self.follower.is_behind(tracked) and self.sessions.tick(tracked, now):
                await self.ledger.keep_up()

    async def _refill_store(self) -> None:
        if not self.ledger.needs_refill:
            return
        async for stream in in_slices(self.follower.streams.values()):
            stream.forget_what_is_stored()
        for opened in self.runs.open.values():
            opened.unsaved_members.update(opened.run.members)
        self.sessions.models.store_all()
        self.sessions.quotas.store_all()
        streamless = [x for x in self.sessions.tracked.values() if x.stream is None]
        await self.ledger.refill(
            [*self.runs.open.values(), *streamless, *self.follower.streams.values()]
        )

    async def _prune(self) -> None:
        self.file_events.keep_only(self.follower.streams)
        self.windows.keep_only(self.sessions.tracked)
        await self.ledger.trim("learnt", KEPT_WHEN_OVER)
        await self.ledger.trim("ended_run", KEPT_WHEN_OVER)

    def _notice_suspension(self) -> None:
        now = clock.now()
        if now.steady - self._ticked_at > SUSPENDED:
            for stream in self.follower.streams.values():
                for tracked in stream.sessions.values():
                    self.sessions.advance(tracked, Input.FELL_BEHIND, now)
                self.follower.read_soon(stream)
            self.discovery.sweep_soon()
        self._ticked_at = now.steady

    def _health(self) -> HealthRecord:
        health, problems = self.health, self.health.problems
        readers = {path: stream.reader for path, stream in self.follower.streams.items()}
        problems += formats.problems(readers)
        runtime_dir = os.environ.get("XDG_RUNTIME_DIR")
        return {
            "ok": not problems,
            "problems": [problem.message for problem in problems],
            "problem_codes": [problem.code for problem in problems],
            "incidents": {str(code): count for code, count in health.incidents.items()},
            "skipped_lines": health.skipped_lines,
            "last_skipped": health.last_skipped,
            "unreadable_transcripts": len(formats.unreadable(readers)),
            "unlogged_events": health.unlogged_events,
            "catching_up": self.follower.behind,
            "subscribers": len(self.hub),
            "dropped_subscribers": health.dropped_subscribers,
            "watching": self.file_events.working,
            "roots": [as_text(folder) for folder in self.discovery.roots],
            "pid": os.getpid(),
            "uptime": round(time.monotonic() - self._started_at, 1),
            "on_demand": self.on_demand,
            "runtime_dir": as_text(runtime_dir) if runtime_dir else None,
        }
