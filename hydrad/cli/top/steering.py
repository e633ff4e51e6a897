"""What the keys `s`, `e` and `J` of `top` ask, and what they then do."""

import shlex
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from hydrad.budget.gauges import gauges, urgency
from hydrad.budget.limits import BY_NAME, Limit
from hydrad.budget.words import spent
from hydrad.cli.commands.extend import extend, extended
from hydrad.cli.commands.stop import stop_turn
from hydrad.cli.render.budgets import summary
from hydrad.cli.top.rows import Row, nearest_limit
from hydrad.client import Client
from hydrad.errors import HydradError
from hydrad.ops.jump import Arrival, select_pane
from hydrad.protocol.display import Record, printable, short_id, title

_CONFIRM = "Enter confirms, and Esc does not."


class Offer(NamedTuple):
    question: str
    typed: str | None  # what the answer starts as; None for yes or no
    act: Callable[[str], str]  # takes the answer, and returns what to tell the person


def jump(client: Client, row: Row | None) -> Arrival:
    """Select the tmux pane of a row's session. Raises HydradError."""
    if client.nats:
        raise HydradError("Jump to an agent on its own machine.")
    if not (row and row.session):
        raise HydradError("There is no session to jump to.")
    return select_pane(row.session)


def to_stop(client: Client, row: Row | None) -> Offer:
    """Offer to stop a row's run, or else its session's turn. Raises HydradError."""
    if row and (run := row.run):

        def stop_run(answer: str) -> str:
            return f"{_called(run)} is stopped: {spent(client.run_stop(run['run']))}"

        return Offer(f"Stop {_called(run)}? Its agents will be ended.  y / n", None, stop_run)
    if not (row and row.session):
        raise HydradError("There is no session to stop.")
    session = row.session["parent"] or row.session["session"]
    name = short_id(session) if row.is_indented else title(row.session)
    question = f"End the turn of {name}? It can go on later.  y / n"
    return Offer(question, None, lambda answer: stop_turn(client, session))


def to_extend(client: Client, row: Row | None) -> Offer:
    """Offer to add to the limit that a row is nearest to. Raises HydradError.

    That is one of its run's, or of a standing budget that covers its session.
    """
    session = row.session["session"] if row and row.session else None
    budgets: Sequence[Record] = client.status(session).get("budgets", [])
    budgets = [x for x in budgets if (session or not x["session"]) and _limit_of(x)]
    nearest = max(budgets, key=urgency, default=None)
    if row and row.run:
        own = nearest_limit(row.run)
        if nearest is None or (own and own[1] >= urgency(nearest)[1]):
            return _to_extend_run(client, row.run, own[0] if own else None)
    if nearest is None or (limit := _limit_of(nearest)) is None:
        raise HydradError("No run or budget has a limit to add to here. See `hydrad budgets`.")

    def add(typed: str) -> str:
        given = _options(typed)
        name = given.pop("budget") or nearest["name"]
        own_session = next((x["session"] for x in budgets if x["name"] == name), None)
        return extended(
            client.budget_extend(name, session=given.pop("session") or own_session, **given)
        )

    typed = f"--budget {shlex.quote(nearest['name'])} {limit.flag} "
    return Offer(f"Add to {summary(nearest)}? {_CONFIRM}", typed, add)


def _to_extend_run(client: Client, run: Record, limit: Limit | None) -> Offer:
    def add(typed: str) -> str:
        given = _options(typed)
        if any([given.pop("budget"), given.pop("session")]):
            raise HydradError("This adds to a run. For a standing budget, use `hydrad extend`.")
        return f"{_called(run)} is extended: {spent(client.run_extend(run['run'], **given))}"

    question = f"Add to the limits of {_called(run)}? {_CONFIRM}"
    return Offer(question, f"{limit.flag} " if limit else "", add)


def _options(typed: str) -> dict[str, Any]:
    """Parse an answer as the options of `hydrad extend`."""
    try:
        words = shlex.split(typed)
    except ValueError as error:
        raise HydradError(f"{error}.") from None
    given = extend.make_context("extend", words, help_option_names=[]).params
    if extra := given.pop("run"):
        raise HydradError(f"{extra} follows no option.")
    return given


def _limit_of(budget: Record) -> Limit | None:
    """Return a budget's nearest limit that can be added to, which `stop_at` cannot."""
    return next((BY_NAME[x.limit] for x in gauges(budget) if x.limit in BY_NAME), None)


def _called(run: Record) -> str:
    return printable(run["name"] or run["run"])
