"""Whether a run's cap on spend can be trusted: are its responses on disk, and do they show usage?

Behind a gateway that reports no usage, every response looks free, and no cap would be reached.
"""

from hydrad.budget.limits import COST, TOKENS
from hydrad.runs.member import Member
from hydrad.runs.run import Run
from hydrad.spend.charges import Amount

FREE_RESPONSES = 3  # in a row, after which a run that needs its transcripts is stopped


def needs_transcript(run: Run) -> bool:
    return any(each.allowance.needs_transcript for each in run.chain)


def is_unmetered(run: Run, member: Member, has_file: bool, more: int = 0) -> bool:
    """Tell whether too many responses have added no tokens, or would have after `more` like them.

    A client's own helper has no file, and is paid for by the session that it serves.
    """
    is_helper = member.depth > member.level and not has_file
    if is_helper or member.has_new_tokens or not needs_transcript(run):
        return False
    if member.has_paid:
        free = member.free_responses
    else:  # a script may start one short session after another
        free = sum(other.free_responses for other in run.members.values() if not other.has_paid)
    return free + more >= FREE_RESPONSES


def stop_if_unmetered(run: Run, member: Member, has_file: bool) -> None:
    if is_unmetered(run, member, has_file):
        for each in run.chain:
            if each.allowance.needs_transcript:
                each.stop("unmeasured")


def could_be_spent(run: Run, largest: Amount) -> bool:
    """Tell whether responses that are not on disk yet could pass a cap, were each this large."""
    for each in run.chain:
        unread = each.running_tools + 2  # one for each agent in a step; a quick one has another
        if each.allowance.would_pass(COST, unread * largest.usd):
            return True
        if each.allowance.would_pass(TOKENS, unread * largest.tokens):
            return True
    return False
