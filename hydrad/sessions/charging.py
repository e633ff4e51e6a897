"""From observations to charges. `Pipeline` adds all the other figures of a session to this."""

from collections.abc import Sequence

from hydrad.sessions.observations import (
    Call,
    Compaction,
    Copied,
    Input,
    Level,
    Observation,
    Setup,
    Spent,
    Stated,
)
from hydrad.sessions.session import Session
from hydrad.spend.charges import Charge, priced
from hydrad.spend.pricing import PriceOf
from hydrad.spend.rates import Product
from hydrad.spend.side_calls import ClientTotal, compaction_usage
from hydrad.system.times import Now, to_seconds


class Charging:
    def __init__(self, price_of: PriceOf) -> None:
        self.price_of = price_of

    def charges_in(
        self, session: Session, observations: Sequence[Observation], written: Now
    ) -> list[Charge]:
        """Return the charges of one row, as `Pipeline.observe` does, but in a fraction of the time.

        Of the session's figures, only those that a later charge depends on are kept up.
        """
        charges: list[Charge] = []
        for seen in observations:
            if type(seen) is Spent:
                charges.append(self._charge_for(session, seen, written))
            elif type(seen) is Call:
                session.note_size(seen.used, "real", seen.time)
            elif type(seen) is Input:
                session.note_input(seen)
            elif type(seen) is Setup:
                session.works_in(seen.cwd)
            elif type(seen) is Level:
                session.note_size(seen.used, seen.source, seen.time)
            elif type(seen) is Compaction and session.used is not None:
                charges += self._estimate(session, seen, written)
                session.compact(seen)
            elif type(seen) is Stated:
                self._take_total(session, seen)
            elif type(seen) is Copied and session.side_calls:
                session.side_calls.note_copy(seen.time, seen.owner)
        return charges

    def _charge_for(self, session: Session, spent: Spent, written: Now) -> Charge:
        at = to_seconds(spent.time) or written.wall
        product, side = spent.product, session.side_calls
        charge = priced(
            spent.key,
            at,
            session.id,
            "response",
            product,
            spent.usage,
            spent.stated_usd,
            self.price_of,
        )
        if product is not session.product and product != session.product:
            session.note_product(product, at)
            if side:
                side.note_price(product, self.price_of(product))
        if side:
            side.note_response(charge, spent.time or written.text)
        return charge

    def _estimate(self, session: Session, seen: Compaction, written: Now) -> tuple[Charge, ...]:
        """Return the charge for a compaction, if its call has no row.

        A subagent's goes to its parent, whose total will correct it. A compaction that a fork
        copied comes before any response of the fork's own, and is not charged.
        """
        if not seen.unrecorded or session.product is None or session.used is None:
            return ()
        charge = priced(
            f"compaction {seen.time} {session.used}",
            to_seconds(seen.time) or written.wall,
            session.parent or session.id,
            "estimate",
            session.product,
            compaction_usage(session.used, seen.kept),
            None,
            self.price_of,
        )
        if session.side_calls:
            session.side_calls.note_estimate(charge, seen.time)
        return (charge,)

    def _take_total(self, session: Session, stated: Stated) -> None:
        if side := session.side_calls:
            for model in stated.models:
                side.note_price(Product(model), self.price_of(Product(model)))
            total = ClientTotal(stated.usd, stated.began, stated.seconds, stated.exact)
            side.take_total(total, session.updated_at)
