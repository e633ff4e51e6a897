"""Levels that are told to the daemon, not read by it: `record`, and the notice of a feed."""

import uuid

from hydrad.agents import AGENTS
from hydrad.agents.reading import Document
from hydrad.daemon.follower import Follower
from hydrad.daemon.runs import Runs
from hydrad.daemon.sessions import Sessions
from hydrad.daemon.tracked import Tracked
from hydrad.hook import is_budgeted
from hydrad.protocol import requests
from hydrad.protocol.records import CallSpend
from hydrad.protocol.requests import Refused
from hydrad.sessions.observations import Call, Level, Setup, Spent
from hydrad.sessions.session import Session
from hydrad.spend.rates import Product, Usage
from hydrad.system import clock
from hydrad.system.times import Now

EXTERNAL = "external"


def run_of(request: requests.Record, earlier: str | None, runs: Runs, pid: int) -> str | None:
    """The one that it names, or else its sender's. None leaves its session in the `earlier` one."""
    if named := request.get("run"):
        return named
    within = request.get("within")
    if not within and request.get("spend") and (outer := runs.around(pid)):
        within = outer.id
    if not (within and (runs.is_open(within) or is_budgeted(within))):
        return None
    opened = runs.open.get(earlier or "")
    return None if opened and any(x.id == within for x in opened.run.chain) else within


def record(request: requests.Record, sessions: Sessions, now: Now) -> Tracked:
    name, model = request["session"], request["model"]
    tracked = sessions.tracked.get(name)
    if (agent := tracked.session.agent if tracked else _reserved_by(name)) != EXTERNAL:
        raise Refused("conflict", f"that session is read from {agent}'s files; use another id")
    tracked = tracked or sessions.begin(Session(name, EXTERNAL), now)
    session = tracked.session
    sessions.put_in_run(session, request.get("run") or session.run)
    is_estimate = request.get("source") == "estimate"  # which proves nothing of the window
    figure = Level("", request["used"], "estimate") if is_estimate else Call("", request["used"])
    sessions.spoke(tracked, now)
    setup = Setup(model, window=request.get("window"), cwd=request.get("cwd"))
    sessions.observe(tracked, (setup, figure, *_spent(model, request.get("spend"))), now, now)
    if is_estimate:  # a call has been noted on its way through
        sessions.models.note_session(session, now)
    sessions.read_to_end(tracked, now)
    sessions.save(tracked)
    return tracked


async def expect_feed(request: requests.Feed, sessions: Sessions, follower: Follower) -> None:
    """`hydrad feed` is about to write this level, whose own session has transitions already."""
    agent = AGENTS.get(request["agent"])
    if agent is None or not isinstance(layout := agent.layout, Document):
        raise Refused("bad_request", "that agent cannot be fed")
    path = str(agent.root / layout.file_name)
    who = layout.owner(path, ())
    if who and (tracked := follower.follow(agent, who, path, clock.now())):
        await follower.catch_up(tracked)  # what is there now is not the feed's
        fed = tracked.session.fed_levels
        if request["pct"] not in fed[-1:]:  # the agent takes no lock, and may put the last one back
            tracked.session.fed_levels = [*fed[-1:], request["pct"]]
        tracked.life.showed_life(clock.now().steady)
        sessions.save(tracked)


def _spent(model: str, call: CallSpend | None) -> list[Spent]:
    if call is None:
        return []
    usage = Usage(
        call.get("input", 0),
        call.get("cache_write", 0),
        call.get("cache_read", 0),
        call.get("output", 0),
    )
    return [Spent("", uuid.uuid4().hex, Product(model), usage, call.get("usd"))]


def _reserved_by(name: str) -> str:
    """An agent with one document has one session, whose id is its own even before that exists."""
    for agent in AGENTS.values():
        who = agent.layout.owner("", ()) if isinstance(agent.layout, Document) else None
        if who and who.session == name:
            return agent.name
    return EXTERNAL
