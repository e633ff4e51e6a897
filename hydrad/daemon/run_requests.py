"""The requests about runs: an orchestrator's, and those of `hydrad run`."""

import anyio

from hydrad.budget.accounts import accounts_of
from hydrad.budget.handoff import leg_of
from hydrad.budget.limits import COST, DEADLINE, LIMITS, flags_of
from hydrad.budget.run import Ending, Run
from hydrad.daemon import steering
from hydrad.daemon.governor import Governor
from hydrad.daemon.open_run import Listener, OpenRun
from hydrad.protocol import Message, encode, requests
from hydrad.protocol.requests import Refused
from hydrad.server.connection import Connection
from hydrad.sessions.lifecycle import Input
from hydrad.system import clock

HEARTBEAT = 1.0  # a supervisor that hears nothing takes the daemon for frozen
STORE_PATIENCE = 5.0
READING_PATIENCE = 1.0


class RunRequests:
    def __init__(self, governor: Governor) -> None:
        self._runs, self._ledger = governor.runs, governor.ledger
        self._sessions, self._follower = governor.sessions, governor.follower
        self._settings_problem = governor.settings_problem

    async def answer(self, request: requests.OfRuns, pid: int) -> Message:
        if request["op"] == "run.start":
            return await self._start(request, pid)
        if request["op"] == "run.charge":
            return await self._charge(request)
        if request["op"] == "run.end":
            return await self._end(request)
        now = clock.now()
        if request["op"] == "run.list":
            return {"type": "runs", "runs": [x.run.record(now) for x in self._runs.open.values()]}
        if request["op"] == "run.stop":
            return _reply(steering.stop(self._runs, request, now))
        return _reply(steering.extend(self._runs, request, now))

    async def _start(self, request: requests.RunStart, pid: int) -> Message:
        await self._check_prices(request)
        opened = self._runs.start(request, pid, clock.now())
        if opened.run.needs_hooks and not await self._ledger.on_disk(STORE_PATIENCE):
            self._runs.end(opened, Ending(125, "it could not be stored"), clock.now())
            raise Refused("not_stored", "the run cannot be stored; see `hydrad doctor`")
        return _reply(opened)

    async def _charge(self, request: requests.RunCharge) -> Message:
        await self._read_members(self._runs.get(request["run"], clock.now()))
        opened, given = self._runs.get(request["run"], now := clock.now()), dict(request)
        amounts = {x: n for x in LIMITS if isinstance(n := given.get(x.counter), int | float)}
        if not any(amounts.values()):
            return _reply(opened)
        opened.run.charge(amounts)
        opened.run.moved(now.steady)
        self._runs.changed(opened, now)
        reply = _reply(opened)
        if not await self._ledger.on_disk(STORE_PATIENCE):
            raise Refused("not_stored", "the charge is counted, but could not be put on disk")
        return reply

    async def _end(self, request: requests.RunEnd) -> Message:
        opened = self._runs.get(request["run"], clock.now())
        if opened.supervised:
            raise Refused("conflict", "`hydrad run` ends that run itself; ask it to, with run.stop")
        await self._read_members(opened)
        if (status := request.get("status")) is not None:
            self._close_sessions(opened.run.id)
        opened = self._runs.get(opened.run.id, now := clock.now())
        return self._committed(self._runs.end(opened, Ending(status), now)) | {"type": "run"}

    async def supervise(self, connection: Connection, request: requests.Supervise) -> None:
        """Send the run's record now, at each change, and as a heartbeat; then its last event."""
        name = request["run"]
        if request["last_record"] is None:  # one that has begun goes on, whatever has changed
            if not request.get("parent") and (outer := self._runs.around(connection.pid)):
                await connection.send(encode(_inside(outer)))
                return
            await self._check_prices(request)
        if self._runs.ending_of(name) is None:
            if (opened := self._runs.open.get(name)) and request.get("leg", 0) > leg_of(opened.run):
                self._close_sessions(name)
            opened = self._runs.supervise(request, connection.pid, clock.now())
            listener = Listener(set(opened.run.members), self._runs.children_of(name))
            opened.listeners.add(listener)
            try:
                while self._runs.is_open(name):
                    await self._tell(connection, opened, listener)
            finally:
                opened.listeners.remove(listener)
                opened.used_at = clock.now().steady
        await connection.send(encode(self._runs.ending_of(name)))

    async def finish(self, request: requests.Finish, pid: int) -> Message:
        """The latest record; with a `status`, the `run_ended` event."""
        name, status = request["run"], request.get("status")
        if opened := self._runs.open.get(name):
            await self._read_members(opened)
        if ending := self._runs.ending_of(name):
            return ending
        opened = self._runs.supervise(request, pid, now := clock.now())
        if request["timed_out"]:
            opened.run.exceed(DEADLINE)
            self._runs.changed(opened, now)
        if status is None:
            run, children = opened.run, self._runs.children_of(name).values()
            return _reply(opened) | {"accounts": accounts_of(run, run.members, children)}
        self._close_sessions(name)
        known = Ending(status, request.get("why"), request.get("interrupted", False))
        return self._committed(self._runs.end(opened, known, now))

    async def _check_prices(self, request: requests.RunOptions) -> None:
        """A cap in dollars must not begin at other prices than those that the user wrote."""
        is_capped = (request.get("limits") or {}).get(COST.field) is not None
        if is_capped and (problem := await self._settings_problem()):
            raise Refused("bad_settings", problem)

    async def _tell(self, connection: Connection, opened: OpenRun, listener: Listener) -> None:
        """Then wait for the next change."""
        self._ledger.commit()
        accounts = accounts_of(opened.run, listener.members, listener.children.values())
        listener.members, listener.children, listener.changed = set(), {}, anyio.Event()
        await connection.send(encode(_reply(opened) | {"accounts": accounts}))
        with anyio.move_on_after(HEARTBEAT):
            await listener.changed.wait()

    async def _read_members(self, opened: OpenRun) -> None:
        """Some work is charged from the transcripts."""
        with anyio.move_on_after(READING_PATIENCE):
            for name in list(opened.run.members):
                for tracked in self._sessions.family(name):
                    await self._follower.catch_up(tracked)

    def _close_sessions(self, run: str) -> None:
        """Its processes are gone, and one that was killed has said no goodbye."""
        for tracked in [x for x in self._sessions.tracked.values() if x.session.run == run]:
            last = Input.SAID_GOODBYE if self._follower.is_behind(tracked) else Input.CLOSED
            self._sessions.advance(tracked, last, clock.now())

    def _committed(self, event: Message) -> Message:
        """That gives it its `seq`."""
        self._ledger.commit()
        return event


def _inside(outer: Run) -> Message:
    """For a supervisor that did not inherit its parent's variables: what they would have said."""
    flags = {flag for x in outer.chain for flag in flags_of(x.limits, x.stop_at, x.advise)}
    return {"type": "inside", "run": outer.id, "flags": sorted(flags)}


def _reply(opened: OpenRun) -> Message:
    return {"type": "run", **opened.run.record(clock.now())}
