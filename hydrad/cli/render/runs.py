"""Runs for people: a table of many, and the whole story of one."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import lru_cache

import click

from hydrad.budget.words import spent
from hydrad.cli.render import run_words
from hydrad.cli.render.grid import Cell, Column, Concession, Grid
from hydrad.config.paths import home_as_tilde
from hydrad.config.zones import display_zone
from hydrad.protocol import display
from hydrad.protocol.display import Record, printable
from hydrad.runs.endings import why_over
from hydrad.runs.tasks import Task, tasks_of, total_cost

_COLOURS = {"done": "green", "failed": "red", "ungoverned": "red", "live": "cyan", "paused": "blue"}
_NO_DAEMON = "no daemon answers, so its figures are old; `hydrad serve` brings them up to date"


def table(runs: Sequence[Record], width: int | None) -> str:
    """Return a line for each task, below its parent, and a total. Only a `width` cuts any."""
    rows = list(_in_tree_order(tasks_of(runs)))
    cost = "~" * any(run["unpriced"] for run in runs) + display.dollars(total_cost(runs))
    total = {"RUN": f"{len(rows)} run{'s' * (len(rows) != 1)}"}
    total["COST"] = cost if any(row["COST"] for row in rows) else ""
    grid = Grid([*rows, total], _COLUMNS)
    if width:
        grid.fit(width, _CONCESSIONS)
    *lines, footing = grid.lines()
    return "\n".join([grid.heading(), *lines, click.style(footing, bold=True)])


def details(run: Record, others: Sequence[Record], width: int | None) -> str:
    """Return the whole story of a run. `others` has its earlier attempts and the runs inside it."""
    tasks = tasks_of([x for x in others if x["run"] != run["run"]] + [run])
    task = next(x for x in tasks if any(attempt is run for attempt in x.attempts))
    inside = _inside(task, tasks)
    why = run.get("why") or (_NO_DAEMON if _is_unattended(run) else why_over(run))
    facts = {
        "Run": f"{run['name']} ({run['run']})" if run["name"] else run["run"],
        "Host": run.get("host"),
        "Part of": run["parent"],
        "Outcome": ": ".join(
            filter(None, (_outcome(run), None if display.is_paused(run) else why))
        ),
        "Error": display.cause(run.get("error")),
        "Started": _when(run["started_at"]),
        "Resumes": run.get("resumes") and f"{run['resumes']}, whose spend is included",
        "Resumed as": task.latest is not run and task.latest["run"],
        "Waited": run.get("waited") and display.span(run["waited"]),
        "Skipped": run.get("skipped") and f"{run['skipped']} inside it, as done already",
        "Program": run["program"],
        "Folder": run["cwd"],
        "Spent": spent(run),
        "Context": run["peak_pct"] is not None and f"{run['peak_pct']}% at its peak",
        "Hand-offs": run["handoffs"] and str(run["handoffs"]),
        "Sessions": " ".join(run["sessions"]),
        "Open": "why" in run and run_words.how_to_look(run),
    }
    lines = [f"{title:<11}{printable(fact)}" for title, fact in facts.items() if fact]
    if inside:
        lines += "", table([attempt for x in inside for attempt in x.attempts], width)
    if "why" in run and task.latest is run and not _is_done(run, inside):
        lines += map(printable, _way_on(run))
    return "\n".join(lines)


def _is_done(run: Record, inside: Sequence[Task]) -> bool:
    """Tell whether `--resume` would find nothing left. Only a name links two attempts."""
    last = {(x["name"] or x["run"], x["cwd"]): x for x in (task.latest for task in inside)}
    counted = (x for x in last.values() if x["name"] or x["parent"] == run["run"])
    return all(x.get("outcome") == "done" for x in (run, *counted))


def _way_on(run: Record) -> list[str]:
    """Return the lines that say how to carry an unfinished run on."""
    if run["parent"]:  # by itself it would be outside its parent's budget
        return ["", f"To carry it on under its parent's budget, see `hydrad runs {run['parent']}`."]
    if not (run["name"] and run["program"]):  # only a named `hydrad run` can be resumed
        return []
    limit = run_words.limit_to_raise(run)
    how = f"with a higher {limit.flag}, as it has used this one up" if limit else "under its budget"
    return ["", f"To carry it on {how}:", f"  {run_words.how_to_carry_on(run)}"]


def _inside(parent: Task, tasks: Sequence[Task]) -> list[Task]:
    """Return the tasks inside a task, at any depth."""
    children, found = _by_parent(tasks), [parent]
    for task in found:
        found += children.pop(task.latest["run"], ())
    return found[1:]


def _by_parent(tasks: Sequence[Task]) -> dict[str | None, list[Task]]:
    children = defaultdict(list)
    for task in tasks:
        children[task.parent].append(task)
    return children


def _in_tree_order(tasks: Sequence[Task]) -> Iterator[Record]:
    children = _by_parent(tasks)

    def below(parent: str | None, indent: str) -> Iterator[Record]:
        for task in children.pop(parent, ()):
            yield _row(task, indent)
            yield from below(task.latest["run"], f"  {indent}" if indent else "└ ")

    return below(None, "")


def _row(task: Task, indent: str) -> Record:
    run, folder = task.latest, _folder(task.latest["cwd"] or "")
    return {
        "RUN": indent + printable(run_words.run_name(run)),
        "OUTCOME": _outcome(run),
        "COST": _cost(run),
        "TIME": display.span(sum(attempt["counters"]["elapsed"] for attempt in task.attempts)),
        "TRIES": str(len(task.attempts)) if len(task.attempts) > 1 else "",
        "CONTEXT": "" if run["peak_pct"] is None else f"{run['peak_pct']}%",
        "STARTED": _when(task.attempts[0]["started_at"]),
        "FOLDER": f"{printable(run['host'])}:{folder}" if "host" in run else folder,
    }


def _outcome(run: Record) -> str:
    if run.get("type") == "run_ended":
        return printable(run_words.outcome(run))
    if _is_unattended(run):
        return printable(run.get("outcome") or "unknown")
    if display.is_paused(run) and not run.get("lost"):
        return display.pause(run, time.time())
    state = "host lost" if run.get("lost") else "ending" if why_over(run) else run["activity"]
    return printable(f"live: {state}") if state else "live"


def _is_unattended(run: Record) -> bool:
    """Its end is not in this machine's history, and no daemon says that it is live."""
    return bool(run.get("lost")) and "host" not in run


def _cost(run: Record) -> str:
    """Return a run's cost, if it was measured. A `~` marks one in which some price is a guess."""
    cost = run["counters"].get("cost", 0)
    is_measured = cost or (run["hooked"] and run["started_at"])
    return "~" * bool(run["unpriced"]) + display.dollars(cost) if is_measured else ""


def _when(time: str | None) -> str:
    return _local(time[:16]) if time else ""


@lru_cache
def _local(minute: str) -> str:
    return datetime.fromisoformat(f"{minute}Z").astimezone(display_zone()).strftime("%b %d %H:%M")


@lru_cache
def _folder(path: str) -> str:
    return printable(home_as_tilde(path))


def _cell(title: str) -> Cell:
    return lambda row: row.get(title, "")


def _colour(row: Record) -> str:
    return _COLOURS.get(row["OUTCOME"].partition(" ")[0].rstrip(":"), "yellow")


_COLUMNS = {
    "RUN": Column(_cell("RUN"), "name", least=18),
    "OUTCOME": Column(_cell("OUTCOME"), colour=_colour),
    **{title: Column(_cell(title), "figure") for title in ("COST", "TIME", "TRIES", "CONTEXT")},
    "STARTED": Column(_cell("STARTED")),
    "FOLDER": Column(_cell("FOLDER"), "name"),
}
_CONCESSIONS: list[Concession] = [
    *range(48, 23, -1),
    ("CONTEXT", None),
    *range(23, 15, -1),
    ("FOLDER", None),
    "gap",
    *((title, None) for title in ("TRIES", "STARTED", "TIME")),
]
