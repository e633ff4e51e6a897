"""Sessions as a table: its columns, and the order in which they give way."""

import os
import re
import shutil
import sys
import time
from collections.abc import Iterable, Sequence

import click

from hydrad.cli.render.grid import Cell, Column, Concession, Grid
from hydrad.cli.render.names import folder_names
from hydrad.ops.board import in_tree_order, key
from hydrad.protocol import display
from hydrad.protocol.display import ACTIVITY_COLOURS, MODE_COLOURS, Record
from hydrad.protocol.records import compacts_early

_MARKS = {
    "↑": "↑ filling fast",
    r"~\d+%": "~ estimate",
    r"%\?": "%? assumed window",
    r"[+$]\?": "$? no price",
    r"\d( calls?|[smhd])\*": "* until it compacts",
}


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
    left = "" if record.get("lost") else display.time_left(record, time.time())
    return left + "*" * bool(left and compacts_early(record))


def left_in_short(record: Record) -> str:
    """The time if it is known, else the calls."""
    return _left(record).rpartition(", ")[2]


def activity_in_short(record: Record) -> str:
    return _activity(record).split(" ")[0].rstrip(",")


def short_hosts(rows: Sequence[Record]) -> Cell:
    hosts = _without_domains({record.get("host", "") for record in rows})
    return lambda record: display.printable(hosts[record.get("host", "")])


def _mode(record: Record) -> str:
    if record.get("lost"):
        return "lost"
    return display.mode(record["mode"]) + " ↑" * display.is_raised(record)


def mode_if_pressing(record: Record) -> str:
    """Where room is short, the two calm modes are left to the level and its colour."""
    is_calm = record["mode"] in ("normal", "compact") and not record.get("lost")
    return "" if is_calm else _mode(record)


def legend(lines: Iterable[str]) -> str:
    """Explain the marks that are in these lines of a table."""
    text = click.unstyle("\n".join(lines))
    return "  ".join(words for mark, words in _MARKS.items() if re.search(mark, text))


def _mode_colour(record: Record) -> str:
    return MODE_COLOURS[record["mode"]]


COLUMNS = {
    "HOST": Column(lambda r: display.printable(r.get("host", "")), "name"),
    "SESSION": Column(_session, "name", least=10),  # a subagent's id, behind its branch
    "PROJECT": Column(display.project, "name"),
    "ACTIVITY": Column(_activity, colour=lambda r: ACTIVITY_COLOURS.get(r["activity"])),
    "CONTEXT": Column(context(10), colour=_mode_colour),
    "TOKENS": Column(_tokens, "figure"),
    "COST": Column(lambda r: display.cost(r.get("spend")), "figure"),
    "MODE": Column(_mode, colour=_mode_colour),
    "80% IN": Column(_left),
    "RUN": Column(lambda r: display.printable(r.get("run_name") or ""), "name"),
    "AGENT": Column(lambda r: display.printable(r["agent"]), "name"),
    "MODEL": Column(display.model, "name"),
    "HISTORY": Column(lambda r: display.sparkline(r["history"]), colour=_mode_colour),
}
_CONCESSIONS: list[Concession] = [
    28,
    ("HISTORY", None),
    ("CONTEXT", context(5)),
    ("TOKENS", None),
    ("80% IN", left_in_short),
    ("MODE", mode_if_pressing),
    *range(27, 17, -1),
    *((title, None) for title in ("MODEL", "RUN", "80% IN", "AGENT")),
    "gap",
    ("ACTIVITY", activity_in_short),
    *range(17, 7, -1),
    *((title, None) for title in ("MODE", "PROJECT", "COST", "ACTIVITY")),
]


def print_sessions(sessions: Iterable[Record]) -> None:
    """Print the table. Into a pipe, nothing is cut and no legend is added."""
    rows = with_branches(in_tree_order(sessions))
    folders = folder_names(rows)
    grid = Grid(rows, COLUMNS | {"PROJECT": Column(lambda r: folders[r["cwd"]], "name")})
    if sys.stdout.isatty():
        grid.fit(shutil.get_terminal_size().columns, [("HOST", short_hosts(rows)), *_CONCESSIONS])
    else:
        grid.fill("SESSION", lambda r: display.printable(r["session"]))
    lines = grid.lines()
    if sys.stdout.isatty() and (marks := legend(lines)):
        lines.append(click.style(marks, dim=True))
    colour = False if os.environ.get("NO_COLOR") else None
    click.echo("\n".join([grid.heading(), *lines]), color=colour)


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
