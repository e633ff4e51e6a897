"""One run in words: how it stands, how it ended, and how to carry it on."""

import shlex

from hydrad.budget.limits import BY_NAME, DEADLINE, LIMITS, QUOTA, Limit, Rule
from hydrad.budget.words import caveats, cost_and_time, other_counters, spent
from hydrad.protocol import display
from hydrad.protocol.display import Record
from hydrad.runs.endings import why_over

_TIME_UNITS = {"d": 86_400, "h": 3600, "m": 60}


def run_name(run: Record) -> str:
    name: str = run.get("name") or run["run"]
    return name


def state_line(run: Record, now: float) -> str:
    """Describe a live run: why it is paused or ending, if it is, and then its counters."""
    state = display.pause(run, now) if display.is_paused(run) else why_over(run)
    return "; ".join(filter(None, (state, spent(run))))


def ending_line(event: Record, why: str | None = None) -> str:
    """Describe a run that has ended: its outcome and cost, the reason, and the other counters."""
    headline = f"{outcome(event)}, {cost_and_time(event)}"
    why = why or event.get("why") or why_over(event)
    return "; ".join(filter(None, (headline, why, other_counters(event)))) + caveats(event)


def last_line(event: Record, why: str) -> str:
    """Return what `hydrad run` says as it exits."""
    line = f"{run_name(event)}: {ending_line(event, why)}"
    if event["stopped"] == "stop_at" and (command := how_to_look(event)):
        line += f"; to open its session: {command}"
    return line


def outcome(event: Record) -> str:
    """Return an ended run's outcome, with its cause where one is known: "failed (no credit)"."""
    name: str = event.get("outcome") or "ended"
    if event["exceeded"] == "budget":
        return f"{name} (budget)"
    if name == "failed" and event.get("error"):
        return f"{name} ({display.cause(event['error'])})"
    return name


def how_to_carry_on(run: Record) -> str:
    """Return the shell command that carries a named run on, under the limits that it had.

    The user fills in a limit that is used up, and the run's command line, which is never stored.
    """
    words = ["hydrad", "run", "--name", shlex.quote(run["name"])]
    for limit in LIMITS:
        if run["limits"].get(limit.field) is not None:
            had = _as_typed(run, limit)
            is_used_up = limit is limit_to_raise(run)
            words += limit.flag, f"<more than {had}>" if is_used_up else shlex.quote(had)
    if run.get("max_wait"):
        words += "--max-wait", _exact_duration(run["max_wait"])
    if run["stop_at"]:
        words += "--stop-at", shlex.quote(run["stop_at"])
    if run.get("max_handoffs"):
        words += "--handoffs", str(run["max_handoffs"])
    if run.get("advise"):
        words.append("--advise")
    return _in_folder(run, f"{' '.join(words)} --resume -- <your command>")


def limit_to_raise(run: Record) -> Limit | None:
    """Return the limit that would end a run again at once, as a resumed run keeps its counters."""
    limit = BY_NAME.get(run["exceeded"])
    return limit if limit and limit is not DEADLINE and limit.rule is not Rule.WATCH else None


def how_to_look(run: Record) -> str | None:
    """Return the shell command that opens a run's last session in its client, with no budget."""
    from hydrad.agents import AGENTS  # slow to import

    agent = AGENTS.get(run["agent"])
    if not (agent and agent.launcher and run["sessions"]):
        return None
    return _in_folder(run, shlex.join(agent.launcher.resume_command(run["sessions"][-1])))


def _in_folder(run: Record, command: str) -> str:
    return f"cd {shlex.quote(run['cwd'])} && {command}" if run["cwd"] else command


def _as_typed(run: Record, limit: Limit) -> str:
    """Return a limit as its flag takes it, with nothing rounded away."""
    maximum = run["limits"][limit.field]
    if limit is QUOTA:
        window = run.get("quota_window")
        return f"{window}={maximum:.15g}%" if window else f"{maximum:.15g}%"
    return _exact_duration(maximum) if limit.kind == "duration" else f"{maximum:.16g}"


def _exact_duration(seconds: float) -> str:
    for unit, length in _TIME_UNITS.items():
        if seconds and seconds % length == 0:
            return f"{seconds // length:.0f}{unit}"
    return f"{seconds:.15g}s"
