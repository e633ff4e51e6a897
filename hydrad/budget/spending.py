"""Charging a run for what its sessions spend. Pure, with the figures passed in."""

from hydrad.budget.limits import COST, TOKENS
from hydrad.budget.run import Member, Run, Tally


def charge_spend(run: Run, member: Member, total: Tally, first_spent_at: float) -> None:
    """Charge what a session's total has gained. One that is resumed is not charged its past."""
    has_past = first_spent_at < max(run.counts_from, member.counts_from)
    before = member.spent or (total if has_past else Tally())
    member.spent = total
    # Rows only add. The cost of side calls is a guess at first, and may then be put lower.
    side = total.side_usd - before.side_usd if total.tokens >= before.tokens else 0
    usd = max(total.usd - before.usd, 0) + side
    run.charge({COST: usd, TOKENS: max(total.tokens - before.tokens, 0)})
    for each in run.chain:
        each.unpriced += max(total.unpriced - before.unpriced, 0)


def reprice(member: Member, before_latest: Tally, total: Tally) -> None:
    """A file that is read again may meet new prices. The tokens show what was already charged."""
    if member.spent and before_latest.tokens < total.tokens:
        for point in before_latest, total:
            if point.tokens == member.spent.tokens:
                member.spent = member.spent._replace(usd=point.usd, unpriced=point.unpriced)


def could_be_spent(run: Run, largest: Tally) -> bool:
    """Could the responses that may not be on disk yet pass a limit, were each this large?"""
    for each in run.chain:
        unread = each.running_tools + 2  # one for each agent in a step; a quick one has another
        for limit, amount in (COST, largest.usd), (TOKENS, largest.tokens):
            maximum = each.limits.get(limit.field)
            if (
                maximum is not None
                and each.counters.get(limit.counter, 0) + unread * amount > maximum
            ):
                return True
    return False
