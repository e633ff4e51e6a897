"""The open runs: their starts, their place in the tree of runs, their deadlines and their ends."""

import asyncio
import heapq
import os
from collections.abc import Iterator, Mapping
from typing import TypeVar

from hydrad.budget.allowance import Allowance, limits_set_in, quota_window_in
from hydrad.budget.limits import DEADLINE, LIMITS
from hydrad.daemon.runs.lineage import level_of
from hydrad.daemon.runs.open_run import OpenRun
from hydrad.daemon.saving.changes import Alarm, Changes
from hydrad.hook import is_budgeted, is_run_id
from hydrad.protocol import Message, requests
from hydrad.protocol.records import DEEPEST
from hydrad.protocol.requests import Refused
from hydrad.runs.endings import Exit, why_over
from hydrad.runs.ids import needs_hooks, new_id
from hydrad.runs.phases import Phase
from hydrad.runs.run import Run, Terms
from hydrad.runs.summary import RunSummary
from hydrad.store.store import Store
from hydrad.store.tables.ended_runs import ENDED_RUNS, EndedRun
from hydrad.store.tables.members import MEMBERS
from hydrad.store.tables.open_runs import OPEN_RUNS
from hydrad.system.processes import Process, ancestors_of, process_of
from hydrad.system.times import Now

T = TypeVar("T")

MAX_RUNS = 10_000


class Runs:
    def __init__(self, store: Store, changes: Changes, alarm: Alarm) -> None:
        self.ever_used = False
        self.needing_hooks: dict[OpenRun, None] = {}  # an ordered set
        self.some_need_hooks = asyncio.Event()
        self._store, self._changes, self._alarm = store, changes, alarm
        self._open: dict[str, OpenRun] = {}
        self._children: dict[str, dict[OpenRun, None]] = {}  # by a parent's id, open or not
        self._named: dict[str, dict[str, None]] = {}  # the ids that each name stands for
        self._by_supervisor: dict[Process, OpenRun] = {}
        self._deadlines: list[tuple[float, str]] = []  # a heap, of the runs with no supervisor

    def __iter__(self) -> Iterator[OpenRun]:
        return iter(self._open.values())

    def __len__(self) -> int:
        return len(self._open)

    # Finding one.

    def get(self, id: str | None) -> OpenRun | None:
        return self._open.get(id or "")

    def is_open(self, id: str) -> bool:
        return id in self._open

    def id_of(self, given: str) -> str:
        """Return the id of the open run that has this name. Anything else is returned as it is."""
        ids = [given] if given in self._open else self._named.get(given) or [given]
        if len(ids) > 1:
            raise Refused("conflict", f"{' and '.join(ids)} are called {given!r}; give an id")
        return next(iter(ids))

    def named(self, name: str) -> list[OpenRun]:
        return [self._open[id] for id in self._named.get(name, ())]

    def use(self, id: str, now: Now) -> OpenRun | None:
        """Return an open run for a request or a hook, which shows that it is not abandoned."""
        self.expire(now)
        if opened := self._open.get(id):
            for run in opened.run.chain:
                self._open[run.id].note_use(now)
        return opened

    def require(self, given: str, now: Now) -> OpenRun:
        """Return the open run with this id or name, as `use` does, or else refuse."""
        if (opened := self.use(self.id_of(given), now)) is None:
            raise Refused("unknown_run", f"no live run is called {given!r}; see `hydrad runs`")
        return opened

    def children_of(self, id: str) -> dict[str, Run]:
        return {child.run.id: child.run for child in self._children.get(id, ())}

    def around(self, pid: int) -> Run | None:
        """Return the innermost run whose process tree has this pid, whatever its variables say."""
        above = ancestors_of(pid) if self._by_supervisor else ()
        return next((self._by_supervisor[x].run for x in above if x in self._by_supervisor), None)

    def ending_of(self, id: str) -> Message | None:
        """Return the `run_ended` event of a run that has ended."""
        ended = None if id in self._open else self._store.get(ENDED_RUNS, id)
        return ended.event if ended and ended.event["type"] == "run_ended" else None

    def nearest_open(self, id: str) -> OpenRun | None:
        """Return a run, or if that has ended, the nearest open run that it was part of."""
        for _ in range(DEEPEST):
            if id in self._open or not self._open:
                break
            ended = self._store.get(ENDED_RUNS, id)
            if ended is None or ended.parent is None:
                break
            id = ended.parent
        return self._open.get(id)

    # Starting one.

    def start(self, request: requests.RunOptions, pid: int, now: Now) -> OpenRun:
        """Start a run for an orchestrator, which ends it by a request."""
        outer = None if request.get("parent") else self.around(pid)
        run = self._new_run(None, request, outer.id if outer else request.get("parent"), pid, now)
        return self.add(OpenRun(run, now.steady, now.wall), now)

    def start_supervised(
        self, facts: requests.RunFacts, pid: int, now: Now, earlier: Message | None = None
    ) -> OpenRun:
        """Start a `hydrad run`. `earlier` is the last event of the run that it carries on."""
        run = self._new_run(facts["run"], facts, facts.get("parent"), pid, now)
        above = self._open.get(run.terms.parent or "")
        if above and above.run.terms.wraps and not run.terms.level:  # a script has started it
            run.summary.inherit_max_wait(above.run.summary)
        if earlier:
            run.carry_on(earlier)
        return self.add(OpenRun(run, now.steady, now.wall, supervised=True), now)

    def add(self, opened: OpenRun, now: Now) -> OpenRun:
        """Add a new run, or one from the store. A stored child may come before its parent."""
        run, parent = opened.run, opened.run.terms.parent
        self._open[run.id], self.ever_used = opened, True
        run.moved(now.steady)  # also after an outage, in which its hooks could only wait
        for child in self._children.get(run.id, ()):
            child.run.put_below(run)
        if parent:
            self._children.setdefault(parent, {})[opened] = None
            if above := self._open.get(parent):
                run.put_below(above.run)
            run.follow_ancestors()
        self._note_need(opened, run.needs_hooks)
        if opened.supervisor:
            self._by_supervisor[opened.supervisor] = opened
        if run.summary.name:
            self._named.setdefault(run.summary.name, {})[run.id] = None
        self._watch_deadline(opened)
        if run.progress.announced is None or run.refuses:
            self.changed(opened, now)
        return opened

    # Changing one.

    def hear_supervisor(
        self, opened: OpenRun, facts: requests.RunFacts, pid: int, now: Now
    ) -> None:
        """Apply the facts that a supervisor sends with each request."""
        opened.run.set_elapsed(facts["elapsed"], now)
        opened.note_supervisor(process_of(pid), facts.get("folder"), now)
        if opened.supervisor:
            self._by_supervisor[opened.supervisor] = opened
        if facts.get("wraps"):
            opened.run.note_wrapping()
        if facts.get("can_pause"):
            opened.run.allow_pausing()
        opened.note_resting(facts.get("is_resting", False))
        self._note_need(opened, opened.run.needs_hooks and not opened.is_resting)
        if opened.is_resting:
            opened.run.forget_command(facts.get("leg", 0))
        if opened.is_resting or opened.run.relaunch(facts.get("leg", 0)):
            opened.note_members(*opened.run.members)
        self.changed(opened, now)

    def extend(self, opened: OpenRun, given: str, amounts: Mapping[str, float], now: Now) -> None:
        """Add to a run's limits, or refuse. `given` is the name that the request used for it."""
        run, limits = opened.run, [limit for limit in LIMITS if limit.field in amounts]
        if not limits:
            raise Refused("bad_request", "name a limit to add to")
        if now.steady >= run.deadline:  # its supervisor is about to say so
            run.stop(DEADLINE.name)
            self.changed(opened, now)
        if run.state.phase is Phase.STOPPING:
            raise Refused("conflict", f"{given} is over, and stays so: {why_over(run.record(now))}")
        for limit in limits:
            if run.allowance.maximum(limit) is None:
                raise Refused("conflict", f"{given} has no {limit.flag} to add to")
        for limit in limits:
            run.allowance.extend(limit, amounts[limit.field])
        for member in run.members.values():
            member.forget_advice([limit.name for limit in limits])
        opened.note_members(*run.members)
        self._watch_deadline(opened)
        self._changes.emit([run.event("run_extended", now)])
        self.changed(opened, now)

    def expire(self, now: Now) -> None:
        """Stop the runs whose deadline has passed. A supervisor keeps its own run's."""
        while self._deadlines and self._deadlines[0][0] <= now.steady:
            opened = self._open.get(heapq.heappop(self._deadlines)[1])
            if opened and opened.run.deadline <= now.steady and not opened.run.refuses:
                opened.run.stop(DEADLINE.name)
                self.changed(opened, now)
        if self._deadlines:
            self._alarm.at(self._deadlines[0][0])

    def changed(self, opened: OpenRun, now: Now) -> None:
        """Announce and store a change to a run, with what follows for the runs above and below."""
        opened.run.follow_ancestors()
        for run in opened.run.chain:
            self._announce(self._open[run.id], now)
            if run.above:
                self._open[run.above.id].tell_of_child(run)
            if run.refuses:
                self._stop_children(run, now)

    def end(self, opened: OpenRun, exit: Exit, now: Now) -> Message:
        """End a run, and return its `run_ended` event. That gets its `seq` at the next commit."""
        run, above = opened.run, opened.run.above
        events = run.end(exit, now)
        self._changes.emit(events)
        self._changes.drop(opened)
        self._store.delete(OPEN_RUNS, run.id)
        self._store.delete(MEMBERS, run.id)
        self._store.put(ENDED_RUNS, EndedRun.of(events[-1]))
        if run.needs_hooks or run.refuses:
            self._stop_children(run, now)
        for child in self._children.get(run.id, ()):
            child.run.put_below(None)
        _discard(self._children, run.terms.parent, opened)
        _discard(self._named, run.summary.name, run.id)
        self._open.pop(run.id, None)
        self._note_need(opened, needs_hooks=False)
        if opened.supervisor:
            self._by_supervisor.pop(opened.supervisor, None)
        if above:
            self._open[above.id].tell_of_child(run)
            self.changed(self._open[above.id], now)
        opened.wake_listeners()
        return events[-1]

    def _note_need(self, opened: OpenRun, needs_hooks: bool) -> None:
        if needs_hooks:
            self.needing_hooks[opened] = None
            self.some_need_hooks.set()
        else:
            self.needing_hooks.pop(opened, None)
            if not self.needing_hooks:
                self.some_need_hooks.clear()

    def _announce(self, opened: OpenRun, now: Now) -> None:
        self._changes.emit(opened.run.news(now))
        self._changes.save(opened)
        opened.wake_listeners()

    def _stop_children(self, run: Run, now: Now) -> None:
        parents = [run]
        for parent in parents:  # which grows meanwhile
            for child in self._children.get(parent.id, ()):
                child.run.stop_with_parent(run)
                self._announce(child, now)
                parents.append(child.run)

    def _watch_deadline(self, opened: OpenRun) -> None:
        if not opened.supervised and opened.run.allowance.maximum(DEADLINE) is not None:
            heapq.heappush(self._deadlines, (opened.run.deadline, opened.run.id))
            self._alarm.at(self._deadlines[0][0])

    def _new_run(
        self, id: str | None, options: requests.RunOptions, parent: str | None, pid: int, now: Now
    ) -> Run:
        name, parent = options.get("name"), parent and self.id_of(parent)
        if len(self._open) >= MAX_RUNS:
            raise Refused("busy", f"{MAX_RUNS} runs are open; end some with run.end")
        if name and is_run_id(name):
            raise Refused("bad_request", f"{name} would pass for a run's id; choose another name")
        if parent and is_budgeted(parent) and parent not in self._open:  # it would spend outside
            raise Refused(
                "unknown_run",
                f"HYDRAD_RUN puts this run inside {parent}, which has ended or is not known; "
                "unset it if it is only left over from that run",
            )
        limits, terms = (
            limits_set_in(options.get("limits")),
            self.terms_of(options, parent, pid, now.wall),
        )
        id = id or new_id(needs_hooks(limits, terms.stop_at, parent), terms.advise, os.urandom(6))
        more = {"started_at": now.text, "quota_window": quota_window_in(options.get("limits"))}
        summary = RunSummary.from_record({**options, **more, "agent": None})  # a session tells
        return Run(id, terms, Allowance(limits), now.steady, summary)

    def terms_of(
        self, options: requests.RunOptions, parent: str | None, pid: int, started_at: float
    ) -> Terms:
        """Return the terms that a request from the process `pid` asks for."""
        level = 0
        if above := self._open.get(parent or ""):
            level = level_of(process_of(pid), above.run, options.get("level", 0))
        stop_at, advise = options.get("stop_at") or None, options.get("advise", False)
        return Terms(started_at, stop_at, advise, parent, level, bool(options.get("wraps")))


def _discard(index: dict[str, dict[T, None]], key: str | None, member: T) -> None:
    """Remove a member from an index, and its key too if that leaves none."""
    if key is not None and (members := index.get(key)):
        members.pop(member, None)
        if not members:
            del index[key]
