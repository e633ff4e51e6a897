"""Who needs a person, and so the rows of `top` and their order."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from hydrad.budget.gauges import in_short, urgency
from hydrad.budget.limits import BY_NAME, Limit
from hydrad.budget.words import running_out
from hydrad.cli.render import tables
from hydrad.cli.render.grid import Cell, Column, Concession, Grid
from hydrad.cli.render.names import session_names
from hydrad.cli.top.spending import FAST
from hydrad.ops.board import URGENCY, Key, key
from hydrad.protocol import display
from hydrad.protocol.display import ACTIVITY_COLOURS, BUDGET_COLOURS, Record
from hydrad.protocol.records import DEEPEST, NEEDS_A_PERSON

NEARLY_SPENT = 0.9
WORTH_SHOWING = 0.1  # of a standing budget, which would otherwise stand in every row
_NEARLY_FULL = URGENCY["critical"]
_SEARCHED = "run_name", "cwd", "session", "agent", "model", "activity", "mode", "host"


class Row(NamedTuple):
    """A main session; a subagent that is in trouble; or a run that has no session."""

    session: Record | None
    run: Record | None
    subagents: Sequence[Record] = ()
    is_indented: bool = False
    budgets: Sequence[Record] = ()  # those that are per session
    name: str = ""  # of a main session; no other row has the same
    pace: float = 0.0  # dollars an hour, with its subagents; 0 while they are all idle

    @property
    def id(self) -> Key:
        return key(self.session, "session") if self.session else key(self.run or {}, "run")

    @property
    def needs_a_person(self) -> bool:
        if display.is_paused(self.run):  # it goes on by itself
            return False
        agents = filter(None, (self.session, *self.subagents))
        if any(budget["state"] == "spent" for budget in self.budgets):
            return True
        return any(map(_is_stuck, agents)) or bool(self.run and is_nearly_spent(self.run))


def rows_of(
    sessions: Mapping[Key, Record],
    runs: Mapping[Key, Record],
    budgets: Iterable[Record] = (),
    paces: Mapping[Key, float] | None = None,
) -> list[Row]:
    """Return the rows: those that need a person, those that spend fast, and then the fullest."""
    own_budgets: dict[Key, list[Record]] = defaultdict(list)
    for budget in budgets:
        own_budgets[key(budget, "session")].append(budget)
    subagents: dict[Key, list[Record]] = defaultdict(list)
    mains: list[Record] = []
    idle_runs = dict(runs)
    for record in sessions.values():
        main = _main_of(record, sessions) if record["parent"] else record
        (mains if main is record else subagents[key(main, "session")]).append(record)
        if record["run"]:
            idle_runs.pop(key(record, "run"), None)
    rows = []
    for main, name in zip(mains, session_names(mains), strict=True):
        id = key(main, "session")
        below, run = subagents.get(id, ()), runs.get(key(main, "run"))
        pace = _pace((main, *below), paces) if paces else 0.0
        rows.append(Row(main, run, below, False, own_budgets.get(id, ()), name, pace))
    rows += (Row(None, run) for run in idle_runs.values())
    ordered: list[Row] = []
    for row in sorted(rows, key=_rank):
        ordered.append(row)
        ordered += (Row(x, row.run, (), True) for x in row.subagents if _is_in_trouble(x))
    return ordered


def matching(rows: list[Row], search: str) -> list[Row]:
    words = search.lower().split()
    return [row for row in rows if all(word in _text(row) for word in words)] if words else rows


def nearest_limit(run: Record) -> tuple[Limit, float] | None:
    return max(running_out(run).items(), key=lambda item: item[1], default=None)


def is_nearly_spent(run: Record) -> bool:
    nearest = nearest_limit(run)
    return bool(run["exceeded"] or run["stopped"] or (nearest and nearest[1] >= NEARLY_SPENT))


def name_of(row: Row) -> str:
    if (session := row.session) is None:
        run = row.run or {}
        return display.printable(run["name"] or run["program"] or run["run"])
    short = display.short_id(session["session"])
    if row.is_indented:
        return f"└ {short.rpartition('/')[2]}"
    return row.name or short


def lay_out(rows: Sequence[Row], width: int) -> list[str]:
    """The heading, and a line for each."""
    records = [{**(row.session or row.run or {}), "row": row, "branch": ""} for row in rows]
    grid = Grid(records, _COLUMNS)
    grid.fit(width, [("HOST", tables.short_hosts(records)), *_CONCESSIONS])
    return [grid.heading(), *grid.lines()]


def _main_of(record: Record, sessions: Mapping[Key, Record]) -> Record:
    """Parents come from files, which could name each other. Then each stands alone."""
    main = record
    for _ in range(DEEPEST):
        if (parent := sessions.get(key(main, "parent"))) is None:
            return main
        main = parent
    return record


def _is_stuck(record: Record) -> bool:
    return record.get("activity") in NEEDS_A_PERSON and not record.get("lost")


def _is_in_trouble(record: Record) -> bool:
    return _is_stuck(record) or URGENCY[record["mode"]] >= _NEARLY_FULL


def _pace(family: Sequence[Record], paces: Mapping[Key, float]) -> float:
    if not any(map(display.is_busy, family)):
        return 0.0
    return sum(paces.get(key(session, "session"), 0) for session in family)


def _rank(row: Row) -> tuple[bool, bool, int, int, str]:
    session, urgency = row.session, -1
    if session:
        urgency = max([URGENCY[x["mode"]] for x in (session, *row.subagents)])
    pct = session["pct"] if session else 0
    return not row.needs_a_person, row.pace < FAST, -urgency, -pct, row.id[1] or ""


def _text(row: Row) -> str:
    record = row.session or row.run or {}
    return " ".join(record.get(field) or "" for field in (*_SEARCHED, "name")).lower()


def _name(record: Record) -> str:
    row: Row = record["row"]
    return name_of(row) + f" +{len(row.subagents)}" * bool(row.subagents)


def _cost(record: Record) -> str:
    row: Row = record["row"]
    if row.session is None:
        return display.dollars(cost) if (cost := record["counters"].get("cost")) else ""
    return display.cost(*(x.get("spend") for x in (row.session, *row.subagents)))


def _pace_cell(record: Record) -> str:
    pace = record["row"].pace
    return f"${pace:,.0f}/h" if pace >= 0.5 else ""


def _activity(record: Record) -> str:
    row: Row = record["row"]
    if row.run and display.is_paused(row.run):
        return f"paused, {display.pause_left(row.run, time.time())}"
    return tables.COLUMNS["ACTIVITY"].cell(record)


def _activity_colour(record: Record) -> str | None:
    return (
        "blue" if display.is_paused(record["row"].run) else ACTIVITY_COLOURS.get(record["activity"])
    )


def _standing_budget(row: Row) -> Record | None:
    """Return the session's nearest budget, unless a limit of its run is nearer."""
    budget = max(row.budgets, key=urgency, default=None)
    if budget and row.run and budget["state"] != "spent":
        own = nearest_limit(row.run)
        if is_nearly_spent(row.run) or (own and own[1] >= urgency(budget)[1]):
            return None
    return budget


def _budget(record: Record) -> str:
    row: Row = record["row"]
    if row.run and display.is_paused(row.run):
        return display.cause(row.run.get("paused_for"))
    if budget := _standing_budget(row):
        return in_short(budget) if urgency(budget) >= (0, WORTH_SHOWING) else ""
    if (run := row.run) is None or row.is_indented:
        return ""
    if run["exceeded"] == "budget":
        return "budget spent"
    if limit := BY_NAME.get(run["exceeded"]):
        return f"{limit.word} spent"
    if run["exceeded"] or run["stopped"]:
        return "stopped"
    return f"{nearest[1]:.0%} {nearest[0].word}" if (nearest := nearest_limit(run)) else ""


def _budget_colour(record: Record) -> str | None:
    row: Row = record["row"]
    if display.is_paused(row.run):
        return "blue"
    if budget := _standing_budget(row):
        return None if budget["state"] == "ok" else BUDGET_COLOURS.get(budget["state"])
    return "red" if row.run and is_nearly_spent(row.run) else None


def _of_session(cell: Cell) -> Cell:
    return lambda record: cell(record) if record["row"].session else ""


def _shared(title: str) -> tuple[str, Column]:
    column = tables.COLUMNS[title]
    return title, column._replace(cell=_of_session(column.cell))


_COLUMNS = dict(
    [
        ("HOST", tables.COLUMNS["HOST"]),
        ("NAME", Column(_name, "name", least=16)),
        ("ACTIVITY", Column(_activity, colour=_activity_colour)),
        *map(_shared, ("CONTEXT", "MODE")),
        ("COST", Column(_cost, "figure")),
        ("PACE", Column(_pace_cell, "figure", lambda r: "red" if r["row"].pace >= FAST else None)),
        ("BUDGET", Column(_budget, "name", _budget_colour, least=16)),
        *map(_shared, ("80% IN", "AGENT", "MODEL", "HISTORY", "SESSION")),
    ]
)
_CONCESSIONS: list[Concession] = [
    32,
    ("80% IN", _of_session(tables.left_in_short)),
    ("CONTEXT", _of_session(tables.context(5))),
    *((title, None) for title in ("SESSION", "HISTORY", "MODEL")),
    24,
    "gap",
    *((title, None) for title in ("AGENT", "80% IN")),
    *range(23, 15, -1),
    ("MODE", _of_session(tables.mode_if_pressing)),
    ("MODE", lambda record: "lost" if record.get("lost") else ""),
    ("ACTIVITY", lambda record: _activity(record).split(" ")[0].rstrip(",")),
    *range(15, 7, -1),
    *((title, None) for title in ("PACE", "COST", "BUDGET")),
]
