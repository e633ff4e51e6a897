"""The recorded charges. This is the one place where a charge is added or changed.

Each session's `spend` is the sum of its charges here. So reading a file again adds nothing to it,
and a file that has become shorter takes nothing from it.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from hydrad.history.products import Products
from hydrad.history.refunds import refund_id, refunds_for, repriced_refund
from hydrad.protocol.records import DEEPEST
from hydrad.sessions.session import Session
from hydrad.spend.charges import NANODOLLARS, Amount, Charge, repriced
from hydrad.spend.periods import Span
from hydrad.spend.totals import Totals
from hydrad.store.ids import id_for
from hydrad.store.projects import project_of_folder
from hydrad.store.store import Store
from hydrad.store.tables import charges, hours
from hydrad.store.tables.charges import CHARGES, FIRST_PLACE, Place, StoredCharge
from hydrad.store.tables.spenders import SPENDERS, Spender


class Gain(Struct, frozen=True, gc=False):
    """What a charge has added to a session's spend."""

    lineage: list[str]  # the session that pays, and those above it
    charge: Charge
    replaces: Charge | None = None  # its earlier form, which was counted already

    @property
    def at(self) -> float:
        return self.charge.at

    @property
    def amount(self) -> Amount:
        amount = self.charge.amount
        return amount.minus(self.replaces.amount) if self.replaces else amount


class Move(Struct, frozen=True, gc=False):
    """A change in the recorded spend: a new charge, a new price, or a new payer."""

    payer: Spender
    main: str  # the main session of its family
    at: float
    amount: Amount  # which may be negative
    is_new_response: bool


class Followed(Protocol):
    """The sessions that a daemon has in memory, whose `spend` must move with their charges."""

    def session(self, id: str) -> Session | None: ...

    def lineage(self, session: Session) -> list[str]: ...


class NoneFollowed:
    """Stands for `Followed` in a command, which has no session in memory."""

    def session(self, id: str) -> None:
        return None

    def lineage(self, session: Session) -> list[str]:
        return [session.id]


class ChargeBook:
    def __init__(self, store: Store, directory: Followed, products: Products) -> None:
        self._store, self._directory, self._products = store, directory, products
        self._spenders: dict[str, Spender] = {}  # by session; those that were charged of late
        self._changed: dict[str, None] = {}  # an ordered set of sessions
        self._moves: list[Move] | None = None  # None while nobody takes them

    def record(self, reader: Session, read: Charge) -> Gain | None:
        """Record a charge that was found in the rows of `reader`. Returns None if it is no news."""
        id, payer = id_for(reader.agent, read.key), self._spender_for(reader, read.session)
        recorded = None
        if stored := self._store.get(CHARGES, id):
            if stored.spender != payer.id:
                payer = self._spender_numbered(stored.spender)
            recorded = self._at_current_price(stored, payer)
        totals = Totals()  # only a correction depends on the session's other charges
        if read.kind == "correction":
            totals = self._totals(payer) or charges.corrections_of(self._store, payer.id)
            read = self._without_lost_subagents(reader, read, totals)
        if (charge := totals.to_record_for(read, recorded)) is None:
            return None
        self._put(id, payer, recorded, self._after_refunds(id, payer, charge))
        self._changed.pop(reader.id, None)  # the caller is about to show that one
        return Gain(self._lineage(payer), charge, recorded)

    def record_all(self, reader: Session, read: Sequence[Charge]) -> None:
        """Record the `news_among` many charges, with one look into the store for all of them."""
        ids = [id_for(reader.agent, charge.key) for charge in read]
        known = self._store.keys_among(CHARGES, ids)
        own: Spender | None = None
        for id, charge in zip(ids, read, strict=True):
            if id not in known and charge.kind == "response":
                own = own or self._spender_for(reader, reader.id)
                self._put(id, own, None, charge)
                known.add(id)
            elif any(self.news_among(reader, [charge])):
                self.record(reader, charge)

    def news_among(self, reader: Session, read: Iterable[Charge]) -> Iterator[Charge]:
        """Leave out the corrections with which a second reading of a file would undo the first.

        The first may have known more: the client's status line states totals that no file has. So
        a correction may take back only the estimates that have been made since the last one.
        """
        for charge in read:
            if charge.kind != "correction" or charge.nanodollars >= self._lowest(reader, charge.at):
                yield charge

    def other_payer(self, reader: Session, read: Charge) -> list[str] | None:
        """Return the lineage of the session that has a charge, if it is not the one it names."""
        stored = self._store.get(CHARGES, id_for(reader.agent, read.key))
        if stored is None or stored.spender == id_for(reader.agent, read.session):
            return None
        return self._lineage(self._spender_numbered(stored.spender))

    def take_over(self, reader: Session, read: Charge) -> Gain:
        """Move a recorded charge to the session that `read` names, from a copy of its file."""
        stored = self._store.get(CHARGES, id_for(reader.agent, read.key))
        assert stored
        payer = self._spender_for(reader, read.session)
        charge = self._move(stored, payer)
        if refund := self._store.get(CHARGES, refund_id(stored.id)):
            refunded = self._move(refund, payer).nanodollars
            charge = replace(charge, nanodollars=charge.nanodollars + refunded)
        return Gain(self._lineage(payer), charge)

    def _move(self, stored: StoredCharge, payer: Spender) -> Charge:
        old_payer = self._spender_numbered(stored.spender)
        charge = self._at_current_price(stored, old_payer)
        if totals := self._totals(old_payer):
            totals.add(charge, -1)
            self._changed[old_payer.session] = None
        self._note_move(old_payer, charge, None)
        self._put(stored.id, payer, None, charge)
        return charge

    def totals_of(self, session: Session) -> Totals | None:
        """Return the sum of a session's charges, or None if it has none."""
        spender = id_for(session.agent, session.id)
        totals = charges.totals_of(self._store, spender)
        for waiting in self._store.waiting_rows(CHARGES, "spender", spender):
            totals = totals or Totals()
            written = self._store.written(CHARGES, waiting.id)
            if written and written.spender == spender:
                totals.add(self._charge(written, session.id), -1)
            totals.add(self._charge(waiting, session.id))
        return totals

    def gains_since(self, agent: str, session: str, start: float) -> Iterator[Gain]:
        """Yield the charges of a session and of its subagents, from a time on."""
        for spender in self._family(agent, session):
            lineage = self._lineage(spender)
            for stored in self._store.select(CHARGES, "spender", spender.id, since=start):
                yield Gain(lineage, self._charge(stored, spender.session))

    def spent_in(self, span: Span) -> dict[tuple[str, str | None], Amount]:
        """Return what was spent in a span of time, by agent and project."""
        unwritten = ((x.spender, n) for x, n in self._unwritten() if span.start <= x.at < span.end)
        spent: dict[tuple[str, str | None], Amount] = {}
        for id, amount in (*self._sums(hours.SPENT_IN_SPAN, span), *unwritten):
            scope = (spender := self._spender_numbered(id)).agent, spender.project
            spent[scope] = spent.get(scope, Amount()).plus(amount)
        return spent

    def spent_by_family(self, agent: str, session: str) -> Amount:
        """Return all that a session and its subagents have spent."""
        ids = {spender.id for spender in self._family(agent, session)}
        written = (amount for id in ids for _, amount in self._sums(hours.SPENT_BY_SPENDER, [id]))
        unwritten = (amount for stored, amount in self._unwritten() if stored.spender in ids)
        return reduce(Amount.plus, (*written, *unwritten), Amount())

    def spender_named(self, session: str) -> Spender | None:
        return next(iter(self._store.select(SPENDERS, "session", session)), None)

    def keep_moves(self, is_wanted: bool) -> None:
        """Start or stop collecting each change of spend, for `take_moves`."""
        self._moves = [] if is_wanted else None

    def take_moves(self) -> list[Move]:
        moves = self._moves or []
        if moves:
            self._moves = []
        return moves

    def take_changed(self) -> list[str]:
        """Return the sessions whose totals have changed, other than through their own rows."""
        changed, self._changed = list(self._changed), {}
        return changed

    def reprice(self, after: Place = FIRST_PLACE) -> Iterator[Place]:
        """Bring every charge to the current prices, and yield after each few for a pause.

        Another book with the same prices can go on `after` a place that this has yielded.
        """
        products = self._products
        while stale := products.stale:
            prices = products.prices
            for page, place in charges.pages(self._store, after):
                for id, product in page:
                    if product in stale and (stored := self._store.get(CHARGES, id)):
                        self._at_current_price(stored, self._spender_numbered(stored.spender))
                yield place
            after = FIRST_PLACE
            if prices is products.prices:  # or else they have changed again meanwhile
                products.mark_repriced(stale)

    def forget_spenders(self) -> None:
        """Free what only saves a lookup. A row that the store has lost is then written again."""
        self._spenders.clear()

    def _lowest(self, session: Session, at: float) -> int:
        """Return the sum of a session's corrections, less its estimates since the last."""
        spender = id_for(session.agent, session.id)
        totals = charges.corrections_of(self._store, spender)
        if at == totals.corrected_at:
            return totals.correction_nanodollars
        estimated = charges.cost_of(self._store, spender, "estimate", totals.corrected_at, math.inf)
        return totals.correction_nanodollars - estimated

    def _without_lost_subagents(self, reader: Session, read: Charge, totals: Totals) -> Charge:
        """Take out of a correction the recorded subagents whose files were not found.

        The client's total includes them, so they would be charged again, as side calls.
        """
        if read.nanodollars <= totals.correction_nanodollars:
            return read
        children = self._store.select(SPENDERS, "parent", reader.id)
        own = (child.id for child in children if child.agent == reader.agent)
        recorded = sum(charges.cost_of(self._store, id, "response", 0, read.at) for id in own)
        lost = max(recorded - read.subagents_nanodollars, 0)
        return replace(
            read, nanodollars=max(read.nanodollars - lost, totals.correction_nanodollars)
        )

    def _after_refunds(self, id: int, payer: Spender, charge: Charge) -> Charge:
        """Record a negative correction as refunds, and return what is left of it."""
        if charge.nanodollars >= 0:
            return charge
        side_calls = [
            (stored.id, self._at_current_price(stored, payer), self._refund_of(stored.id, payer))
            for stored in charges.side_calls_of(self._store, payer.id)
            if stored.id != id
        ]
        left = charge.nanodollars
        for refund, old, new in refunds_for(charge, side_calls):
            self._put(refund, payer, old, new)
            left -= new.nanodollars - (old.nanodollars if old else 0)
        return replace(charge, nanodollars=left)

    def _refund_of(self, id: int, payer: Spender) -> Charge | None:
        stored = self._store.get(CHARGES, refund_id(id))
        return self._charge(stored, payer.session) if stored else None

    def _at_current_price(self, stored: StoredCharge, payer: Spender) -> Charge:
        """Return a stored charge, after repricing it if that is still to be done."""
        charge = self._charge(stored, payer.session)
        if stored.product not in self._products.stale:
            return charge
        if (current := repriced(charge, self._products.prices.price_of)) != charge:
            self._put(stored.id, payer, charge, current)
            if charge.is_side_call and (refund := self._refund_of(stored.id, payer)):
                self._put(refund_id(stored.id), payer, refund, repriced_refund(refund, current))
        return current

    def _put(self, id: int, payer: Spender, old: Charge | None, new: Charge) -> None:
        product = self._products.id_of(new.product)
        self._store.put(CHARGES, StoredCharge.of(new, id, payer.id, product))
        if totals := self._totals(payer):
            totals.swap(old, new)
            self._changed[payer.session] = None
        self._note_move(payer, old, new)

    def _note_move(self, payer: Spender, old: Charge | None, new: Charge | None) -> None:
        if self._moves is not None and (charge := new or old):
            amount = (new.amount if new else Amount()).minus(old.amount if old else Amount())
            is_new = old is None and charge.kind == "response"
            self._moves.append(Move(payer, self._lineage(payer)[-1], charge.at, amount, is_new))

    def _sums(self, statement: str, parameters: Sequence[float]) -> Iterator[tuple[int, Amount]]:
        for spender, nanodollars, tokens, unpriced in self._store.query(statement, parameters):
            yield spender, Amount(nanodollars / NANODOLLARS, int(tokens), int(unpriced))

    def _unwritten(self) -> Iterator[tuple[StoredCharge, Amount]]:
        """Yield what the charges that wait to be written will add to the store's sums."""
        for waiting in self._store.waiting_rows(CHARGES):
            if written := self._store.written(CHARGES, waiting.id):
                yield written, Amount().minus(self._charge(written, "").amount)
            yield waiting, self._charge(waiting, "").amount

    def _family(self, agent: str, session: str) -> Iterator[Spender]:
        """Yield the spender of a session, and those of its subagents."""
        id = id_for(agent, session)
        family = [(self._store.get(SPENDERS, id) or Spender(id, agent, session, None, None), 0)]
        for spender, depth in family:  # which grows meanwhile
            yield spender
            if depth < DEEPEST:
                children = self._store.select(SPENDERS, "parent", spender.session)
                family += [(x, depth + 1) for x in children if x.agent == agent and x.id != id]

    def _charge(self, stored: StoredCharge, session: str) -> Charge:
        return stored.charge(session, self._products.numbered(stored.product))

    def _totals(self, spender: Spender) -> Totals | None:
        """Return a session's totals, if it is being followed."""
        session = self._directory.session(spender.session)
        if session is None or session.agent != spender.agent:
            return None
        if session.spend is None:
            session.use_totals(Totals())
        return session.spend

    def _lineage(self, spender: Spender) -> list[str]:
        if session := self._directory.session(spender.session):
            return self._directory.lineage(session)
        return [spender.session, spender.parent] if spender.parent else [spender.session]

    def _spender_for(self, reader: Session, session: str) -> Spender:
        """Return the row of the session that pays, which is `reader` or else its parent."""
        known = self._spenders.get(session)
        if known and known.agent == reader.agent and (known.cwd or not reader.cwd):
            return known
        id = id_for(reader.agent, session)
        stored = self._store.get(SPENDERS, id)
        spender = stored or Spender(id, reader.agent, session, None, None)
        parent = reader.parent if session == reader.id else spender.parent
        cwd, project = spender.cwd or reader.cwd, spender.project or reader.project
        if cwd and not project:
            project = project_of_folder(self._store, cwd)
        spender = replace(spender, parent=parent, cwd=cwd, project=project)
        self._spenders[session] = spender
        if spender != stored:
            self._store.put(SPENDERS, spender)
        return spender

    def _spender_numbered(self, id: int) -> Spender:
        """Return a spender. One whose row was lost has no name until it is read again."""
        return self._store.get(SPENDERS, id) or Spender(id, "", "", None, None)
