"""What each standing budget has spent: summed from the store, then updated by each charge."""

from collections.abc import Iterable, Sequence

from hydrad.budget.standing import StandingBudget
from hydrad.history.charge_book import ChargeBook, Move
from hydrad.spend.charges import Amount
from hydrad.spend.periods import Period, Span, Zone, period_at


class Ledger:
    def __init__(self, book: ChargeBook) -> None:
        self._book = book
        self._spans: dict[Period, Span] = {}
        self._budgets: dict[Period, list[StandingBudget]] = {}
        self._by_budget: dict[str, Amount] = {}
        self._by_family: dict[str, Amount] = {}  # by main session; those that were asked for

    def sum_up(self, budgets: Sequence[StandingBudget], zone: Zone, at: float) -> None:
        """Start again from the store, for the periods that hold this time."""
        self._book.keep_moves(bool(budgets))
        self._budgets, self._by_family = {}, {}
        self._by_budget = {budget.name: Amount() for budget in budgets}
        for budget in budgets:
            if budget.per != "session":
                self._budgets.setdefault(budget.per, []).append(budget)
        self._spans = {period: period_at(at, period, zone) for period in self._budgets}
        for period, span in self._spans.items():
            for (agent, project), amount in self._book.spent_in(span).items():
                self._add(period, agent, project, amount)

    def is_current(self, at: float) -> bool:
        """Tell whether this time is still inside the summed periods. A clock can be set back."""
        return all(span.start <= at < span.end for span in self._spans.values())

    def apply(self, moves: Iterable[Move]) -> None:
        """Add changes in the recorded spend to the sums that they belong to."""
        for move in moves:
            for period, span in self._spans.items():
                if span.start <= move.at < span.end:
                    self._add(period, move.payer.agent, move.payer.project, move.amount)
            if (spent := self._by_family.get(move.main)) is not None:
                self._by_family[move.main] = spent.plus(move.amount)

    def span_of(self, period: Period) -> Span:
        return self._spans[period]

    def of_budget(self, name: str) -> Amount:
        return self._by_budget[name]

    def of_family(self, agent: str, main: str) -> Amount:
        """Return what a main session and its subagents have ever spent. Apply all moves first."""
        if main not in self._by_family:
            self._by_family[main] = self._book.spent_by_family(agent, main)
        return self._by_family[main]

    def _add(self, period: Period, agent: str, project: str | None, amount: Amount) -> None:
        for budget in self._budgets[period]:
            if budget.covers(agent, project):
                self._by_budget[budget.name] = self._by_budget[budget.name].plus(amount)
