"""Sessions as a table: its columns, and the order in which they give way."""

import os
import re
import shutil
import sys
import time
from collections.abc import Iterable, Sequence

import click

from hydrad.cli.render.grid import Cell, Column, Concession, Grid
from hydrad.ops.board import in_tree_order, key
from hydrad.protocol import display
from hydrad.protocol.display import ACTIVITY_COLOURS, MODE_COLOURS, Record
from hydrad.protocol.records import compacts_early


def _session(record: Record) -> str:
    name = display.short_id(record["session"])
    return f"{record['branch']} {name.partition('/')[2]}" if record["branch"] else name


def context(bar: int) -> Cell:
    def cell(record: Record) -> str:
        figure, _, mark = display.level(record).partition("%")
        return f"{display.bar(record['pct'], bar)}{figure:>4}%{mark}"

    return cell


def _activity(record: Record) -> str:
    return "" if record.get("lost") else display.activity(record, time.time())


def _tokens(record: Record) -> str:
    if record["used"] is None or record["window"] is None:
        return ""
    return f"{display.tokens(record['used'])}/{display.tokens(record['window'])}"


def _left(record: Record) -> str:
    left = "" if record["pct"] >= 80 or record.get("lost") else display.time_left(record)
    return left + "*" * bool(left and compacts_early(record))


def left_in_short(record: Record) -> str:
    """The time if it is known, else the calls."""
    return _left(record).rpartition(", ")[2]


def activity_in_short(record: Record) -> str:
    return _activity(record).split(" ")[0].rstrip(",")


def short_hosts(rows: Sequence[Record]) -> Cell:
    hosts = _without_domains({record.get("host", "") for record in rows})
    return lambda record: display.printable(hosts[record.get("host", "")])


def _mode_colour(record: Record) -> str:
    return MODE_COLOURS[record["mode"]]


COLUMNS = {
    "HOST": Column(lambda r: display.printable(r.get("host", "")), "name"),
    "SESSION": Column(_session, "name", least=10),  # a subagent's id, behind its branch
    "PROJECT": Column(display.project, "name"),
    "MODEL": Column(display.model, "name"),
    "ACTIVITY": Column(_activity, colour=lambda r: ACTIVITY_COLOURS.get(r["activity"])),
    "CONTEXT": Column(context(10), colour=_mode_colour),
    "TOKENS": Column(_tokens, "figure"),
    "COST": Column(lambda r: display.cost(r.get("spend")), "figure"),
    "MODE": Column(lambda r: "lost" if r.get("lost") else r["mode"], colour=_mode_colour),
    "RISK": Column(lambda r: "" if r.get("lost") else display.risk(r), "figure"),
    "80% IN": Column(_left),
    "HISTORY": Column(lambda r: display.sparkline(r["history"]), colour=_mode_colour),
}
_CONCESSIONS: list[Concession] = [
    24,
    ("TOKENS", None),
    ("CONTEXT", context(5)),
    ("80% IN", left_in_short),
    ("HISTORY", lambda r: display.sparkline(r["history"][-7:])),
    ("ACTIVITY", activity_in_short),
    "gap",
    *range(23, 10, -1),
    ("80% IN", lambda r: re.sub(" calls?", "c", left_in_short(r))),
    ("CONTEXT", context(4)),
    *(10, 9, 8),
    *((title, None) for title in ("HISTORY", "MODEL", "PROJECT", "80% IN", "COST", "ACTIVITY")),
]


def print_sessions(sessions: Iterable[Record]) -> None:
    """Into a pipe, nothing is cut."""
    grid = Grid(rows := with_branches(in_tree_order(sessions)), COLUMNS)
    if sys.stdout.isatty():
        grid.fit(shutil.get_terminal_size().columns, [("HOST", short_hosts(rows)), *_CONCESSIONS])
    else:
        grid.fill("SESSION", lambda r: display.printable(r["session"]))
    colour = False if os.environ.get("NO_COLOR") else None
    click.echo("\n".join([grid.heading(), *grid.lines()]), color=colour)


def with_branches(sessions: Sequence[Record]) -> list[Record]:
    """Each with the `branch` that joins it to its parent above."""
    listed = {key(record, "session") for record in sessions}
    rows: list[Record] = []
    for record, below in zip(sessions, [*sessions[1:], None], strict=False):
        branch, parent = "", key(record, "parent")
        if parent in listed:
            branch = "├" if below and key(below, "parent") == parent else "└"
        rows.append({**record, "branch": branch})
    return rows


def _without_domains(hosts: set[str]) -> dict[str, str]:
    """Each name by the fewest leading labels that tell them all apart. An address stays whole."""
    labels = {
        host: [host] if host.replace(".", "").isdigit() else host.split(".") for host in hosts
    }
    keep = 1
    while len({tuple(parts[:keep]) for parts in labels.values()}) < len(hosts):
        keep += 1
    return {host: ".".join(parts[:keep]) for host, parts in labels.items()}
