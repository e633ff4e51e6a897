"""The user's `models`: in config.yaml, and in Hydra's registry file below it."""

import json

import pytest

from hydrad.agents import configuration
from hydrad.errors import ConfigError
from hydrad.spend.pricing import cost_of
from hydrad.spend.rates import Product, Usage
from tests.rig.home import eventually, put
from tests.rig.transcripts import append, call

MILLION = Usage(output=1_000_000)


def models(*entries):
    return json.dumps({"models": entries})


def priced(id, usd, **fields):
    return {"id": id, "price": {"input": 0, "output": usd}, **fields}


def cost(model, provider="", stated=None, **fields):
    price = configuration.read()[1].prices.price_of(Product(model, provider, **fields))
    found = cost_of(price, MILLION, 1.8e9, stated)
    return round(found.usd, 6), found.basis


def test_the_users_price_outranks_the_clients_and_a_free_name(home):
    put(home.settings, models(priced("mine:free", 7), priced("nothing", 0)))
    assert cost("mine:free", "ollama", stated=2.0) == (7, "user")
    assert cost("nothing", stated=2.0) == (0, "user")
    assert cost("alias", answered_by="mine:free") == (7, "user")


def test_the_settings_outrank_hydras_file_field_by_field(home):
    put(home.registry, models(priced("a", 1, context_window="64k"), priced("b", 2)))
    put(home.settings, models(priced("a", 3), {"id": "b", "context_window": "32k"}))
    assert (cost("a"), cost("b")) == ((3, "user"), (2, "user"))
    windows = configuration.read()[1]
    assert [windows.configured(model, "", False) for model in "ab"] == [64_000, 32_000]


@pytest.mark.parametrize(
    ("provider", "expected"),
    [
        ("work", (1, "user")),
        ("together-ai", (2, "user")),
        ("home", (3, "user")),
        ("", (1, "user")),
        ("cerebras", (0.75, "list")),
        ("ollama", (0, "free")),
    ],
)
def test_an_entry_with_a_provider_is_not_for_another(home, provider, expected):
    name = "gpt-oss-120b"
    entries = priced(name, 1, provider="Work"), priced(name, 2, provider="togetherai")
    put(home.settings, models(*entries, priced(name, 3, provider="home")))
    assert cost(name, provider) == expected


def test_a_provider_in_hydras_file_narrows_nothing(home):
    put(home.registry, models(priced("gpt-oss-120b", 9, provider="groq")))
    assert cost("gpt-oss-120b", "cerebras") == (9, "user")


def test_an_entry_can_say_that_a_model_is_local(home):
    put(home.settings, models({"id": "gpt-oss-120b", "provider": "ollama"}))
    assert cost("gpt-oss-120b") == cost("gpt-oss-120b", "openai") == (0, "free")
    assert cost("gpt-oss-120b", "cerebras") == (0.75, "list")


def test_the_fingerprint_changes_with_a_price_and_not_with_a_window(home):
    def fingerprint(path, *entries):
        put(path, models(*entries))
        return configuration.read()[1].prices.fingerprint

    none = fingerprint(home.settings)
    assert fingerprint(home.settings, {"id": "a", "context_window": "64k"}) == none
    others = (
        fingerprint(home.settings, priced("a", 1)),
        fingerprint(home.settings, priced("a", 2)),
        fingerprint(home.settings, priced("a", 2, provider="groq")),
        fingerprint(home.settings, {"id": "a", "provider": "ollama"}),
        fingerprint(home.registry, priced("b", 1)),
    )
    assert len({none, *others}) == 6


def test_an_entry_as_people_type_it(home):
    text = (
        "Models:\n- ID: ' mine'\n  Context-Window: 128K\n  tier: 3\n"
        "  Price: {Input: $0.60, output: 2.20 usd, cache-read: 0}\n"
    )
    put(home.settings, text)
    assert cost("mine") == (2.2, "user")
    assert configuration.read()[1].configured("mine", "", False) == 128_000


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        *(
            (f"price: {{input: 1, output: {bad}}}", "`price.output`: .* of 0 or more, such as 5")
            for bad in ("-1", ".nan", "NaN", ".inf", "1e999", "cheap", "true", "[1]", "'0,125'")
        ),
        ("price: {input: 1, output: 1, cache_read: -0.1}", "`price.cache_read`: '-0.1' is not"),
        ("price: {input: 0,60, output: 2,20}", "`price`: write decimals with a point"),
        ("price: {input: 1}", "`price`: `output` is missing; give dollars a million"),
        ("price: {input: 1, ouptut: 1}", "`price`: unknown field 'ouptut'; did you mean `output`"),
        ("price: 3", "`price`: give dollars a million tokens, as in"),
        ("price: {input: 3e-6, output: 1}", "`price.input`: .* one token; .* a million, 3$"),
        ("prices: {input: 1, output: 1}", "unknown field 'prices'; did you mean `price`"),
        ("input: 1, output: 1", "unknown field `input`; write `price: "),
        ("context_window: 128", "`context_window` is under 1,000; give it a unit"),
    ],
)
def test_a_bad_entry_is_refused_with_file_entry_field_and_fix(home, fields, complaint):
    put(home.settings, f"models:\n- id: good\n- {{id: mine, {fields}}}")
    with pytest.raises(
        ConfigError, match=rf"{home.settings}: `models` entry 2 \(mine\): {complaint}"
    ):
        configuration.read()


@pytest.mark.parametrize("text", ["models: {mine: {context_window: 1M}}", "models: [mine]"])
def test_models_in_another_shape_are_refused_with_the_right_one(home, text):
    put(home.settings, text)
    with pytest.raises(ConfigError, match=r"- \{?id: "):
        configuration.read()


def test_an_edit_reaches_a_running_daemon(daemon):
    append(daemon.projects / "p/s.jsonl", call(1000, "mine", usage={"output_tokens": 100_000}))
    assert eventually(lambda: daemon.session("s")["spend"]["unpriced"])
    put(daemon.settings, models(priced("mine", 20, context_window="500k")))
    eventually(lambda: daemon.session("s")["spend"]["usd"] == pytest.approx(2))
    assert eventually(lambda: daemon.session("s")["window"] == 500_000)
