"""The public requests about runs, which orchestrators and the commands that steer a run send."""

from hydrad.budget.allowance import limits_set_in, quota_window_in
from hydrad.budget.limits import COST, LIMITS, QUOTA
from hydrad.daemon.daemon import Daemon
from hydrad.daemon.runs.open_run import OpenRun
from hydrad.protocol import Message, requests
from hydrad.protocol.records import RunLimits
from hydrad.protocol.requests import Refused
from hydrad.runs.endings import UNGOVERNED, Exit
from hydrad.system import clock
from hydrad.system.times import Now

READING_TIMEOUT = 1.0  # before a `run.charge` is answered; what is left is charged afterwards


class RunRequests:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon, self._engine, self._runs = daemon, daemon.engine, daemon.engine.runs

    async def answer(self, request: requests.OfRuns, pid: int) -> Message:
        if request["op"] == "run.start":
            return await self._start(request, pid)
        if request["op"] == "run.charge":
            return await self._charge(request)
        if request["op"] == "run.end":
            return await self._end(request)
        self._engine.process(now := clock.now())
        if request["op"] == "run.list":
            return {"type": "runs", "runs": [opened.run.record(now) for opened in self._runs]}
        opened = self._runs.require(request["run"], now)
        if request["op"] == "run.stop":
            opened.run.stop("user")
            self._runs.changed(opened, now)
        else:
            check_window(request["limits"], request["run"], opened.run.summary.quota_window)
            self._runs.extend(opened, request["run"], limits_set_in(request["limits"]), now)
            if request["limits"].get(QUOTA.field):
                self._engine.pauses.check_extended(opened.run, now)
        return reply_with(opened, now)

    async def _start(self, request: requests.RunStart, pid: int) -> Message:
        await check_prices(self._daemon, request)
        opened = self._runs.start(request, pid, clock.now())
        if opened.run.needs_hooks and not await self._daemon.saver.on_disk():
            self._engine.end_run(opened, Exit(UNGOVERNED, "it could not be stored"), clock.now())
            raise Refused("not_stored", "the run cannot be stored; see `hydrad doctor`")
        return reply_with(opened, clock.now())

    async def _charge(self, request: requests.RunCharge) -> Message:
        opened, given = self._runs.require(request["run"], clock.now()), dict(request)
        await self._daemon.reader.catch_up_run(opened, READING_TIMEOUT)
        opened = self._runs.require(request["run"], now := clock.now())
        amounts = {x: n for x in LIMITS if isinstance(n := given.get(x.counter), int | float)}
        if not any(amounts.values()):
            return reply_with(opened, now)
        opened.run.charge(amounts)
        opened.run.moved(now.steady)
        self._runs.changed(opened, now)
        reply = reply_with(opened, now)
        if not await self._daemon.saver.on_disk():
            raise Refused("not_stored", "the charge is counted, but could not be put on disk")
        return reply

    async def _end(self, request: requests.RunEnd) -> Message:
        opened = self._runs.require(request["run"], clock.now())
        if opened.supervised:
            raise Refused("conflict", "`hydrad run` ends that run itself; ask it to, with run.stop")
        await self._daemon.unhooked.settle(opened)
        await self._daemon.reader.catch_up_run(opened)
        opened = self._runs.require(opened.run.id, now := clock.now())
        if (status := request.get("status")) is not None:
            self._engine.close_sessions_of(opened, now)
        event = self._engine.end_run(opened, Exit(status), now)
        self._engine.process(now)  # which gives the event its `seq`
        return event | {"type": "run"}


async def check_prices(daemon: Daemon, request: requests.RunOptions) -> None:
    """Refuse a cap in dollars while the prices that the user wrote are not the ones in force."""
    is_capped = (request.get("limits") or {}).get(COST.field) is not None
    if is_capped and (problem := await daemon.settings_problem()):
        raise Refused("bad_settings", problem)


def check_window(limits: RunLimits, name: str, own: str | None) -> None:
    """Refuse to add to the limit on a window, unless that is the window which `name` limits."""
    if (window := quota_window_in(limits)) not in (None, own):
        raise Refused("conflict", f"{name} has no limit on {window} alone; leave the window out")


def reply_with(opened: OpenRun, now: Now) -> Message:
    return {"type": "run", **opened.run.record(now)}
