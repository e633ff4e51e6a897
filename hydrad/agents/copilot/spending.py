"""What a Copilot CLI session pays for: each usage record, or an older release's totals."""

import math
from collections.abc import Iterator

from msgspec import Raw, Struct, field
from msgspec.json import Decoder

from hydrad.agents.copilot.rows import Bill, ModelTotal, Row, Tokens
from hydrad.protocol.bounds import Name
from hydrad.sessions.observations import Spent
from hydrad.spend.rates import Product, Usage
from hydrad.system import jsonl

_GITHUB = "github-copilot"
_USD_PER_NANO_CREDIT = 0.01 / 1e9
_LOCAL_PROVIDER_TYPES = "local_model", "winml"
_MOST_SHARES = 10_000  # into which one total is split
_BILL, _NUMBER, _TOTALS = Decoder(Bill), Decoder(float), Decoder(dict[Name, ModelTotal])


def spent_on(row: Row, tokens: Tokens) -> Spent:
    """Return the charge for one call. Its `cost` is no dollars, but a plan's multiplier."""
    bill = next(jsonl.readable(_BILL, filter(None, [bytes(tokens.copilot_usage)])), Bill())
    key, stated = f"{row.id} {row.timestamp}", _usd(bill.total_nano_aiu) or None
    return Spent(row.timestamp, key, _product(tokens), tokens.usage, stated)


def _product(tokens: Tokens) -> Product:
    """Return what a call was bought as.

    A `byokKind` of `local_user` does not make it free: a gateway on this machine has that too.
    """
    model, provider = tokens.model or "", tokens.model_provider
    if not tokens.is_byok:
        return Product(model, _GITHUB if tokens.is_byok is False else "")
    is_local = tokens.byok_kind == "local_managed" or tokens.provider_type in _LOCAL_PROVIDER_TYPES
    if not isinstance(provider, str) or provider == "other":
        provider = ""
    return Product(model, provider, is_free=is_local)


def _usd(nano_credits: Raw) -> float:
    """Return AI credits in dollars; 0 for anything but a positive number."""
    amount = next(jsonl.readable(_NUMBER, filter(None, [bytes(nano_credits)])), 0.0)
    return amount * _USD_PER_NANO_CREDIT if 0 < amount < math.inf else 0.0


class Total(Struct, frozen=True, gc=False, array_like=True):
    requests: int = 0
    tokens: tuple[int, ...] = (0, 0, 0, 0)  # in the order of `Usage`
    usd: float = 0.0

    def since(self, earlier: "Total") -> "Total":
        tokens = tuple(now - then for now, then in zip(self.tokens, earlier.tokens, strict=True))
        return Total(self.requests - earlier.requests, tokens, self.usd - earlier.usd)


class ExitTotals(Struct, gc=False):
    """The totals at each exit, which are all that older releases record of their usage.

    After a resume, some releases start these totals from zero, and others carry them on.
    """

    previous: dict[str, Total] = field(default_factory=dict)  # by model
    responses: int = 0  # since the previous exit

    def count_response(self) -> None:
        self.responses += 1

    def read(self, row: Row) -> list[Spent]:
        """Return what was spent since the previous exit."""
        stated = next(jsonl.readable(_TOTALS, [bytes(row.data.model_metrics)]), {})
        totals = {model: _total(total) for model, total in stated.items()}
        if not totals:
            return []
        earlier = self.previous if self._carries_on(totals) else {}
        self.previous, self.responses = totals, 0
        return [
            spent
            for model, total in totals.items()
            for spent in _shares(row, model, total.since(earlier.get(model, Total())))
        ]

    def _carries_on(self, totals: dict[str, Total]) -> bool:
        """Return whether `totals` include the previous ones.

        They cannot if any count fell. Otherwise the number of responses since then decides.
        """
        for model, earlier in self.previous.items():
            gain = totals.get(model, Total()).since(earlier)
            if min(gain.requests, *gain.tokens) < 0:
                return False
        requests = sum(total.requests for total in totals.values())
        gained = requests - sum(total.requests for total in self.previous.values())
        return abs(gained - self.responses) <= abs(requests - self.responses)


def _total(stated: ModelTotal) -> Total:
    usage = stated.usage.usage
    tokens = usage.input, usage.cache_write, usage.cache_read, usage.output
    return Total(stated.requests.count, tokens, _usd(stated.total_nano_aiu))


def _shares(row: Row, model: str, total: Total) -> Iterator[Spent]:
    """Split a total evenly among its requests: as one, it would pay a long context's rates."""
    count = min(max(total.requests, 1), _MOST_SHARES)
    stated = total.usd / count if total.usd > 0 else None
    for number in range(count):
        usage = Usage(*((tokens + number) // count for tokens in total.tokens))
        if usage.tokens:
            key = f"{row.id} {row.timestamp} {model} {number}"
            yield Spent(row.timestamp, key, Product(model), usage, stated)
