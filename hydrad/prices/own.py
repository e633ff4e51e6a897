"""The user's entries for models, and which of them hold for a response."""

from collections.abc import Iterator, Sequence

from msgspec.json import encode

from hydrad.config.models import Model
from hydrad.prices import providers
from hydrad.sessions.evidence import LONG_SUFFIX, normalise


class OwnModels:
    """`settings` are the entries of config.yaml, which outrank those of Hydra's `registry`."""

    def __init__(self, settings: Sequence[Model] = (), registry: Sequence[Model] = ()) -> None:
        self._settings, self._registry = settings, registry

    def matching(self, model: str, provider: str) -> Iterator[Model]:
        """Yield the entries for a model, best first."""
        seller = providers.seller_of(provider, model)
        if providers.names_only_a_protocol(seller, model):
            seller = ""
        allowed = [x for x in self._settings if _allows(x, seller, provider)]
        # In Hydra's file a provider only describes the model, and has never narrowed an entry.
        for entries in allowed, self._registry:
            ranked = [
                (_provider_rank(entry, seller, provider), rank, len(entry.id), index)
                for index, entry in enumerate(entries)
                if (rank := _spelling_rank(entry.id, model, provider)) is not None
            ]
            yield from (entries[index] for *_, index in sorted(ranked))

    def is_local(self, model: str, provider: str) -> bool:
        """Return whether the user says that this model runs on a server of their own."""
        first = next(self.matching(model, provider), None)
        seller = providers.seller_of(provider, model)
        may_be = not seller or providers.names_only_a_protocol(seller, model)
        return bool(first and may_be and providers.seller_named(first.provider) == providers.LOCAL)

    def prices(self) -> bytes:
        """Return all that these entries say about prices, to tell whether an edit changed one."""
        said = [
            [
                (x.id, x.provider, x.price and x.price.rates)
                for x in entries
                if x.price or x.provider
            ]
            for entries in (self._settings, self._registry)
        ]
        return encode(said)


def _allows(entry: Model, seller: str, provider: str) -> bool:
    """Return False if the entry is for one provider, and the response came from another."""
    wanted = providers.seller_named(entry.provider)
    if not wanted or not seller or wanted in (seller, providers.seller_named(provider)):
        return True
    return wanted in providers.PROTOCOLS and not providers.is_known(seller)


def _provider_rank(entry: Model, seller: str, provider: str) -> int:
    if not entry.provider:
        return 2
    if entry.provider.strip().lower() == provider.strip().lower():
        return 0
    return 1 if providers.seller_named(entry.provider) == seller else 3


def _spelling_rank(entry_id: str, model: str, provider: str) -> int | None:
    """Return how closely an entry's id spells the model: lower is closer, and None is another."""
    if entry_id == f"{provider}/{model}":
        return -1
    pairs = zip(_spellings(entry_id), _spellings(model), strict=True)
    return next((rank for rank, (theirs, ours) in enumerate(pairs) if theirs == ours), None)


def _spellings(model: str) -> tuple[object, ...]:
    """Return an id's forms, from the exact one to the loosest."""
    usual = normalise(model)
    return model, model.lower().removesuffix(LONG_SUFFIX), usual, usual[0]
