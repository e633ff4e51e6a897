"""Ending a run that gets nowhere: `--max-stall` and `--max-repeats`."""

import math

from hydrad.budget.limits import REPEATS, STALL
from hydrad.protocol.records import SessionRecord
from hydrad.runs.run import Run
from hydrad.system.times import Now, to_seconds

RETRY_AFTER_RESET = 120.0  # seconds; a client that waits for a reset goes on up to 71 s after it


def note_repeats(run: Run, repeats: int) -> None:
    """Count that one of the run's agents has done the same thing so many times in a row."""
    for each in run.chain:
        if each.refuses:
            continue
        each.allowance.set_used(REPEATS, max(each.allowance.used(REPEATS), repeats))
        maximum = each.allowance.maximum(REPEATS)
        if repeats and maximum is not None and repeats >= maximum:
            each.summary.note_activities(["looping"])
            each.stop(REPEATS.name)


def repeats_that_matter(run: Run, looping_at: float) -> float:
    """Return the fewest repeats at which the run stops or gives advice."""
    fewest = min(each.allowance.limits.get(REPEATS.field, math.inf) for each in run.chain)
    return min(fewest, looping_at) if any(each.terms.advise for each in run.chain) else fewest


def waits_for_reset(session: SessionRecord, now: Now) -> bool:
    """Tell whether a session is at a usage limit whose stated reset it may still be waiting for."""
    resets_at = to_seconds(session["resets_at"] or "")
    if session["activity"] != "limited" or resets_at is None:
        return False
    return now.wall < resets_at + RETRY_AFTER_RESET


def check_stall(run: Run, now: Now) -> None:
    """Stop a run that has made no progress for as long as `--max-stall` allows."""
    maximum, stalled_for = run.allowance.maximum(STALL), run.stalled_for(now)
    if not run.refuses and maximum is not None and stalled_for >= maximum:
        run.allowance.set_used(STALL, stalled_for)
        run.stop(STALL.name)
