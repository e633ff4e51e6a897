"""The requests that tell of a session from outside: `record` and `feed`."""

import os

from hydrad.agents import AGENTS, EXTERNAL
from hydrad.agents.interface.reading import Document
from hydrad.daemon.engine import Engine, Row
from hydrad.daemon.reading.follower import Follower
from hydrad.daemon.runs.open_run import OpenRun
from hydrad.daemon.sessions.tracked import Tracked
from hydrad.hook import is_budgeted
from hydrad.protocol import requests
from hydrad.protocol.records import CallSpend, SessionRecord
from hydrad.protocol.requests import Refused
from hydrad.runs.hooks import check_context
from hydrad.sessions.observations import Call, Level, Setup, Spent
from hydrad.sessions.session import Session
from hydrad.spend.rates import Product, Usage
from hydrad.system.times import Now


def record(engine: Engine, request: requests.Record, pid: int, now: Now) -> SessionRecord:
    """Take one call of an agent of the user's own, and return its session's record."""
    name, model, sessions = request["session"], request["model"], engine.sessions
    tracked = engine.directory.get(name)
    if (agent := tracked.session.agent if tracked else _reserved_by(name)) != EXTERNAL:
        raise Refused("conflict", f"that session is read from {agent}'s files; use another id")
    current = engine.roster.current(tracked.session if tracked else Session(name, EXTERNAL))
    run = _run_for(engine, request, current, pid, now)
    tracked = tracked or sessions.begin(Session(name, EXTERNAL), now)
    opened = _put_in_run(engine, tracked, run, current, now)

    is_estimate = request.get("source") == "estimate"  # which proves nothing of the window
    figure = Level("", request["used"], "estimate") if is_estimate else Call("", request["used"])
    setup = Setup(model, window=request.get("window"), cwd=request.get("cwd"))
    sessions.spoke(tracked, now)
    observations = setup, figure, *_spent(model, request.get("spend"))
    engine.process(now, [Row(tracked, observations, now)], commit="later")
    if is_estimate:  # the engine notes only calls
        engine.models.note_session(tracked.session, now)
    sessions.read_to_end(tracked, now)
    sessions.save(tracked)
    engine.process(now, commit="later")
    engine.budgets.update([tracked], now)  # the engine looks only at sessions that have a file

    if opened:  # it has no hooks, and is between two steps at each request
        before = opened.run.state
        opened.run.moved(now.steady)
        check_context(opened.run, tracked.session.record())
        if opened.run.state != before:
            engine.runs.changed(opened, now)
    return tracked.session.record()


async def expect_feed(engine: Engine, follower: Follower, request: requests.Feed, now: Now) -> None:
    """Note a level that `hydrad feed` is about to write, so that it is not announced twice."""
    agent = AGENTS.get(request["agent"])
    if agent is None or not isinstance(layout := agent.layout, Document):
        raise Refused("bad_request", "that agent cannot be fed")
    path = str(agent.root / layout.file_name)
    who = layout.owner(path, ())
    if who and (tracked := follower.follow(agent, who, path, now)):
        await follower.catch_up(tracked)  # what is there now is not the feed's
        tracked.session.expect_fed_level(request["pct"])
        tracked.life.showed_life(now.steady)
        engine.sessions.save(tracked)


def _run_for(
    engine: Engine, request: requests.Record, current: OpenRun | None, pid: int, now: Now
) -> str | None:
    """Return the run that a request names, or else its sender's.

    None leaves the session as it is.
    """
    runs, has_spend = engine.runs, bool(request.get("spend"))
    if run := request.get("run"):
        run = runs.id_of(run)
    else:
        run = runs.id_of(request.get("within") or "")
        if not run and has_spend and (outer := runs.around(pid)):
            run = outer.id
        if not (runs.is_open(run) or is_budgeted(run)):
            return None
        if current and any(each.id == run for each in current.run.chain):
            return None  # it is in that run already, or in a child of it
    if has_spend:
        runs.require(run, now)  # a misspelt run would leave it outside any budget
    return run


def _put_in_run(
    engine: Engine, tracked: Tracked, run: str | None, current: OpenRun | None, now: Now
) -> OpenRun | None:
    """Move a session to the run with this id, if one is given.

    Returns the open run that it is in.
    """
    opened = engine.runs.use(run or (current.run.id if current else ""), now)
    if opened and opened is not current:
        engine.roster.join(tracked, opened, now.wall, now)
    elif current and not opened:
        engine.roster.leave(tracked, now.wall)
    if opened:
        tracked.session.show_run(opened.run.id, opened.run.summary.name)
    elif run:
        tracked.session.show_run(run, None)
    return opened


def _spent(model: str, call: CallSpend | None) -> list[Spent]:
    """Return a call's spend. Each request is a response of its own, so it gets a new key."""
    if call is None:
        return []
    usage = Usage(
        call.get("input", 0),
        call.get("cache_write", 0),
        call.get("cache_read", 0),
        call.get("output", 0),
    )
    is_free = call.get("usd") == 0  # unlike a client, a sender leaves out a cost it does not know
    product = Product(model, is_free=is_free)
    return [Spent("", os.urandom(12).hex(), product, usage, call.get("usd"))]


def _reserved_by(name: str) -> str:
    """Return the agent whose one session always has this id, even before its file exists."""
    for agent in AGENTS.values():
        who = agent.layout.owner("", ()) if isinstance(agent.layout, Document) else None
        if who and who.session == name:
            return agent.name
    return EXTERNAL
