"""What a run has been charged for each session and each child run.

Its supervisor keeps these beside its counters, so that a lost store loses and repeats no charge.
"""

from collections.abc import Iterable, Mapping

from hydrad.budget.limits import COST, TOKENS
from hydrad.budget.run import Member, Run, Tally
from hydrad.protocol.requests import Account

_CHILD = "/"  # before a run's id, which sets it apart from a session's


def accounts_of(run: Run, sessions: Iterable[str], children: Iterable[Run]) -> dict[str, Account]:
    members = ((name, run.members[name]) for name in sessions)
    own = {name: (x.counts_from, x.spent and x.spent[:]) for name, x in members}
    return own | {_CHILD + child.id: (0.0, _total_of(child)[:]) for child in children}


def restore_accounts(run: Run, accounts: Mapping[str, Account]) -> None:
    for name, (counts_from, spent) in accounts.items():
        if name.startswith(_CHILD) and spent:
            run.awaited_children[name.removeprefix(_CHILD)] = Tally(*spent)
        else:
            run.members[name] = Member(counts_from=counts_from, spent=spent and Tally(*spent))


def put_below(child: Run, parent: Run) -> None:
    """A daemon may have told one of their supervisors of a charge, and died before the other."""
    child.above = parent
    if known := parent.awaited_children.pop(child.id, None):
        total = _total_of(child)
        parent.charge({COST: total.usd - known.usd, TOKENS: total.tokens - known.tokens})
        for each in parent.chain:
            each.unpriced += total.unpriced - known.unpriced


def _total_of(run: Run) -> Tally:
    tokens, usd = run.counters.get(TOKENS.counter, 0), run.counters.get(COST.counter, 0)
    return Tally(int(tokens), usd, unpriced=run.unpriced)
