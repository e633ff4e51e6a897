"""Finding a model in the price list, by provider, name, tier and region."""

from collections.abc import Iterator
from typing import NamedTuple

from hydrad.prices import providers
from hydrad.prices.listing import GLOBAL, STANDARD, Listing, PriceList
from hydrad.prices.names import REGIONS, bedrock_region, family_of, plain_name, split_variant
from hydrad.prices.providers import ALIBABA, BEDROCK, CLOSED_MAKERS, RESELLER
from hydrad.spend.rates import FREE, Price, Product, Tariff

REGIONAL_SURCHARGE = 1.1  # for inference that has to stay in one region


class Offer(NamedTuple):
    seller: str
    listing: Listing


def listed_price(price_list: PriceList, product: Product) -> Price | None:
    """Return the list's price for exactly this model, or None if it has none."""
    offers, tier = _priced_offers(price_list, product, product.model), product.tier
    base, suffix = split_variant(product.model)
    if not offers and suffix:
        # `-fast` names a tier only of a model that has one. Otherwise it is another model.
        offers, tier = _priced_offers(price_list, product, base), suffix
        offers = [offer for offer in offers if tier_in(offer.listing, tier)]
    if not offers:
        return None
    if offers[0].listing.is_free:
        return FREE
    # A reseller's entry may lack a tier that the maker's has.
    seller, listing = next((x for x in offers if tier_in(x.listing, tier)), offers[0])
    surcharge = 1.0 if seller == BEDROCK else surcharge_on(product)  # Bedrock's entries include it
    return Price(tier_in(listing, tier) or listing.prices[STANDARD], surcharge=surcharge)


def offers_of(price_list: PriceList, seller: str, model: str, is_global: bool) -> Iterator[Offer]:
    """Yield the listings that hold for a model from this seller: its own, then any stand-ins."""
    name = plain_name(model)
    for candidate in _sellers_to_ask(seller, model):
        prefix = GLOBAL if candidate == BEDROCK and is_global else ""
        if listing := price_list.section(candidate).find(prefix + name):
            yield Offer(candidate, listing)


def tier_in(listing: Listing, tier: str) -> tuple[Tariff, ...] | None:
    """Return a tier's prices. `priority` never stands for `fast`: at Anthropic they differ."""
    tier = tier.strip().lower()
    return listing.prices.get(tier) or (listing.prices.get("priority") if tier == "fast" else None)


def surcharge_on(product: Product) -> float:
    region = _region_of(product)
    on_bedrock = providers.seller_of(product.provider, product.model) == BEDROCK
    return REGIONAL_SURCHARGE if region in REGIONS or (on_bedrock and region != "global") else 1.0


def _region_of(product: Product) -> str:
    return bedrock_region(product.model) or product.region.strip().lower()


def _priced_offers(price_list: PriceList, product: Product, model: str) -> list[Offer]:
    """Return the offers that have a price. A model is free only where it is listed as free."""
    seller = providers.seller_of(product.provider, model)
    offers = offers_of(price_list, seller, model, _region_of(product) == "global")
    return [x for x in offers if x.listing.prices or (x.listing.is_free and x.seller == seller)]


def _sellers_to_ask(seller: str, model: str) -> list[str]:
    """Return the seller, and then those whose price holds where its own list lacks the model."""
    name = plain_name(model)
    maker = providers.maker_of(name) or ""
    is_named = seller and not providers.names_only_a_protocol(seller, model)
    if maker in CLOSED_MAKERS or seller == "azure":
        stand_ins = [maker]
    elif seller == ALIBABA and name.startswith("qwen"):
        stand_ins = [RESELLER]
    elif is_named or providers.is_hosted_only(name):
        stand_ins = []  # hosts' prices for one open model differ tenfold
    elif "/" in model:  # the reseller's own way to spell it
        stand_ins = [RESELLER, maker]
    elif maker or family_of(name).version:
        stand_ins = [maker, RESELLER]
    else:
        stand_ins = []  # an alias such as `router` is not the reseller's model of that name
    return [x for x in dict.fromkeys((seller, *stand_ins)) if x]
