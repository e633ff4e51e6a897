"""Noticing responses that cost nothing: behind a gateway with no usage, no cap is reached."""

from typing import NamedTuple

from hydrad.budget.run import Member, Run, needs_transcript

FREE_RESPONSES = 3


class Meter(NamedTuple):
    """Where else a session's tokens may be, if its own total does not grow."""

    has_file: bool = True  # a client's helpers have none, and are paid for by whom they serve
    of_subagents: int = 0  # one may answer in its parent's place, as a forked skill does


def count_response(member: Member, meter: Meter) -> None:
    """Those that are read together count as one, as a client may write history that it copied."""
    tokens = _own_tokens(member) + meter.of_subagents
    member.free_responses = member.free_responses + 1 if tokens == member.tokens_at_response else 0
    member.tokens_at_response = tokens


def is_unmetered(run: Run, member: Member, meter: Meter, more: int = 0) -> bool:
    """Whether too many responses have added no tokens, or would have after `more` like them."""
    tokens = _own_tokens(member) + meter.of_subagents
    is_helper = member.depth > member.level and not meter.has_file
    if is_helper or tokens != member.tokens_at_response:
        return False
    if not any(needs_transcript(each.limits) for each in run.chain):
        return False
    # A script may start one short session after another.
    alike = [member] if tokens else [x for x in run.members.values() if not _own_tokens(x)]
    return sum(x.free_responses for x in alike) + more >= FREE_RESPONSES


def _own_tokens(member: Member) -> int:
    return member.spent.tokens if member.spent else 0
