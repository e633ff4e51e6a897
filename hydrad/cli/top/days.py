"""The last 30 days in `top`: today's total, and a chart with a column for each day."""

from datetime import date

import click

from hydrad.cli.render.spend import cost, dollars_in, every_day, total_of
from hydrad.client import SpendReport
from hydrad.protocol import display
from hydrad.protocol.display import Record

TALLEST = 8  # lines of the chart
EIGHTHS = " ▁▂▃▄▅▆▇█"


def today(report: SpendReport) -> str:
    return f"today {cost(total_of([row for row in report if row['day'] == report.today]))}"


def chart(report: SpendReport | None, width: int, height: int) -> list[str]:
    if report is None or report.since is None:
        return [click.style("LAST 30 DAYS", bold=True), "Not known yet. See `hydrad spend`."]
    days = [
        x
        for x in every_day(report, date.fromisoformat(report.since[:10]))
        if x["day"] <= report.today
    ]
    total, dearest = total_of(days), max(days, key=dollars_in)
    facts = f"{cost(total)} for {display.tokens(total['tokens'])} tokens"
    if (most := dollars_in(dearest)) <= 0:
        return [f"{click.style('LAST 30 DAYS', bold=True)}  {facts}"]

    lines = max(min(height - 2, TALLEST), 1)
    scale = [display.dollars(most), *[""] * (lines - 1)]
    margin = len(scale[0]) + 1
    cell = 2 if margin + 2 * len(days) <= width else 1
    heights = [_eighths(dollars_in(day) / most, lines) for day in days]
    rows = [
        label.rjust(margin - 1) + "│" + click.style(_slice(heights, floor, cell), fg="cyan")
        for label, floor in zip(scale, reversed(range(lines)), strict=True)
    ]
    heading = f"{click.style('LAST 30 DAYS', bold=True)}  {facts}; most on {_date(dearest)}"
    return [heading, *rows, " " * margin + click.style(_dates(days, cell), dim=True)]


def _eighths(share: float, lines: int) -> int:
    """Return the height of a column. Any spend at all shows."""
    return max(round(8 * lines * share), 1) if share > 0 else 0


def _slice(heights: list[int], floor: int, cell: int) -> str:
    """Return one line of the columns. `floor` counts from the bottom."""
    return "".join(EIGHTHS[min(max(x - 8 * floor, 0), 8)].ljust(cell) for x in heights)


def _dates(days: list[Record], cell: int) -> str:
    """Return the axis: today, and every seventh day before it."""
    first = (len(days) - 1) % 7
    labels = (_date(day).ljust(7 * cell) for day in days[first:-1:7])
    return " " * first * cell + "".join(labels) + "today"


def _date(day: Record) -> str:
    moment = date.fromisoformat(day["day"])
    return f"{moment:%b} {moment.day}"
