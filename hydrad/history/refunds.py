"""Refunds: what a client's total takes back from the side calls that were charged before it.

A refund is a negative correction with the time and the model of the charge that it lowers, and is
never larger than that charge. So no day, model or run of a report falls below 0. Its `usage` is
its share of that charge's tokens, which holds at any price.
"""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from hydrad.spend.charges import Charge
from hydrad.spend.rates import Usage
from hydrad.store.ids import id_for


def refund_id(charge_id: int) -> int:
    """Return the id under which a charge's refund is stored. A charge has at most one."""
    return id_for("refund", str(charge_id))


def refunds_for(
    correction: Charge, side_calls: Iterable[tuple[int, Charge, Charge | None]]
) -> Iterator[tuple[int, Charge | None, Charge]]:
    """Share out a negative correction among side calls, starting with the last one before it.

    Each side call comes with its id, and with its refund so far. Yields the id of each refund that
    changes, with its old and its new form.
    """
    owed = -correction.nanodollars
    nearest_first = sorted(
        side_calls, key=lambda x: (x[1].at > correction.at, abs(x[1].at - correction.at), x[0])
    )
    for id, paid, old in nearest_first:
        refunded = -old.nanodollars if old else 0
        if (taken := min(owed, paid.nanodollars - refunded)) > 0:
            owed -= taken
            # Never later than the correction, or the next total would pass for an outdated one.
            at = old.at if old else min(paid.at, correction.at)
            share = Usage(input=round(paid.usage.tokens * (refunded + taken) / paid.nanodollars))
            cost = None, -refunded - taken, correction.basis
            new = Charge("", at, paid.session, "correction", paid.product, share, *cost)
            yield refund_id(id), old, new


def repriced_refund(refund: Charge, estimate: Charge) -> Charge:
    """Return a refund as the same share of its estimate, which has a new price."""
    share = min(refund.usage.tokens / max(estimate.usage.tokens, 1), 1)
    return replace(refund, nanodollars=-round(share * estimate.nanodollars))
