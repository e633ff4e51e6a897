"""Reading genai-prices. It takes 33 MB and 0.1 s to import, so only `book` does, and rarely.

As a program, it prints the listings of the common models.
"""

import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, time

from genai_prices import types
from genai_prices.data_snapshot import get_snapshot
from msgspec.json import encode

from hydrad.prices.listing import DEAREST, Listing
from hydrad.sessions.evidence import LONG_SUFFIX, normalise
from hydrad.spend.rates import Rates, Tariff

# What the catalogue lacks: these have a fast speed, at so many times the price.
FAST_FACTORS = {"claude-opus-4-6": 6.0, "claude-opus-4-7": 6.0}

_FAST = {"speed": "fast"}, {"service_tier": "fast"}, {"service_tier": "priority"}
_COMMON_MAKERS = "anthropic", "openai", "google", "deepseek", "moonshotai", "x-ai", "zai"
_RESELLER = "openrouter"  # it lists most open models, whose makers sell none
_KINDS = {
    "input": ["input_mtok"],
    "cache_write": ["cache_write_mtok", "input_mtok"],
    "cache_read": ["cache_read_mtok", "input_mtok"],
    "output": ["output_mtok"],
    "cache_write_1h": ["cache_write_1h_mtok", "cache_write_mtok", "input_mtok"],
}


def look_up(model: str) -> Listing:
    info = next(_matches(model), None)
    if info is None:
        return Listing()
    conditional = (
        info.prices
        if isinstance(info.prices, list)
        else [types.ConditionalPrice(prices=info.prices)]
    )
    usual = [(c.constraint, vars(c.prices)) for c in conditional]
    fast = [vars(v.prices) for v in info.price_variants or () if v.when in _FAST]
    if not all(prices.get("input_mtok") is not None for _, prices in usual):
        return Listing(window=info.context_window)
    factor = 1.0 if fast else FAST_FACTORS.get(info.id, 1.0)
    return Listing(
        tuple(_tariff(when, prices) for when, prices in usual),
        tuple(_tariff(when, prices | (fast[0] if fast else {}), factor) for when, prices in usual),
        info.context_window,
    )


def dearest() -> Listing:
    """For each kind of token, the highest rate of any model that is on sale."""
    now = datetime.now(UTC)
    models = (
        m for provider in get_snapshot().providers for m in provider.models if not m.deprecated
    )
    prices = (vars(model.get_prices(now)) for model in models if model.prices != [])
    rates = [rates for price in prices for rates in _tariff(None, price).tiers]
    highest = Rates(*(max(getattr(x, kind) for x in rates) for kind in Rates.__struct_fields__))
    return Listing((Tariff((highest,)),), (Tariff((highest,)),))


def common() -> dict[str, Listing]:
    makers = (x for x in get_snapshot().providers if x.id in _COMMON_MAKERS)
    names = (model.id.lower() for maker in makers for model in maker.models)
    return {DEAREST: dearest()} | {name: look_up(name) for name in names}


def _matches(model: str) -> Iterator[types.ModelInfo]:
    """As it is spelt, without its provider's spelling, as a known id inside other words, resold."""
    snapshot, given = get_snapshot(), model.strip().lower().removesuffix(LONG_SUFFIX)
    bare, name = given.rpartition("/")[2], normalise(given)[0]
    inner = re.search(r"(?:claude|gemini|gpt)-.*", name)
    for spelling in given, bare, name, inner[0] if inner else name:
        with suppress(LookupError):
            yield snapshot.find_provider_model(spelling, None, None, None)[1]
    reseller = snapshot.find_provider(None, _RESELLER, None)
    yield from (x for x in reseller.models if x.id.lower().rpartition("/")[2] == bare)


def _tariff(
    when: types.StartDateConstraint | types.TimeOfDateConstraint | None,
    prices: dict[str, object],
    factor: float = 1.0,
) -> Tariff:
    tiered = (price for price in prices.values() if isinstance(price, types.TieredPrices))
    starts = sorted({tier.start for price in tiered for tier in price.tiers})

    def rate(keys: list[str], above: int) -> float:
        price = next((prices[key] for key in keys if prices.get(key) is not None), 0)
        if isinstance(price, types.TieredPrices):
            price = [price.base, *(tier.price for tier in price.tiers if tier.start <= above)][-1]
        return float(str(price))

    tiers = tuple(
        Rates(
            **{kind: factor * rate(keys, above) for kind, keys in _KINDS.items()},
            search=rate(["web_searches_kcount"], above) / 1000,
        )
        for above in (-1, *starts)
    )
    since, hours = 0.0, None
    if isinstance(when, types.StartDateConstraint):
        since = datetime.combine(when.start_date, time(), UTC).timestamp()
    elif when is not None:
        hours = _second_of_day(when.start_time), _second_of_day(when.end_time)
    return Tariff(tiers, tuple(starts), since, hours)


def _second_of_day(moment: time) -> int:
    on_a_day = datetime.combine(datetime(1970, 1, 2), moment, moment.tzinfo or UTC)
    return int(on_a_day.timestamp()) % 86_400


if __name__ == "__main__":
    sys.stdout.buffer.write(encode(common()))
