"""What a run has paid for the charges of its own sessions."""

from msgspec import Struct

from hydrad.spend.charges import Amount


class Spending(Struct, gc=False):
    """Keeps a run from paying twice for a charge.

    A run pays for a charge when it is first recorded. If the store loses charges, they are recorded
    a second time as their transcripts are read again. The run has paid for those already, so they
    are set against a credit.
    """

    paid: Amount = Amount()  # for what a transcript could show again
    credit: Amount = Amount()  # it falls below 0 by what the transcripts show beyond `paid`
    credit_until: float = 0.0  # no charge that was paid for is dated after this
    prices_have_changed: bool = False  # then only its tokens show whether a charge was paid for

    @property
    def expects_more(self) -> bool:
        """Whether some charges that were paid for have not been read again yet."""
        return self.credit.tokens > 0

    def expect_again(self, until: float) -> None:
        """Prepare for every charge up to the time `until` to be shown once more."""
        self.credit, self.credit_until = self.paid, until

    def note_new_prices(self) -> None:
        self.prices_have_changed = True

    def was_paid_by_child(self, at: float) -> bool:
        """Tell whether an ended child's charge, dated `at`, was paid before the store lost it."""
        return at <= self.credit_until

    def due_for(self, amount: Amount, at: float, is_correction: bool = False) -> Amount:
        """Return how much of a newly recorded amount is still to be paid.

        A correction may repeat a lost one whatever its time: it follows from a running total.
        """
        if self.credit_until and (at <= self.credit_until or is_correction):
            overdrawn, self.credit = _overdrawn(self.credit), self.credit.minus(amount)
            due = _overdrawn(self.credit).minus(overdrawn)
            if self.prices_have_changed and at <= self.credit_until:
                unpaid_share = due.tokens / amount.tokens if amount.tokens else 0
                due = due._replace(usd=amount.usd * unpaid_share)
            amount = due
        self.paid = self.paid.plus(amount)
        return amount


def _overdrawn(credit: Amount) -> Amount:
    return Amount(max(-credit.usd, 0.0), max(-credit.tokens, 0), max(-credit.unpriced, 0))
