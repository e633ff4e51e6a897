"""Runs for people: a table of many, and the whole story of one."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import lru_cache

import click

from hydrad.budget.words import spent
from hydrad.config.paths import home_as_tilde
from hydrad.config.zones import display_zone
from hydrad.protocol import display
from hydrad.protocol.display import Record, printable
from hydrad.runs.endings import why_over

_TITLES = "RUN", "OUTCOME", "COST", "TIME", "PEAK", "STARTED", "FOLDER"
_RIGHT = "COST", "TIME", "PEAK"
_COLOURS = {"done": "green", "failed": "red", "ungoverned": "red", "live": "cyan"}
_NO_DAEMON = "no daemon answers, so its figures are old; `hydrad serve` brings them up to date"


def table(runs: Sequence[Record]) -> str:
    """A parent's figures take in its children's, so the total counts it alone."""
    ids, children = {run["run"] for run in runs}, defaultdict(list)
    for run in runs:
        children[run["parent"] if run["parent"] in ids else None].append(run)

    def below(parent: str | None, indent: str) -> Iterator[tuple[str, ...]]:
        for run in children.pop(parent, ()):
            yield _row(run, indent)
            yield from below(run["run"], f"  {indent}" if indent else "└ ")

    top = children[None]
    total = f"{len(runs)} run{'s' * (len(runs) != 1)}", "", _cost(top), "", "", "", ""
    rows = [_TITLES, *below(None, ""), total]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    cells = (f"{{:{'>' if x in _RIGHT else '<'}{n}}}" for x, n in zip(_TITLES, widths, strict=True))
    name, outcome, *rest = cells

    @lru_cache
    def layout(word: str) -> str:
        colour = _COLOURS.get(word.partition(":")[0], "yellow")
        return "  ".join([name, click.style(outcome, fg=colour), *rest[:-1], "{}"])

    plain = "  ".join([name, outcome, *rest])
    heading, footing = (click.style(plain.format(*rows[i]).rstrip(), bold=True) for i in (0, -1))
    lines = (layout(row[1]).format(*row).rstrip() for row in rows[1:-1])
    return "\n".join([heading, *lines, footing])


def details(run: Record) -> str:
    why = run.get("why") or (_NO_DAEMON if _is_unattended(run) else why_over(run))
    facts = {
        "Run": f"{run['name']} ({run['run']})" if run["name"] else run["run"],
        "Host": run.get("host"),
        "Part of": run["parent"],
        "Outcome": ": ".join(filter(None, (_outcome(run).removesuffix(": budget"), why))),
        "Started": _when(run["started_at"]),
        "Program": run["program"],
        "Folder": run["cwd"],
        "Spent": spent(run),
        "Context": run["peak_pct"] is not None and f"{run['peak_pct']}% at its peak",
        "Hand-offs": run["handoffs"] and str(run["handoffs"]),
        "Sessions": " ".join(run["sessions"]),
        "Resume": "why" in run and how_to_resume(run),
    }
    return "\n".join(f"{title:<11}{printable(fact)}" for title, fact in facts.items() if fact)


def how_to_resume(run: Record) -> str | None:
    """A shell command that goes on with its last session."""
    from hydrad.agents import AGENTS  # slow to import

    agent = AGENTS.get(run["agent"])
    if not (agent and agent.launcher and run["sessions"]):
        return None
    command = shlex.join(agent.launcher.resume_command(run["sessions"][-1]))
    return f"cd {shlex.quote(run['cwd'])} && {command}" if run["cwd"] else command


def _row(run: Record, indent: str) -> tuple[str, ...]:
    folder = _folder(run["cwd"] or "")
    return (
        indent + printable(run["name"] or run["run"]),
        _outcome(run),
        _cost([run]),
        display.span(run["counters"]["elapsed"]),
        "" if run["peak_pct"] is None else f"{run['peak_pct']}%",
        _when(run["started_at"]),
        f"{printable(run['host'])}:{folder}" if "host" in run else folder,
    )


def _outcome(run: Record) -> str:
    if run.get("type") == "run_ended":
        cause = ": budget" if run["exceeded"] == "budget" else ""
        return printable(run.get("outcome") or "ended") + cause
    if _is_unattended(run):
        return printable(run.get("outcome") or "unknown")
    state = "host lost" if run.get("lost") else "ending" if why_over(run) else run["activity"]
    return printable(f"live: {state}") if state else "live"


def _is_unattended(run: Record) -> bool:
    """Its end is not in this machine's history, and no daemon says that it is live."""
    return bool(run.get("lost")) and "host" not in run


def _cost(runs: Sequence[Record]) -> str:
    """A `~` marks a sum in which some price is a guess."""
    counted = [x for x in runs if x["counters"].get("cost") or (x["hooked"] and x["started_at"])]
    usd = display.dollars(sum(run["counters"].get("cost", 0) for run in counted))
    return "~" * any(run["unpriced"] for run in runs) + usd if counted else ""


def _when(time: str | None) -> str:
    return _local(time[:16]) if time else ""


@lru_cache
def _local(minute: str) -> str:
    return datetime.fromisoformat(f"{minute}Z").astimezone(display_zone()).strftime("%b %d %H:%M")


@lru_cache
def _folder(path: str) -> str:
    return printable(home_as_tilde(path))
