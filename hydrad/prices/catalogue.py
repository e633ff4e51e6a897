"""Making the price list from genai-prices. That takes 33 MB, so only `cache` imports this, rarely.

As a program, it writes the cache.
"""

from collections.abc import Iterator
from datetime import UTC, datetime, time
from typing import Any

from genai_prices import types
from genai_prices.data_snapshot import get_snapshot
from msgspec import Raw
from msgspec.json import encode

from hydrad.prices.listing import GLOBAL, STANDARD, Listing, Section
from hydrad.prices.names import bedrock_region, plain_name, releases
from hydrad.prices.providers import BEDROCK, is_hosted_only
from hydrad.spend.rates import Rates, Tariff

# The catalogue lacks that these have a fast speed, at so many times the price.
FAST_FACTORS = {"claude-opus-4-6": 6.0, "claude-opus-4-7": 6.0}

_TIER_FIELDS = "service_tier", "speed", "processing"

_Prices = dict[str, Any]  # the catalogue's keys, each with a number or with `TieredPrices`
_Period = tuple[float, tuple[int, int] | None, _Prices]  # since when, at which hours, and the price


def sections() -> dict[str, Section]:
    return {provider.id: _section(provider) for provider in get_snapshot().providers}


def _section(provider: types.Provider) -> Section:
    models = provider.models
    if provider.id == "openai":  # it does not sell these: the entries hold some host's price
        models = [model for model in models if not is_hosted_only(model.id)]
    # A reseller's ids that lack their maker are older copies, and must lose against the others.
    models = sorted(models, key=lambda model: "/" not in model.id)
    ids: list[str] = []
    names, aliases, undated = dict[str, int](), dict[str, int](), dict[str, int]()
    for index, model in enumerate(models):
        is_global = provider.id == BEDROCK and bedrock_region(model.id) == "global"
        prefix = GLOBAL if is_global else ""
        ids.append(prefix + plain_name(model.id.removeprefix("regional.")))
        names.setdefault(ids[-1], index)
        for spelling, is_open_ended in _spellings(model.match):
            name = prefix + plain_name(spelling).rstrip("-")
            aliases.setdefault(name, index)
            if is_open_ended:
                undated.setdefault(name.removesuffix("-preview"), index)
    names = aliases | names
    for name, index in list(names.items()):
        for release in releases(name)[1:]:
            names.setdefault(release, index)
    listings = [Raw(encode(_listing(provider.id, model))) for model in models]
    return Section(listings, ids, names, undated)


def _spellings(clause: types.MatchLogic) -> Iterator[tuple[str, bool]]:
    """Yield each name in a rule of the catalogue, and whether the rule lets more follow it.

    The rules themselves are not used, because they take `claude-opus-4-10` for `claude-opus-4-1`.
    """
    match clause:
        case types.ClauseOr(parts) | types.ClauseAnd(parts):
            for part in parts:
                yield from _spellings(part)
        case types.ClauseEquals(text) | types.ClauseEndsWith(text):
            yield text, False
        case types.ClauseStartsWith(text) | types.ClauseContains(text):
            yield text, True


def _listing(provider: str, model: types.ModelInfo) -> Listing:
    periods, is_retired = _periods(model), bool(model.deprecated)
    if not all("input_mtok" in prices for _, _, prices in periods):
        is_free = not is_retired and not any(prices for _, _, prices in periods)
        return Listing({}, model.context_window, is_free, is_retired)
    by_tier = {STANDARD: tuple(_tariff(*period) for period in periods)}
    variants: dict[str, list[types.PriceVariant]] = {}
    for variant in model.price_variants or ():
        (field, tier), *further_conditions = variant.when.items()
        if field in _TIER_FIELDS and not further_conditions and _given(variant.prices):
            variants.setdefault(tier, []).append(variant)
    for tier, of_tier in variants.items():
        by_tier[tier] = tuple(_tier_tariffs(periods, of_tier))
    if provider == "anthropic" and (factor := FAST_FACTORS.get(model.id)):
        by_tier.setdefault("fast", tuple(_tariff(*period, factor) for period in periods))
    return Listing(by_tier, model.context_window, False, is_retired)


def _periods(model: types.ModelInfo) -> list[_Period]:
    """Return a model's standard prices, oldest first.

    The catalogue gives peak hours no start date. They belong to the dated price before them:
    otherwise today's peak price would be charged for calls of any age.
    """
    if not isinstance(model.prices, list):
        return [(0.0, None, _given(model.prices))]
    periods: list[_Period] = []
    since = 0.0
    for entry in model.prices:
        hours, when = None, entry.constraint
        if isinstance(when, types.TimeOfDateConstraint):
            hours = _second_of_day(when.start_time), _second_of_day(when.end_time)
        else:
            since = _start(when)
        periods.append((since, hours, _given(entry.prices)))
    return periods or [(0.0, None, {})]


def _tier_tariffs(periods: list[_Period], variants: list[types.PriceVariant]) -> Iterator[Tariff]:
    """Yield a tier's prices over time.

    The catalogue dates a tier from the day on which it was first checked. Before that day, the
    tier is taken to have been the same multiple of the standard price.
    """

    def standard(at: float) -> _Prices:
        dated = [prices for since, hours, prices in periods if since <= at and hours is None]
        return dated[-1] if dated else periods[0][2]

    def of_tier(at: float) -> _Prices:
        prices = dict(standard(at))
        for variant in reversed(variants):  # the first that applies holds
            if _start(variant.constraint) <= at:
                prices |= _given(variant.prices)
        return prices

    starts = {_start(variant.constraint) for variant in variants}
    first = min(starts)
    for since in sorted(starts | {period[0] for period in periods}):
        if since >= first or standard(since) is standard(first):
            yield _tariff(since, None, of_tier(max(since, first)))
        else:
            usual = _rate(standard(first)["input_mtok"], -1)
            factor = _rate(of_tier(first)["input_mtok"], -1) / usual if usual else 1.0
            yield _tariff(since, None, standard(since), factor)


def _tariff(
    since: float, hours: tuple[int, int] | None, prices: _Prices, factor: float = 1.0
) -> Tariff:
    tiered = (price for price in prices.values() if isinstance(price, types.TieredPrices))
    starts = sorted({tier.start for price in tiered for tier in price.tiers})
    uncached = prices["input_mtok"]
    written = prices.get("cache_write_mtok", uncached)
    kinds = (
        uncached,
        written,
        prices.get("cache_read_mtok", uncached),
        prices.get("output_mtok", 0),
        prices.get("cache_write_1h_mtok", written),
    )
    search = _rate(prices.get("web_searches_kcount", 0), -1) / 1000
    tiers = tuple(
        Rates(*[factor * _rate(kind, above) for kind in kinds] + [search])
        for above in (-1, *starts)
    )
    return Tariff(tiers, tuple(starts), since, hours)


def _rate(price: Any, above: int) -> float:
    """Return the rate for a call whose input is more than `above` tokens."""
    if isinstance(price, types.TieredPrices):
        price = [price.base, *(tier.price for tier in price.tiers if tier.start <= above)][-1]
    return float(price)


def _given(prices: types.ModelPrice) -> _Prices:
    return {key: price for key, price in vars(prices).items() if price is not None}


def _start(when: types.StartDateConstraint | types.TimeOfDateConstraint | None) -> float:
    if isinstance(when, types.StartDateConstraint):
        return datetime.combine(when.start_date, time(), UTC).timestamp()
    return 0.0


def _second_of_day(moment: time) -> int:
    on_a_day = datetime.combine(datetime(1970, 1, 2), moment, moment.tzinfo or UTC)
    return int(on_a_day.timestamp()) % 86_400


if __name__ == "__main__":
    from hydrad.prices import cache

    cache.write(encode(sections()))
