"""Whether a run's limits can be trusted: which signs they need, and how late a transcript may be.

A sign is one kind of evidence that a client gives, such as the tokens in its rows or a hook at the
end of each step (`hydrad.protocol.signs`).

Rows that are only late stop no run. Far from its limits the agent goes on, and near one it is held
in its hook until they come. A sign that is missing from rows which have come does stop the run.
"""

from typing import NamedTuple

from hydrad.budget.limits import BYTES, COST, REPEATS, STEPS, TOKENS
from hydrad.protocol.points import could_reach
from hydrad.protocol.records import SessionRecord, is_measured
from hydrad.protocol.signs import Sign
from hydrad.runs.member import Member
from hydrad.runs.run import Run
from hydrad.spend.charges import Amount

IN_A_ROW = 3  # steps or answers without a sign, after which it counts as missing

# What one step that is not on disk yet is taken to have added. Each is several times the usual.
STEP_GROWTH = 20_000  # tokens of context
STEP_OUTPUT = 4_000  # tokens that the model wrote
STEP_BYTES = 20_000  # of tool output


class FileFacts(NamedTuple):
    """What a session's transcript has shown so far."""

    responses: int = 0  # a count that grows with each
    responded_at: float = 0.0
    round_starts: tuple[float, ...] = ()  # when its last few steps began
    missing: tuple[Sign, ...] = ()
    is_expected: bool = True  # False for a client's own helper, which has no transcript
    empty_results: int = 0  # of tools that really had no output


def needs(run: Run, sign: Sign, hooks_report_steps: bool) -> bool:
    """Tell whether one of a run's own limits depends on a sign."""
    limits = run.allowance.limits
    match sign:
        case "tokens":
            return COST.field in limits or TOKENS.field in limits
        case "context":
            return run.terms.stop_at is not None
        case "results":
            return REPEATS.field in limits
        case "output":
            return BYTES.field in limits
        case "steps":
            ends_at_a_step = STEPS.field in limits or BYTES.field in limits or run.terms.stop_at
            return not hooks_report_steps and bool(ends_at_a_step)
        case "hooks" | "step_ends":
            return run.needs_hooks
        case "requests":  # the calls are then counted when their step ends
            return False
        case "responses":
            from_file: list[Sign] = ["tokens", "context", "results", "steps"]
            return any(needs(run, each, hooks_report_steps) for each in from_file)


def needs_tokens(run: Run) -> bool:
    """Tell whether a run, or one above it, has a limit on cost or tokens."""
    return any(needs(each, "tokens", True) for each in run.chain)


def missing_signs(
    member: Member, file: FileFacts, hooks_report_steps: bool, is_final: bool = False
) -> list[Sign]:
    """Return the signs that an agent has been shown to lack.

    With `is_final` its process has ended and all its rows are read, so less evidence is enough.
    """
    missing: list[Sign] = []
    unreported = sum(start > member.step_ended_at for start in file.round_starts)
    never_reported = is_final and unreported and member.has_answered and not member.steps
    if hooks_report_steps and member.step_ended_at and (unreported >= IN_A_ROW or never_reported):
        missing.append("step_ends")
    if not file.is_expected:
        return missing
    missing += file.missing
    unexplained = member.empty_steps - file.empty_results
    if not member.has_output and unexplained >= (1 if is_final else IN_A_ROW):
        missing.append("output")
    if is_final and member.has_answered and is_silent(member, file) and not member.has_paid:
        missing.append("responses")
    if is_final and member.unpaid_answers and not member.has_paid:
        missing.append("tokens")
    if is_final and member.late_steps(file.responses, file.responded_at) >= IN_A_ROW:
        missing.append("responses")
    return missing


def is_silent(member: Member, file: FileFacts) -> bool:
    """Tell whether a transcript has shown no response since its agent started in the run."""
    has_grown = file.responses != member.responses_at_start
    return not (has_grown or file.responded_at >= member.started_at > 0)


def unpaid_answers(run: Run) -> int:
    """Return how many answers have come from sessions that never showed a token.

    A script may start one short session after another, none of which has a single step.
    """
    return sum(member.unpaid_answers for member in run.members.values() if not member.has_paid)


def could_be_spent(run: Run, responses: int, each: Amount) -> bool:
    """Tell whether unread responses, at `each` apiece, could pass a limit on cost or tokens.

    They are `responses` of the calling agent, and one for each tool that is running.
    """
    for above in run.chain:
        unread = responses + above.running_tools
        if above.allowance.would_pass(COST, unread * each.usd):
            return True
        if above.allowance.would_pass(TOKENS, unread * each.tokens):
            return True
    return False


def could_pass_a_count(run: Run, steps: int) -> bool:
    """Tell whether so many unread steps could pass a limit that is counted from the transcript."""
    return any(
        above.allowance.would_pass(STEPS, steps)
        or above.allowance.would_pass(BYTES, steps * STEP_BYTES)
        for above in run.chain
    )


def could_be_full(run: Run, steps: int, session: SessionRecord | None) -> bool:
    """Tell whether so many unread steps could have taken a main session to a `stop_at`."""
    points = [above.terms.stop_at for above in run.chain if above.terms.stop_at]
    if session is None or not is_measured(session):  # no first step fills a context
        return bool(points) and steps > 1
    return any(could_reach(session, point, steps * STEP_GROWTH) for point in points)
