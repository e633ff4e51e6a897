"""The public requests about standing budgets."""

from hydrad.budget.allowance import limits_set_in
from hydrad.daemon.api.runs import check_window
from hydrad.daemon.daemon import Daemon
from hydrad.protocol import Message, requests
from hydrad.protocol.requests import Refused
from hydrad.system import clock


async def extend(daemon: Daemon, request: requests.BudgetExtend) -> Message:
    await daemon.settings_problem()  # which takes in an edit that has just been saved
    daemon.engine.process(now := clock.now())
    limits, session = limits_set_in(request["limits"]), request.get("session")
    name = request["budget"]
    check_window(request["limits"], name, daemon.engine.budgets.window_of(name))
    record = daemon.engine.budgets.extend(name, session, limits, now)
    if not await daemon.saver.on_disk():
        raise Refused("not_stored", "the budget is extended, but that could not be put on disk")
    return {"type": "budget", **record}


async def stop_session(daemon: Daemon, request: requests.SessionStop) -> Message:
    name, engine = request["session"], daemon.engine
    await daemon.reader.catch_up(name)
    if (tracked := engine.directory.get(name)) is None:
        raise Refused("unknown_session", f"no live session is called {name!r}; see `hydrad status`")
    if not engine.directory.main_of(tracked).session.crosscheck.heard_since:
        raise Refused(
            "conflict", f"{name} calls no hooks, so it cannot be stopped; see `hydrad doctor`"
        )
    is_stopping = engine.holding.stopped_turns.request(tracked)
    return {"type": "stop", "session": name, "stopping": is_stopping}
