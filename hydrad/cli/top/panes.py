"""What `top` shows above and below its rows, as lines."""

import time
from collections import Counter
from collections.abc import Sequence

import click

from hydrad.budget.gauges import gauges, in_short
from hydrad.budget.quota import quota_state
from hydrad.cli.render import budgets as render
from hydrad.cli.render.events import event_line
from hydrad.cli.render.run_words import state_line
from hydrad.cli.top import days
from hydrad.cli.top.rows import Row, lay_out, name_of
from hydrad.ops.board import Board
from hydrad.protocol import display
from hydrad.protocol.display import BUDGET_COLOURS, MODE_COLOURS, Record, printable

CHART_HEIGHT = 4
MOST_QUOTAS = 12  # more than two lines can hold


def header(board: Board, needy: int, width: int) -> list[str]:
    modes = Counter("lost" if r.get("lost") else r["mode"] for r in board.sessions.values())
    call = f"{needy} need{'s' * (needy == 1)} you" if needy else "nobody needs you"
    parts = [click.style("hydrad", bold=True)]
    parts += [click.style(call, fg="bright_yellow" if needy else "green", bold=bool(needy))]
    parts += [days.today(board.spend)] if board.spend is not None else []
    parts += [_count(len(board.sessions), "session")]
    parts += [_count(len(board.runs), "run")] if board.runs else []
    for mode in "lost", *reversed(MODE_COLOURS):
        if modes[mode]:
            parts.append(
                click.style(f"{modes[mode]} {display.mode(mode)}", fg=MODE_COLOURS.get(mode))
            )
    quotas = _quota_lines(board.quota, width)
    return [_fitted(parts, width), *_budgets_line(board, width), *quotas, *_warnings(board)[:2]]


def recent(board: Board, width: int, height: int) -> list[str]:
    events = [_event(event, width) for event in reversed(board.recent)][: height - 1]
    return [click.style("RECENT", bold=True), *events] if events else []


def budgets(board: Board, width: int, height: int) -> list[str]:
    """Return the table of `hydrad budgets`, the most urgent first."""
    if not board.budgets:
        return [click.style("BUDGETS", bold=True), "None applies now. See `hydrad budgets`."]
    shown = render.most_urgent_first(board.budgets.values())[:height]
    return render.table(render.with_folders(shown, board.sessions.values()), width)[:height]


def details(row: Row, width: int, height: int) -> list[str]:
    facts = []
    if session := row.session:
        sizes = session["used"], session["window"]
        size = "" if None in sizes else " of ".join(map(display.tokens, sizes))
        about = session["agent"], display.model(session), session["cwd"]
        facts += [session["session"], "  ".join(filter(None, about))]
        outlook = display.outlook(session, time.time())
        facts += [", ".join(filter(None, (size, display.mode(session["mode"]), outlook)))]
    lines = [click.style(name_of(row), bold=True)]
    lines += _beside(_chart(session, width // 3), facts) if session else []
    lines += [printable(f"{row.run['run']}: {state_line(row.run, time.time())}")] if row.run else []
    lines += map(render.summary, row.budgets)
    if (room := height - len(lines) - 1) > 0 and row.subagents:
        lines += lay_out([Row(x, None, (), True) for x in row.subagents[:room]], width)
    return lines[:height]


def _chart(session: Record, width: int) -> list[str]:
    """Its context over time, from 0 to 100%."""
    levels = (session["history"] or [session["pct"]])[-(width // 2) :]
    heights = [max(round(pct * CHART_HEIGHT * 8 / 100), 1) for pct in levels]
    scale = ["100%", *[""] * (CHART_HEIGHT - 2), "0%"]
    return [
        f"{label:>4}│"
        + click.style(
            "".join(2 * days.EIGHTHS[min(max(each - 8 * floor, 0), 8)] for each in heights),
            fg=MODE_COLOURS[session["mode"]],
        )
        for label, floor in zip(scale, reversed(range(CHART_HEIGHT)), strict=True)
    ]


def _beside(chart: Sequence[str], facts: Sequence[str]) -> list[str]:
    return [f"{bars}  {printable(fact)}" for bars, fact in zip(chart, [*facts, ""], strict=True)]


def _budgets_line(board: Board, width: int) -> list[str]:
    """Return a line for the budgets of the periods, if there are any. The nearest has a bar."""
    found = render.most_urgent_first(x for x in board.budgets.values() if not x["session"])
    parts = []
    for budget in found:
        words = in_short(budget)
        if budget is found[0] and (gauge := next(iter(gauges(budget)), None)):
            words += f" {display.bar(min(gauge.pct, 100))} {gauge.words}"
            words += ", some prices guessed" if budget["counters"].get("unpriced") else ""
        words += f" on {printable(budget['host'])}" if "host" in budget else ""
        parts.append(click.style(words, fg=BUDGET_COLOURS.get(budget["state"])))
    return [_fitted(["budget", *parts], width)] if parts else []


def _quota_lines(quotas: Sequence[Record], width: int) -> list[str]:
    """Return a line or two of quotas, the fullest first. For room, the rest lose their times."""
    quotas, now = sorted(quotas, key=lambda quota: -quota["used_pct"]), time.time()
    parts = [(x, display.quota(x, quotas, now)) for x in quotas[:MOST_QUOTAS]]
    lines: list[list[str]] = []
    for with_times in range(len(parts), 0, -1):
        lines = [[]]
        for place, (quota, words) in enumerate(parts):
            if place >= with_times:
                words = words.partition("%, ")[0].removesuffix("%") + "%"
            if lines[-1] and len(click.unstyle("  ".join(["quota", *lines[-1], words]))) > width:
                lines.append([])
            lines[-1].append(
                click.style(words, fg=None if quota_state(quota["used_pct"]) == "ok" else "yellow")
            )
        if len(lines) <= 2:
            break
    lines = lines[:2]
    if left_out := len(quotas) - sum(map(len, lines)):
        lines[-1][-1] = f"and {left_out + 1} more"
    return ["  ".join([label, *x]) for label, x in zip(("quota", "     "), lines, strict=False)]


def _warnings(board: Board) -> list[str]:
    warnings = []
    if not board.connected:
        warnings.append("Disconnected: these figures are old. Reconnecting…")
    elif not board.answering:
        warnings.append("No answer: these figures are old. Trying again…")
    warnings += (f"Problem: {problem}" for problem in board.problems)
    return [click.style(printable(text), fg="yellow", reverse=True) for text in warnings]


def _event(event: Record, width: int) -> str:
    """Where there is no room for a transition's outlook, none of it is shown."""
    line = event_line(event)
    return line if len(click.unstyle(line)) <= width else event_line(event, with_outlook=False)


def _fitted(parts: list[str], width: int) -> str:
    while len(click.unstyle("  ".join(parts))) > width and len(parts) > 2:
        parts.pop()
    return "  ".join(parts)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
