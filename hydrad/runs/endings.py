"""How a run ends. `ENDINGS` gives each reason to stop its exit status, its outcome and its words.

These functions take a run's record, so the daemon, the supervisor and the displays all share them.
"""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from hydrad.budget.limits import BY_NAME, LIMITS
from hydrad.budget.words import limit_of
from hydrad.protocol import Message
from hydrad.protocol.points import why_reached
from hydrad.protocol.records import OUTAGES, OutcomeName
from hydrad.runs.phases import Reason

# The exit statuses of `hydrad run`.
STOPPED = 121  # on request
STOPPED_AT = 122  # the context has reached `--stop-at`
COUNTER = 123  # any limit but the deadline was reached
DEADLINE = 124
UNGOVERNED = 125  # the limits could not be enforced


class Ending(NamedTuple):
    """What a reason to stop means for the user: an exit status, an outcome and a sentence."""

    status: int
    outcome: OutcomeName
    words: str  # `{point}` is the limit or the level that was reached


_AT_LIMIT = "the limit of {point} was reached"

ENDINGS: dict[Reason, Ending] = {
    **{limit.name: Ending(COUNTER, "spent", _AT_LIMIT) for limit in LIMITS},
    "stall": Ending(COUNTER, "stalled", _AT_LIMIT),
    "repeats": Ending(COUNTER, "looping", _AT_LIMIT),
    "deadline": Ending(DEADLINE, "deadline", _AT_LIMIT),
    "budget": Ending(COUNTER, "spent", "a standing budget is spent"),
    "stop_at": Ending(STOPPED_AT, "context", "{point}"),
    "user": Ending(STOPPED, "stopped", "it was stopped on request"),
    "parent": Ending(COUNTER, "spent", "the run that this one is part of is over"),
    "limited": Ending(COUNTER, "limited", "the agent had begun to wait"),
    "ungoverned": Ending(
        UNGOVERNED, "ungoverned", "an agent went on working while its hooks were not firing"
    ),
    "unmeasured": Ending(
        UNGOVERNED,
        "ungoverned",
        "no transcript shows the tokens of the latest responses, which a limit needs",
    ),
    "assumed": Ending(
        UNGOVERNED,
        "ungoverned",
        "the model's window is not known, so --stop-at cannot work; "
        "give its `context_window` under `models` in config.yaml",
    ),
    "unstored": Ending(
        UNGOVERNED, "ungoverned", "the daemon could not write the run's counters to disk"
    ),
    "unreadable": Ending(
        UNGOVERNED,
        "ungoverned",
        "a hook's payload was over 64 MiB or not understood, so it could not be charged",
    ),
}

# If a limit ends a run in one of these activities, that says more than the limit does.
STUCK: tuple[OutcomeName, ...] = "waiting", "looping", "stalled"

_CAUSES = {
    "waiting": " while an agent was waiting for a person",
    "limited": " after a usage limit",
    "denied": ", but the client had refused a tool for want of permission",
}


class Exit(NamedTuple):
    """What is known of how a run's processes ended."""

    status: int | None = None
    why: str | None = None
    cut_off: Literal["stopped", "interrupted"] | None = None  # the outcome, if from outside


VANISHED = Exit(why="its processes vanished, as in a power cut", cut_off="interrupted")


def ending_of(run: Mapping[str, Any]) -> Ending | None:
    """Return the ending for a run's reason to stop, with its words filled in, or None."""
    reason = run["exceeded"] or run["stopped"]
    if (ending := ENDINGS.get(reason)) is None:
        return None
    if limit := BY_NAME.get(reason):
        point = limit_of(run, limit)
    elif reason == "stop_at":
        point = why_reached(run.get("pct"), run["stop_at"]) + _why_no_hand_off(run)
    else:
        return ending._replace(words=run.get("cause") or ending.words)
    return ending._replace(words=ending.words.format(point=point))


def why_over(run: Mapping[str, Any]) -> str | None:
    """Return a run's reason to stop, in words, or None if it has none."""
    return ending.words if (ending := ending_of(run)) else None


def why_refused(run: Mapping[str, Any]) -> str | None:
    """Return what the agents of a run are told when it lets them do no more."""
    if until := run.get("paused_until"):
        return f"this run is paused until {until}, and will then go on in this session"
    return why_over(run)


def with_exit(event: Message, exit: Exit) -> Message:
    """Return a `run_ended` event with its `status`, `outcome` and `why`."""
    outcome = _outcome_of(event, exit)
    return event | {"status": exit.status, "outcome": outcome, "why": _why(event, exit, outcome)}


def _outcome_of(run: Mapping[str, Any], exit: Exit) -> OutcomeName:
    """Return the first outcome that fits. A reason to stop outranks a later interruption."""
    ending, activity = ending_of(run), run["activity"]
    if exit.status == UNGOVERNED:
        return "ungoverned"
    if ending:
        is_plain_limit = ending.outcome not in ("ungoverned", "stopped", "looping")
        stuck = next((name for name in STUCK if name == activity), None)
        return stuck if stuck and is_plain_limit else ending.outcome
    if exit.cut_off:
        return exit.cut_off
    if activity == "limited":
        return "limited"
    if exit.status or activity == "failed":
        return "failed"
    return "denied" if run["denied"] else "done"


def _why(run: Mapping[str, Any], exit: Exit, outcome: OutcomeName) -> str:
    """Return the `why` of a `run_ended` event.

    The supervisor's text is a sentence, and then notes after semicolons. The cause, which only the
    daemon knows, goes between the two.
    """
    if exit.status is None:
        told = why_over(run) or exit.why or "it was ended"
    else:
        told = exit.why or why_over(run) or f"the command exited with status {exit.status}"
    why, semicolon, notes = told.partition("; ")
    is_api_error = outcome == "failed" and run["activity"] == "failed"
    cause = " after an API error" if is_api_error else _CAUSES.get(outcome, "")
    return why + cause + _why_no_wait(run, outcome) + semicolon + notes


def _why_no_wait(run: Mapping[str, Any], outcome: OutcomeName) -> str:
    """Return why `--max-wait` did not help, if the run ended for something that it waits for."""
    is_held_up = outcome in ("limited", "failed") or run["exceeded"] in ("quota", "budget")
    if run.get("max_wait") is None or not is_held_up:
        return ""
    if run.get("resets_at"):
        return f"; it could go on at {run['resets_at']}, which is later than --max-wait allows"
    if run["error"] in OUTAGES:
        return "; --max-wait is used up"
    return "; no reset was stated to wait for" if outcome == "limited" else ""


def _why_no_hand_off(run: Mapping[str, Any]) -> str:
    if run.get("handing_off"):
        return "; the agent wrote no note to hand off"
    has_run_out = 0 < run.get("max_handoffs", 0) <= run.get("handoffs", 0)
    return "; no hand-off is left" if has_run_out else ""
