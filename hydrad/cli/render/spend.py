"""A report of spend: as a table for people, and as CSV."""

import shutil
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, timedelta
from typing import IO, Any

import click

from hydrad.cli.render.grid import Cell, Column, Concession, Grid
from hydrad.client.spend import SpendReport
from hydrad.config.paths import home_as_tilde
from hydrad.protocol import display
from hydrad.protocol.display import Record, printable
from hydrad.protocol.records import SpendRecord
from hydrad.protocol.spend import SpendOptions, UncountedFile

FIGURES = "responses", *SpendRecord.__annotations__
MOST_FILLED_DAYS = 62  # in a longer table, the days with no spend get no row
NAMED_FILES = 3

_EIGHTHS = " ▏▎▍▌▋▊▉"
_PERIODS = "day", "week", "month"
_FORMULA_STARTS = "=", "+", "-", "@"
_MISSING = {"model": "(side calls)", "run": "(no run)"}


def table(report: SpendReport) -> str:
    rows: list[Record] = every_day(report) if report.by == ["day"] else list(report)
    total = total_of(report)
    size_of = dollars_in if dollars_in(total) > 0 else _tokens_in
    largest, run_labels = max(map(size_of, rows)), _run_labels(report.run_names)

    def bars(width: int) -> Cell:
        return lambda row: "" if row is total else _bar(size_of(row), largest, width)

    def name(key: str) -> Cell:
        label = "Total" if key == report.by[0] else ""
        return lambda row: label if row is total else _name(row, key, run_labels)

    columns = {
        key.upper(): Column(name(key), "text" if key in _PERIODS else "name") for key in report.by
    }
    columns["RESPONSES"] = Column(lambda row: f"{row['responses']:,}", "figure")
    columns["TOKENS"] = Column(lambda row: display.tokens(row["tokens"]), "figure")
    columns["COST"] = Column(cost, "figure")
    columns[""] = Column(bars(30), colour=lambda row: "cyan")
    concessions: list[Concession] = [("", bars(20)), ("", bars(10)), 32, ("RESPONSES", None), 24]
    concessions += ["gap", 18, ("", bars(5)), 14, ("TOKENS", None), 10, ("", None), 7]
    grid = Grid([*rows, total], columns)
    grid.fit(shutil.get_terminal_size().columns, concessions)
    *lines, footing = grid.lines()
    notes = [f"{_span(report)}, at list prices."]
    if total["unpriced"]:
        unpriced = display.tokens(total["unpriced"])
        notes += [f"? stands for {unpriced} tokens with no price. Add `models` to config.yaml."]
    return "\n".join(
        [grid.heading(), *lines, click.style(footing, bold=True)]
        + [click.style(note, dim=True) for note in notes]
    )


def nothing(report: SpendReport, options: SpendOptions, nats: str | None) -> str:
    """Say that no spend was found, and what to try."""
    if any(options.get(key) for key in ("project", "agent", "model", "session", "run")):
        hint = "Without a filter, `--by` lists its values."
    elif report.since or report.until:
        hint = "`--since all` looks further back."
    elif nats:
        hint = "Each host sends its own with `hydrad forward`."
    else:
        hint = "`hydrad doctor` shows where transcripts are looked for."
    return f"No spend. {_span(report)}.\n{hint}"


def uncounted(files: Sequence[UncountedFile], in_full: bool) -> str:
    """Name the files that a report lacks, wholly or in part, on one line."""
    named = [f"{home_as_tilde(file['path'])} ({file['reason']})" for file in files]
    if not in_full and len(named) > NAMED_FILES:
        named[NAMED_FILES:] = [f"and {len(named) - NAMED_FILES:,} more, which --json names"]
    return printable(f"not fully counted: {'; '.join(named)}")


def write_csv(report: SpendReport, file: IO[str]) -> None:
    import csv

    plain = csv.writer(file, lineterminator="\n")
    # Many spreadsheets also end a cell at a semicolon, unless it is in quotes.
    quoting = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    plain.writerow([*report.by, *FIGURES])
    rows: Sequence[Record] = report
    for row in rows:
        names = [_as_cell(row[key] or "") for key in report.by]
        writer = quoting if any(";" in name for name in names) else plain
        writer.writerow([*names, *(row[figure] for figure in FIGURES)])


def every_day(report: SpendReport, first: date | None = None) -> list[Record]:
    """Return a report by day with a row for each quiet day too, from `first` or its first row."""
    rows: dict[str, Record] = {row["day"]: row for row in report}
    first = first or date.fromisoformat(min(rows))
    count = (min(_last_day(report), date.fromisoformat(report.today)) - first).days + 1
    for offset in range(count if count <= MOST_FILLED_DAYS else 0):
        day = (first + timedelta(offset)).isoformat()
        rows.setdefault(day, {"day": day, **dict.fromkeys(FIGURES, 0)})
    return [rows[day] for day in sorted(rows)]


def total_of(rows: Sequence[Record]) -> dict[str, Any]:
    return {figure: sum(row[figure] for row in rows) for figure in FIGURES}


def dollars_in(row: Record) -> float:
    usd: float = row["usd"] + row["side_usd"]
    return usd


def cost(row: Record) -> str:
    """Return a row's dollars, marked as a session's are if some of its tokens have no price."""
    usd = round(dollars_in(row), 9)
    text = f"-{display.dollars(-usd)}" if usd < 0 else display.dollars(usd)
    if row["unpriced"]:
        return f"{text}+?" if usd else "$?"
    return text


def _tokens_in(row: Record) -> float:
    tokens: int = row["tokens"]
    return tokens


def _run_labels(names: Mapping[str, str]) -> dict[str, str]:
    """Return what to call each named run. Those that share a name have their ids beside it."""
    uses = Counter(names.values())
    return {run: name if uses[name] == 1 else f"{name} {run}" for run, name in names.items()}


def _name(row: Record, key: str, run_labels: Mapping[str, str]) -> str:
    if (value := row[key]) is None:
        is_side_call = key == "model" and not row["tokens"]
        return _MISSING[key] if key == "run" or is_side_call else "(unknown)"
    forms: dict[str, Callable[[str], str]] = {
        "day": lambda day: f"{day} {date.fromisoformat(day):%a}",
        "project": home_as_tilde,
        "session": display.short_id,
        "run": lambda run: run_labels.get(run, run),
    }
    return printable(forms.get(key, str)(value))


def _bar(size: float, largest: float, width: int) -> str:
    """Return a bar in eighths of a cell. Any spend at all shows."""
    if size <= 0:
        return ""
    cells, eighths = divmod(max(round(8 * width * size / largest), 1), 8)
    if not sys.stdout.encoding.lower().startswith("utf"):
        return "#" * (cells + (eighths > 0))
    return ("█" * cells + _EIGHTHS[eighths]).rstrip()


def _span(report: SpendReport) -> str:
    """Say which time a report covers. A bound that is no midnight shows its time of day."""

    def bound(moment: str, day: date) -> str:
        return str(day) if moment[11:19] == "00:00:00" else f"{moment[:10]} {moment[11:16]}"

    since = report.since and bound(report.since, date.fromisoformat(report.since[:10]))
    until = report.until and bound(report.until, _last_day(report))
    if since and until:
        words = f"On {since}" if since == until else f"From {since} to {until}"
    else:
        words = f"Since {since}" if since else f"Up to {until}" if until else "Of all time"
    return f"{words} ({printable(report.timezone)})"


def _last_day(report: SpendReport) -> date:
    if report.until is None:
        return date.max
    return (datetime.fromisoformat(report.until) - timedelta(seconds=1)).date()


def _as_cell(name: str) -> str:
    """Return a name so that a spreadsheet takes it for text, and never for a formula."""
    name = printable(name)
    return f"'{name}" if name.lstrip().startswith(_FORMULA_STARTS) else name
