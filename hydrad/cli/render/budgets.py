"""Standing budgets for people: a table with a bar for each limit, and single lines."""

import os
import shutil
import sys
import time
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

import click

from hydrad.budget.gauges import Gauge, gauges, urgency
from hydrad.cli.render.grid import Cell, Column, Concession, Grid
from hydrad.cli.render.names import folder_names
from hydrad.cli.render.tables import short_hosts
from hydrad.protocol import display
from hydrad.protocol.display import BUDGET_COLOURS, Record, printable
from hydrad.system.times import to_seconds

_PERIODS = {"day": "today", "week": "this week", "month": "this month"}


def most_urgent_first(budgets: Iterable[Record]) -> list[Record]:
    return sorted(budgets, key=urgency, reverse=True)


def print_table(budgets: Iterable[Record]) -> None:
    """Print a line for each limit of each budget. Into a pipe, nothing is cut."""
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
    click.echo("\n".join(table(budgets, width)), color=False if os.getenv("NO_COLOR") else None)


def table(budgets: Iterable[Record], width: int | None) -> list[str]:
    """Return the heading, and a line for each limit."""
    rows = [
        {**budget, "gauge": gauge, "is_first": place == 0}
        for budget in budgets
        for place, gauge in enumerate(gauges(budget) or [Gauge("", 0, "")])
    ]
    grid = Grid(rows, _COLUMNS)
    if width:
        grid.fit(width, [("HOST", _once(short_hosts(rows))), *_CONCESSIONS])
    return [grid.heading(), *grid.lines()]


def summary(budget: Record) -> str:
    """Return one line, such as "daily (today): $8.00 of $10.00"."""
    figures = ", ".join(gauge.words for gauge in gauges(budget))
    return f"{printable(budget['name'])} ({scope(budget)}): {figures}"


def scope(budget: Record) -> str:
    """Return what a budget's figures are about, such as "today, codex" or a session's short id."""
    if budget["session"]:
        return display.short_id(budget["session"])
    period = _PERIODS.get(budget["per"], f"each {budget['per']}")
    folder = os.path.basename(budget.get("project") or "")
    return printable(", ".join(filter(None, (period, folder, budget.get("agent")))))


def with_folders(budgets: Iterable[Record], sessions: Collection[Record]) -> list[Record]:
    """Give each session's budget the name of that session's `folder`, which a person knows."""
    names = folder_names(sessions)
    folders = {(x.get("host"), x["session"]): names[x["cwd"]] for x in sessions}
    return [{**x, "folder": folders.get((x.get("host"), x["session"]))} for x in budgets]


def fullest_of_each(budgets: Sequence[Record], most: int = 1) -> list[Record]:
    """Return those that are not `ok`, and of each budget per session its `most` fullest."""
    seen: Counter[tuple[str | None, str]] = Counter()
    kept = []
    for budget in most_urgent_first(budgets):
        name = budget.get("host"), budget["name"]
        if budget["state"] != "ok" or seen[name] < most:
            kept.append(budget)
        seen[name] += 1
    return kept


def _once(cell: Cell) -> Cell:
    """Leave a cell empty on the lines of a budget's further limits."""
    return lambda row: cell(row) if row["is_first"] else ""


def _scope_and_folder(row: Record) -> str:
    return f"{scope(row)} {row.get('folder') or ''}".rstrip()


def _bar(width: int) -> Cell:
    def cell(row: Record) -> str:
        pct = row["gauge"].pct
        figure = f"{pct}%" if pct < 1000 else ">10x"
        return f"{display.bar(min(pct, 100), width)} {figure:>4}"

    return cell


def _state(row: Record) -> str:
    if row.get("lost"):
        return "lost"
    only_warns = row["state"] == "spent" and row.get("action") == "warn"
    return "spent, warns" if only_warns else printable(row["state"])


def _renews(row: Record) -> str:
    if (resets_at := to_seconds(row.get("resets_at") or "")) is None:
        return ""
    return f"in {display.duration(max(resets_at - time.time(), 0))}"


def _colour(row: Record) -> str | None:
    return BUDGET_COLOURS.get(row["state"]) if row["is_first"] else None


_COLUMNS = {
    "HOST": Column(_once(lambda row: printable(row.get("host", ""))), "name"),
    "BUDGET": Column(_once(lambda row: printable(row["name"])), "name"),
    "FOR": Column(_once(_scope_and_folder), "name", least=10),
    "USED": Column(_bar(20), colour=_colour),
    "FIGURES": Column(lambda row: printable(row["gauge"].words), "name", least=32),
    "STATE": Column(_once(_state), colour=_colour),
    "RENEWS": Column(_once(_renews)),
}
_CONCESSIONS: list[Concession] = [
    32,
    ("USED", _bar(10)),
    *range(31, 17, -1),
    "gap",
    ("USED", _bar(5)),
    ("FOR", _once(scope)),
    *range(17, 7, -1),
    *((title, None) for title in ("RENEWS", "FIGURES")),
]
