"""The price rule, on the real price list: provider, name, tier, region, and the guess."""

import math
from datetime import datetime

import pytest
from genai_prices import Usage as TheirUsage
from genai_prices.data_snapshot import get_snapshot
from hypothesis import given
from hypothesis import strategies as st

from hydrad.prices.book import PriceBook
from hydrad.spend.pricing import cost_of
from hydrad.spend.rates import Product, Usage
from hydrad.system.times import to_seconds

NOW = "2027-01-04T16:00:00Z"
CALL = Usage(input=20_000, output=1000)
BOOK = PriceBook()

OPUS = 0.125  # CALL at $5 and $25 a million


def cost(model, provider="", usage=CALL, at=NOW, stated=None, **fields):
    price = BOOK.price_of(Product(model, provider, **fields))
    found = cost_of(price, usage, to_seconds(at), stated)
    return round(found.usd, 8), found.basis


@pytest.mark.parametrize(
    ("model", "provider"),
    [
        ("claude-opus-4-8", ""),
        (" Claude-Opus-4.8[1m]", ""),
        ("claude-opus-4-8-20260528", "anthropic"),
        ("claude-opus-4-5@20251101", "google-vertex-anthropic"),
        ("anthropic/claude-opus-4.8", "openrouter"),
        ("anthropic/claude-4.8-opus-20260528", ""),
        ("anthropic--claude-4.5-opus", "sap-ai-core"),
        ("claude-opus-4.5", "github-copilot"),
        ("claude-opus-4-8", "my-gateway"),
        ("claude-opus-4-8", "openai"),
        ("global.anthropic.claude-opus-4-8-v1:0", "amazon-bedrock"),
    ],
)
def test_a_closed_model_has_its_makers_price_in_any_spelling(model, provider):
    assert cost(model, provider) == (OPUS, "list")


@pytest.mark.parametrize(
    ("model", "provider", "usd"),
    [
        ("gpt-oss-120b", "cerebras", 0.00775),
        ("cerebras/gpt-oss-120b", "litellm", 0.00775),
        ("openai.gpt-oss-120b-1:0", "", 0.0036),
        ("deepseek/deepseek-chat-v3.1", "openrouter", 0.0064),
        ("deepseek/deepseek-chat-v3.1", "openai", 0.0064),
        ("accounts/fireworks/models/deepseek-v4-pro", "fireworks-ai", 0.03828),
        ("deepseek-v4-pro", "DeepSeek", 0.01518),
        ("glm-5.3", "anthropic", 0.0324),
        ("qwen3-coder-plus", "qwen-oauth", 0.01625),
        ("qwen3-coder-plus", "openai", 0.01625),
        ("gpt-4o-2024-05-13", "openai", 0.115),
        ("gpt-4o-2024-08-06", "openai", 0.06),
        ("gpt-5.5", "openai-codex", 0.13),
        ("gemini-3.1-pro-preview-customtools", "gemini", 0.052),
    ],
)
def test_a_price_is_that_of_the_provider_and_release(model, provider, usd):
    assert cost(model, provider) == (usd, "list")


@pytest.mark.parametrize(
    ("model", "provider"),
    [
        ("claude-opus-4-10", ""),
        ("claude-opus-4-6-mini", ""),
        ("claude-sonnet-4-6-fast", ""),
        ("gpt-5-nano-ultra", "openai"),
        ("gemini-2.5-pro-max", ""),
        ("deepseek-chat-v3.1", "deepseek"),
        ("deepseek-r1-distill-nothing", ""),
        ("glm-5.3", "cerebras"),
        ("glm-5.3", "some-host"),
        ("gpt-oss-120b", ""),
        ("gemma-4-31b-it", "some-host"),
        ("glm-5.3:cloud", "ollama"),
        ("gpt-oss:120b", "ollama-cloud"),
        ("", ""),
    ],
)
def test_a_near_name_or_another_hosts_price_is_no_match(model, provider):
    usd, basis = cost(model, provider)
    assert (usd > 0, basis) == (True, "guess")


@pytest.mark.parametrize(
    ("model", "fields", "factor"),
    [
        ("us.anthropic.claude-opus-4-8", {}, 1.1),
        ("jp.anthropic.claude-opus-4-8", {"provider": "amazon-bedrock"}, 1.1),
        ("apac.anthropic.claude-opus-4-8-v1:0[1m]", {"region": "us"}, 1.1),
        ("arn:aws:bedrock:eu-west-1:1:inference-profile/eu.anthropic.claude-opus-4-8", {}, 1.1),
        ("claude-opus-4-8", {"region": "us"}, 1.1),
        ("claude-opus-4-8", {"region": "not_available"}, 1),
        ("claude-opus-4-8", {"tier": "fast"}, 2),
        ("claude-opus-4-8", {"tier": "fast", "region": "us"}, 2.2),
        ("us.anthropic.claude-opus-4-8", {"tier": "fast"}, 2.2),
        ("claude-opus-4-7", {"tier": "fast"}, 6),
        ("claude-opus-4-5", {"tier": "fast"}, 1),
        ("claude-opus-4-8", {"tier": "priority"}, 1),
        ("claude-opus-4-8", {"tier": "batch"}, 0.5),
        ("anthropic/claude-opus-4.8-fast", {"provider": "vercel-ai-gateway"}, 2),
        ("claude-opus-4-8-fast[1m]", {}, 2),
    ],
)
def test_tier_and_region_multiply_claudes_price(model, fields, factor):
    assert cost(model, **fields) == (round(OPUS * factor, 8), "list")


@pytest.mark.parametrize("day", ["2026-07-01", "2026-09-01", "2026-11-01", "2027-01-04"])
@pytest.mark.parametrize(
    ("model", "tier", "factor"),
    [
        ("gpt-5.6-sol", "priority", 2),
        ("gpt-5.6-sol", "fast", 2),
        ("gpt-5.6-sol", "flex", 0.5),
        ("gpt-5.6-sol", "default", 1),
        ("gpt-5.5", "priority", 2.5),
        ("gpt-6.2-sol", "ultrafast", 3),
    ],
)
def test_a_tier_follows_the_standard_price_through_its_changes(model, tier, factor, day):
    at = f"{day}T12:00:00Z"
    assert cost(model, "azure", at=at, tier=tier)[0] == pytest.approx(
        factor * cost(model, at=at)[0]
    )


def test_todays_peak_hours_do_not_reach_back_to_an_older_price():
    usage = Usage(input=100_000, output=1000)
    assert cost("deepseek-v4-pro", "deepseek", usage, "2026-05-25T07:59:00Z")[0] == 0.04437
    assert cost("deepseek-v4-pro", "deepseek", usage, "2027-01-04T07:59:00Z")[0] == 0.13596


def test_every_listed_model_costs_what_genai_prices_calculates():
    usage, wrong, checked = Usage(20_000, 0, 30_000, 1000), [], 0
    theirs = TheirUsage(input_tokens=50_000, cache_read_tokens=30_000, output_tokens=1000)
    when = datetime.fromisoformat(NOW)
    for provider in get_snapshot().providers:
        if provider.id not in ("anthropic", "openai", "google", "aws", "groq", "x-ai", "deepseek"):
            continue
        for model in provider.models:
            prices = vars(model.get_prices(when))
            if "output_mtok" not in prices or (provider.id == "openai" and "-oss-" in model.id):
                continue
            checked += 1
            usd = model.calc_price(theirs, provider, genai_request_timestamp=when).total_price
            ours = cost(model.id.replace("regional.", "us."), provider.id, usage)
            if ours != (pytest.approx(float(usd), abs=1e-8), "list"):
                wrong.append((provider.id, model.id, ours, usd))
    assert (wrong, checked > 300) == ([], True)


@pytest.mark.parametrize(
    ("model", "fields"),
    [
        ("z-ai/glm-5.3:free", {"provider": "openrouter"}),
        ("MiniMax-M3-Free", {"provider": "opencode"}),
        ("gemma-4-31b-it", {"provider": "google"}),
        ("gpt-4.1", {"provider": "github-copilot"}),
        ("big-pickle", {"provider": "opencode", "is_free": True}),
        ("ollama/qwen3:32b", {}),
        ("auto", {"answered_by": "z-ai/glm-5.3:free"}),
        *(
            ("deepseek-v4-pro", {"provider": provider})
            for provider in ("ollama", "LM Studio", "llama.cpp", "my_vllm", "oss", "local")
        ),
    ],
)
def test_a_free_or_local_model_costs_nothing_unless_the_client_says_so(model, fields):
    assert cost(model, **fields) == (0, "free")
    assert cost(model, stated=0.25, **fields) == (0.25, "client")


def test_an_alias_has_the_price_of_the_model_that_answered():
    assert cost("team-default", answered_by="claude-opus-4-8") == (OPUS, "list")
    assert cost("claude-opus-4-8", answered_by="claude-haiku-4-5") == (OPUS, "list")
    assert cost("team-default", answered_by="claude-opus-9") == cost("claude-opus-9")


@pytest.mark.parametrize(
    ("model", "relative"),
    [
        ("claude-opus-9", "claude-opus-5-6"),
        ("team-haiku", "claude-haiku-5-5"),
        ("us.anthropic.claude-sonnet-9-v1:0", "us.anthropic.claude-sonnet-5-6"),
        ("claude-opus-9-fast", "claude-opus-5-6-fast"),
        ("claude-saga-9", "claude-fable-5-2"),
        ("gpt-5.3-codex-spark", "gpt-5.3-codex"),
        ("gpt-9-mini", "gpt-5.4-mini"),
        ("gemini-9-flash-lite", "gemini-3.5-flash-lite"),
        ("glm-9", "glm-5.4"),
        ("made-up", "gpt-6.3-astra"),
        ("router-default", "gpt-6.3-astra"),
    ],
)
def test_the_guess_is_the_familys_newest_model_or_else_the_dearest_flagship(model, relative):
    usage = Usage(input=1000, cache_read=100_000, output=1000)
    assert cost(model, usage=usage) == (cost(relative, usage=usage)[0], "guess")


@pytest.mark.parametrize(
    "model", ["made-up", "coder-model", "qwen9-coder", "qwen9", "gpt-9", "kimi-k9"]
)
def test_a_guess_lets_three_steps_pass_for_two_dollars_and_charges_less_for_cached_input(model):
    assert 0.005 < cost(model, usage=Usage(cache_write=40_000, output=500))[0] < 2 / 3
    fresh, cached = (cost(model, usage=Usage(**{x: 100_000}))[0] for x in ("input", "cache_read"))
    assert cached <= fresh / 3


_PARTS = "claude opus gpt sol qwen3 us. anthropic. 4 8 120b 20260101 v1:0 fast free [1m] / - . : @"
names = st.one_of(st.text(max_size=30), st.lists(st.sampled_from(_PARTS.split())).map("".join))
products = st.builds(
    Product,
    names,
    st.one_of(names, st.sampled_from(["", "openrouter", "aws", "openai", "ollama"])),
    st.sampled_from(["standard", "fast", "priority", "flex", "batch", "", "?"]),
    st.sampled_from(["", "us", "global"]),
    st.one_of(st.just(""), names),
)
usages = st.builds(Usage, *[st.integers(0, 2_000_000)] * 4)


@given(products, usages, st.one_of(st.none(), st.floats()))
def test_any_response_costs_a_finite_amount_and_only_a_free_one_nothing(product, usage, stated):
    price, at = BOOK.price_of(product), to_seconds(NOW)
    found = cost_of(price, usage, at, stated)
    assert 0 <= found.usd < math.inf
    assert found.usd > 0 or found.basis == "free" or not usage.input
    if stated is None or not 0 < stated < math.inf:
        assert found == cost_of(price, usage, at)


@given(
    st.sampled_from(["claude-opus-4-1", "gpt-5-nano", "gemini-3.8-flash", "deepseek-v4-pro"]),
    st.from_regex(r"-?(x[a-z]{1,6}|[2-9]b)", fullmatch=True),
)
def test_more_letters_after_a_listed_name_never_keep_its_price(model, more):
    assert (cost(model)[1], cost(model + more)[1]) == ("list", "guess")


@pytest.mark.parametrize(
    ("model", "is_free"), [("claude-sonnet-4-6", False), ("gpt-5.5", False), ("gpt-oss-20b", True)]
)
def test_a_provider_called_local_is_a_proxy_if_it_offers_a_closed_model(model, is_free):
    assert PriceBook().price_of(Product(model, "local")).is_free == is_free
