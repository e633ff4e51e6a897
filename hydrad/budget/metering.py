"""Noticing steps that cost nothing: behind a gateway that reports no usage, no cap is reached."""

from hydrad.budget.run import Member, Run, needs_transcript

FREE_STEPS = 3


def count_step(member: Member) -> None:
    """Steps that are read together count as one, as a client may write history that it copied."""
    tokens = _tokens(member)
    member.free_steps = member.free_steps + 1 if tokens == member.tokens_at_step else 0
    member.tokens_at_step = tokens


def is_unmetered(run: Run, member: Member, has_file: bool, more_steps: int = 0) -> bool:
    """Whether too many steps have added no tokens, or would have after `more_steps` like them.

    A client's own helpers have no file, and are paid for through the session that they serve.
    """
    is_helper = member.depth > member.level and not has_file
    if is_helper or _tokens(member) != member.tokens_at_step:
        return False
    if not any(needs_transcript(each.limits) for each in run.chain):
        return False
    # A script may start one short session after another.
    alike = [member] if _tokens(member) else [x for x in run.members.values() if not _tokens(x)]
    return sum(x.free_steps for x in alike) + more_steps >= FREE_STEPS


def _tokens(member: Member) -> int:
    return member.spent.tokens if member.spent else 0
