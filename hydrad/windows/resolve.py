"""What the registries say of a model's window and price."""

from pathlib import Path

from hydrad.context import DEFAULT_WINDOW
from hydrad.prices.book import PriceBook, listing_of
from hydrad.sessions.clues import Size
from hydrad.sessions.evidence import LONG_SUFFIX, normalise
from hydrad.spend.rates import Rates
from hydrad.windows.registry import packaged_registry, read_registry


class Windows:
    """The user's registry, layered over the packaged one."""

    def __init__(
        self,
        registry: Path | None = None,
        fallback: int = DEFAULT_WINDOW,
        forced: int | None = None,
    ) -> None:
        packaged = packaged_registry()
        self._known = {normalise(model.id)[0]: model for model in packaged.models}
        self._long = int(packaged.long_window or fallback)
        self._fallback, self._forced = int(fallback), forced
        users = read_registry(registry) if registry else None
        listed = users.models if users else []
        # An entry that names no size must not hide one that we know.
        own = [m for m in listed if m.context_window or not (m.price or self.knows(m.id))]
        self._own_by_id = {model.id: model for model in own}
        self._own = {normalise(model.id): model for model in own}
        # Where entries share a spelling, it goes to the plainest id, which is the shortest.
        priced = sorted(listed, key=lambda model: len(model.id), reverse=True)
        self._rates = {key: m.price.rates for m in priced if m.price for key in _spellings(m.id)}
        self.prices = PriceBook(self._own_rates, repr(self._rates))

    def prices_like(self, other: "Windows") -> bool:
        return self._rates == other._rates

    def _own_rates(self, model: str) -> Rates | None:
        return next((self._rates[key] for key in _spellings(model) if key in self._rates), None)

    def knows(self, model: str) -> bool:
        return normalise(model)[0] in self._known

    def configured(self, model: str, client_told: bool) -> int | None:
        """The user's own size. An entry that names none yields to one that the client told."""
        own = self._own_by_id.get(model) or self._own.get(normalise(model))
        return self._forced or (
            own.window if own and (own.context_window or not client_told) else None
        )

    def listed(self, model: str) -> Size:
        """The model's whole window. An id that ends in `-*` stands for the rest of its family."""
        name, long = normalise(model)
        if long:
            return Size("expected", self._long, "registry")
        known = self._known.get(name)
        if known is None and model and (size := listing_of(model).window):
            return Size("expected", size, "registry", if_outgrown=self._long)
        if known := known or self._known.get(f"{name.partition('-')[0]}-*"):
            return Size(
                "expected", known.window, "registry", if_outgrown=int(known.long_window or 0)
            )
        return Size("expected", self._fallback, "assumed", if_outgrown=self._long)


def _spellings(model: str) -> list[tuple[int, object]]:
    """From the exact id to the loosest, each with its rank."""
    usual = normalise(model)
    return list(enumerate((model, model.lower().removesuffix(LONG_SUFFIX), usual, usual[0])))
