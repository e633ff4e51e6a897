"""The open runs: their starts, their deadlines and their ends."""

import asyncio
import math
import os
from typing import TypeVar

import orjson
from msgspec.structs import replace

from hydrad.budget.accounts import put_below, restore_accounts
from hydrad.budget.handoff import begin_leg
from hydrad.budget.limits import DEADLINE
from hydrad.budget.run import Ending, Run, named, needs_hooks, new_id
from hydrad.budget.story import Story
from hydrad.daemon.ledger import Ledger
from hydrad.daemon.lineage import level_of
from hydrad.daemon.open_run import OpenRun
from hydrad.hook import is_budgeted
from hydrad.protocol import Message, requests
from hydrad.protocol.requests import Refused
from hydrad.store.database import Key
from hydrad.system import clock
from hydrad.system.processes import Process, ancestors_of, process_of
from hydrad.system.times import Now

T = TypeVar("T")

MAX_RUNS = 10_000
ABANDONED_AFTER = 24 * 3600.0
UNSEEN_SUPERVISOR_PATIENCE = 120.0  # one in another pid namespace is known only by its connection
LOST_RUN_PATIENCE = 1.5  # for its supervisor to come back with the counters


class Runs:
    def __init__(self, ledger: Ledger) -> None:
        self.open: dict[str, OpenRun] = {}
        self.unsupervised: dict[OpenRun, None] = {}  # those of them that also need hooks
        self.ever_used = False
        self._ledger = ledger
        self._children: dict[str, dict[OpenRun, None]] = {}  # by a parent's id, open or not
        self._named: dict[str, dict[str, None]] = {}  # the ids that each name stands for
        self._supervised: dict[Process, OpenRun] = {}  # by their supervisors
        self._lost: dict[str, OpenRun] = {}  # the log shows them open, but the store has no entry

    def is_open(self, name: str) -> bool:
        return name in self.open

    def name_of(self, run: str | None) -> str | None:
        return opened.run.story.name if (opened := self.open.get(run or "")) else None

    def id_of(self, given: str) -> str:
        """An open run's name stands for its id."""
        if given in self.open:
            return given
        ids = self._named.get(given) or [given]
        if len(ids) > 1:
            raise Refused("conflict", f"{' and '.join(ids)} are called {given!r}; give an id")
        return next(iter(ids))

    def children_of(self, name: str) -> dict[str, Run]:
        return {child.run.id: child.run for child in self._children.get(name, ())}

    def around(self, pid: int) -> Run | None:
        """The innermost run in whose process tree this one is, whatever its environment says."""
        above = ancestors_of(pid) if self._supervised else ()
        return next((self._supervised[x].run for x in above if x in self._supervised), None)

    def start(self, request: requests.RunOptions, pid: int, now: Now) -> OpenRun:
        if not request.get("parent") and (outer := self.around(pid)):
            request["parent"] = outer.id
        self._check_parent(request)
        run = self._new_run(request, None, pid, now)
        return self.add(OpenRun(run, now.steady, starter=process_of(pid)), now)

    def supervise(self, request: requests.RunFacts, pid: int, now: Now) -> OpenRun:
        """The supervisor's run: as we know it, or else as the supervisor does."""
        name, started = request["run"], now.steady - request["elapsed"]
        if (opened := self.open.get(name)) is None:
            run = self._new_run(request, name, pid, now)
            if (last := request.get("last_record")) is None:
                self._check_parent(request)
                run.story.program = request.get("program")
                run.story.max_handoffs = request.get("max_handoffs", 0)
            else:
                counts_from = min(request.get("counts_from", now.wall), now.wall)
                kept = {"advise": run.advise, "level": run.level, "counts_from": counts_from}
                run = replace(Run.from_record(last, started), **kept)
                restore_accounts(run, request.get("accounts", {}))
                run.announced = run.latest_news
            if lost := self._lost.pop(name, None):
                run.announced, run.exceeded = lost.run.announced, run.exceeded or lost.run.exceeded
            opened = OpenRun(run, now.steady, supervised=True, unsaved_members=set(run.members))
            self.add(opened, now)
        opened.run.started, opened.used_at = started, now.steady
        opened.supervisor, opened.run.wraps = process_of(pid), request.get("wraps", False)
        if opened.supervisor:
            self._supervised[opened.supervisor] = opened
        if begin_leg(opened.run, request.get("leg", 0)):
            opened.unsaved_members.update(opened.run.members)
            if not opened.run.story.handing_off:
                self._ledger.emit([opened.run.event("run_handed_off", now)])
        self.changed(opened, now)
        return opened

    def add(self, opened: OpenRun, now: Now) -> OpenRun:
        run = opened.run
        self.open[run.id], self.ever_used = opened, True
        run.moved(now.steady)  # also after an outage, in which its hooks could only wait
        for child in self._children.get(run.id, ()):  # after a restart they come in any order
            put_below(child.run, run)
        if run.parent:
            self._children.setdefault(run.parent, {})[opened] = None
            if parent := self.open.get(run.parent):
                put_below(run, parent.run)
            run.follow_ancestors()
        if run.needs_hooks and not opened.supervised:
            self.unsupervised[opened] = None
        if opened.supervisor:
            self._supervised[opened.supervisor] = opened
        if run.story.name:
            self._named.setdefault(run.story.name, {})[run.id] = None
        self._set_timer(opened, now)
        if run.announced is None or run.over:
            self.changed(opened, now)
        return opened

    def extended(self, opened: OpenRun, now: Now) -> None:
        self._set_timer(opened, now)
        self._ledger.emit([opened.run.event("run_extended", now)])
        self.changed(opened, now)

    def add_lost(self, run: Run, now: Now) -> None:
        self._lost[run.id] = OpenRun(run, now.steady)

    def find(self, name: str, now: Now) -> OpenRun | None:
        if opened := self.open.get(name):
            for run in opened.run.chain:
                self.open[run.id].used_at = now.steady
            if not opened.supervised and now.steady >= opened.run.deadline:
                self._expire(opened)
        return opened

    def get(self, name: str, now: Now) -> OpenRun:
        if (opened := self.find(self.id_of(name), now)) is None:
            raise Refused("unknown_run", f"no live run is called {name!r}; see `hydrad runs`")
        return opened

    def ending_of(self, name: str) -> Message | None:
        """The `run_ended` event of a supervised run."""
        stored = None if name in self.open else self._ledger.get(Key("ended_run", name))
        return orjson.loads(stored) if stored else None

    def changed(self, opened: OpenRun, now: Now, member: str | None = None) -> None:
        if member:
            opened.unsaved_members.add(member)
            for listener in opened.listeners:
                listener.members.add(member)
        opened.run.follow_ancestors()
        for run in opened.run.chain:
            self._tell(self.open[run.id], now)
            for listener in self.open[run.above.id].listeners if run.above else ():
                listener.children[run.id] = run
            if run.over:
                self._stop_children(run, now)

    def end(self, opened: OpenRun, ending: Ending, now: Now) -> Message:
        events = opened.run.end(ending, now)
        self._ledger.emit(events)
        self._ledger.remove(opened, opened.key)
        if opened.supervised:  # its supervisor may miss our reply, and must not start it again
            self._ledger.put(Key("ended_run", opened.run.id), events[-1])
        if opened.timer:
            opened.timer.cancel()
        run = opened.run
        if run.needs_hooks or run.over:
            self._stop_children(run, now)
        for child in self._children.get(run.id, ()):
            child.run.above = None
        _discard(self._children, run.parent, opened)
        _discard(self._named, run.story.name, run.id)
        if run.above:
            run.above.count_running(-run.running_tools)
            self.changed(self.open[run.above.id], now)
        run.above = None
        self.open.pop(run.id, None)
        self.unsupervised.pop(opened, None)
        if opened.supervisor:
            self._supervised.pop(opened.supervisor, None)
        opened.wake_listeners()
        return events[-1]

    def end_if_abandoned(self, opened: OpenRun, now: Now) -> None:
        unused_for = now.steady - opened.used_at
        if opened.listeners or not self.is_open(opened.run.id):
            return
        if opened.supervisor:
            is_abandoned = not opened.supervisor.is_alive()
        elif opened.supervised:
            is_abandoned = unused_for > UNSEEN_SUPERVISOR_PATIENCE
        else:
            has_time = now.steady < opened.run.deadline < math.inf
            is_abandoned = unused_for > ABANDONED_AFTER and not has_time
        if is_abandoned:
            self.end(opened, Ending(None, "whoever started it went away", interrupted=True), now)

    def end_lost(self, now: Now) -> None:
        """Their counters are not known, so they cannot go on."""
        for name, lost in list(self._lost.items()):
            if now.steady - lost.used_at > LOST_RUN_PATIENCE:
                lost.run.stop("unstored")
                self.end(self._lost.pop(name), Ending(), now)

    def _tell(self, opened: OpenRun, now: Now) -> None:
        self._ledger.emit(opened.run.news(now))
        self._ledger.changed(opened)
        opened.wake_listeners()

    def _stop_children(self, run: Run, now: Now) -> None:
        parents = [run]
        for parent in parents:
            for child in self._children.get(parent.id, ()):
                child.run.stop("user" if run.stopped == "user" else "parent")
                self._tell(child, now)
                parents.append(child.run)

    def _check_parent(self, options: requests.RunOptions) -> None:
        """A child of a budget that is not there would spend outside it."""
        if is_budgeted(parent := options.get("parent") or "") and parent not in self.open:
            raise Refused(
                "unknown_run",
                f"HYDRAD_RUN puts this run inside {parent}, which has ended or is not known; "
                "unset it if it is only left over from that run",
            )

    def _new_run(self, options: requests.RunOptions, name: str | None, pid: int, now: Now) -> Run:
        if len(self.open) >= MAX_RUNS:
            raise Refused("busy", f"{MAX_RUNS} runs are open; end some with run.end")
        limits, advise = named(options.get("limits")), options.get("advise", False)
        stop_at, parent = options.get("stop_at") or None, options.get("parent")
        name = name or new_id(needs_hooks(limits, stop_at, parent), advise, os.urandom(6))
        run = Run(name, limits, now.steady, stop_at, advise, parent, counts_from=now.wall)
        run.story = Story(options.get("name"), options.get("cwd"), started_at=now.text)
        if above := self.open.get(parent or ""):
            run.level = level_of(process_of(pid), above.run, options.get("level", 0))
        return run

    def _set_timer(self, opened: OpenRun, now: Now) -> None:
        if opened.timer:
            opened.timer.cancel()
        if not (opened.supervised or opened.run.over) and opened.run.deadline < math.inf:
            loop = asyncio.get_running_loop()
            opened.timer = loop.call_later(opened.run.deadline - now.steady, self._expire, opened)

    def _expire(self, opened: OpenRun) -> None:
        if not opened.run.over:
            opened.run.exceed(DEADLINE)
            self.changed(opened, clock.now())


def _discard(index: dict[str, dict[T, None]], key: str | None, member: T) -> None:
    if key is not None and (members := index.get(key)):
        members.pop(member, None)
        if not members:
            del index[key]
