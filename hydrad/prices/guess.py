"""What a budget charges for a model that has no price: that of its nearest relative."""

from collections.abc import Iterator
from typing import NamedTuple

from hydrad.prices import providers
from hydrad.prices.listing import STANDARD, Listing, PriceList, Section
from hydrad.prices.lookup import surcharge_on, tier_in
from hydrad.prices.names import Family, family_of, plain_name, split_variant
from hydrad.spend.rates import Price, Product, Rates

FLAGSHIP_BRANDS = "claude", "gpt", "gemini", "grok"
HOSTS_OF_A_BRAND = 3

# Words that tell a family without naming its brand, and the aliases of Qwen's own service.
_FAMILIES = {
    "coder-model": "qwen-max",
    "vision-model": "qwen-vl",
    "codex": "gpt-codex",
    **{line: f"claude-{line}" for line in ("opus", "sonnet", "haiku", "fable", "mythos")},
}


class _Relative(NamedTuple):
    family: Family
    listing: Listing

    @property
    def line(self) -> frozenset[str]:
        """Return the words that set it apart within its brand, such as `opus` or `flash lite`."""
        return frozenset(self.family.words[1:])

    @property
    def is_on_general_sale(self) -> bool:
        """The large makers' specialised models, which few can buy, are listed with no window."""
        is_specialised = self.family.brand in FLAGSHIP_BRANDS and not self.listing.window
        return not (is_specialised or self.listing.is_retired)

    @property
    def rates(self) -> Rates:
        return self.listing.prices[STANDARD][-1].tiers[0]

    @property
    def dearness(self) -> tuple[float, float]:
        return self.rates.input + self.rates.output, self.rates.cache_read

    @property
    def rank(self) -> tuple[object, ...]:
        """Order a line by age, and one model's hosts by having a cached rate, then by price."""
        return self.family.version, self.rates.cache_read < self.rates.input, self.dearness


def guessed_price(price_list: PriceList, product: Product) -> Price:
    """Return the price of the family's newest model, or else of the dearest current flagship."""
    names = (plain_name(model) for model in (product.answered_by, product.model) if model)
    relative = next(filter(None, (_newest_relative(price_list, name) for name in names)), None)
    if relative is None:
        flagships = (_flagship(_of_brand(price_list, brand)) for brand in FLAGSHIP_BRANDS)
        relative = max(filter(None, flagships), key=lambda x: x.dearness)
    tariffs = tier_in(relative.listing, split_variant(product.model)[1] or product.tier)
    return Price(
        tariffs or relative.listing.prices[STANDARD], is_guess=True, surcharge=surcharge_on(product)
    )


def _newest_relative(price_list: PriceList, name: str) -> _Relative | None:
    """Return the newest model of the name's line, or its brand's flagship if the line is new."""
    words = _words_from_brand(name)
    relatives = _of_brand(price_list, words[0], name) if words else []
    in_line = [x for x in relatives if x.line and x.line <= set(words)]
    if in_line:
        return max(in_line, key=lambda x: (len(x.line), x.rank))
    return _flagship(relatives)


def _words_from_brand(name: str) -> tuple[str, ...]:
    """Return a name's words, brand first. An alias may hold one anywhere, as `team-opus` does."""
    words = family_of(_FAMILIES.get(name, name)).words
    for word in words:
        if word in FLAGSHIP_BRANDS or word in _FAMILIES:
            return *family_of(_FAMILIES.get(word, word)).words, *words
    return words


def _flagship(relatives: list[_Relative]) -> _Relative | None:
    """Return the dearest model of the present generation that nothing has replaced in its line."""
    on_sale = [x for x in relatives if x.is_on_general_sale]
    generation = max((int(x.family.version) for x in on_sale), default=0)
    current = [x for x in on_sale if int(x.family.version) == generation]
    newest = {x.line: x for x in sorted(current, key=lambda x: x.rank)}
    return max(newest.values(), key=lambda x: x.dearness, default=None)


def _of_brand(price_list: PriceList, brand: str, name: str = "") -> list[_Relative]:
    """Return a brand's paid models: the maker's, or every host's if the maker sells none."""
    maker = None if providers.is_hosted_only(name) else providers.maker_of(brand)
    if maker:
        return list(_in_section(price_list.section(maker), brand))
    by_host = [list(_in_section(price_list.section(host), brand)) for host in price_list.sellers]
    # Some obscure model is called `router` or `coder`, and an alias is no relative of that one.
    is_brand = sum(map(bool, by_host)) >= HOSTS_OF_A_BRAND
    return [relative for of_host in by_host for relative in of_host] if is_brand else []


def _in_section(section: Section, brand: str) -> Iterator[_Relative]:
    for index, listed in enumerate(section.ids):
        # A colon marks a variant of another entry, such as `:batch`.
        if listed.startswith(brand) and ":" not in listed:
            relative = _Relative(family_of(listed), section.listing(index))
            is_paid = relative.listing.prices and relative.dearness[0] > 0
            if relative.family.brand == brand and is_paid:
                yield relative
