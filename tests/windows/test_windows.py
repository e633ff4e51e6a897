import pytest

from hydrad.errors import ConfigError
from hydrad.windows import load_windows
from tests.rig.home import put
from tests.rig.replay import final, pick, replay
from tests.rig.transcripts import call, codex_count, codex_start

WINDOW = "window", "window_source"


@pytest.mark.parametrize(
    ("model", "version", "window"),
    [
        ("claude-sonnet-4-6[1m]", "2.1.358", 1_000_000),
        ("us.anthropic.claude-sonnet-4-6[1M]", "2.1.358", 1_000_000),
        ("claude-sonnet-4-6", "2.1.358", 200_000),
        ("claude-sonnet-4-5@20250929", "2.1.358", 200_000),
        ("us-gov.anthropic.claude-haiku-4-5-20251001-v1:0", "2.1.358", 200_000),
        ("claude-3-5-sonnet-v2@20241022", "2.1.358", 200_000),
        ("anthropic/claude-sonnet-5.5", "2.1.358", 400_000),
        ("claude-opus-4-8", "2.1.339", 400_000),
        ("claude-opus-4-8[1m]", "2.1.358", 400_000),
        ("claude-opus-4-8", "2.1.156", 1_000_000),
        ("claude-opus-4-8", "2.1.99", 1_000_000),
        ("gemini-2.5-pro", "2.1.358", 1_048_576),
    ],
)
def test_the_registry_knows_each_spelling_and_version(model, version, window):
    assert pick(final(call(150_000, model, version=version)), *WINDOW) == (window, "registry")


def test_a_bare_id_in_an_old_transcript_is_assumed_until_a_call_outgrows_it():
    rows = [
        call(used, "claude-opus-4-6", requestedModel=None) for used in (150_000, 210_000, 50_000)
    ]
    assert pick(final(rows[0]), "pct", "window_source") == (75, "assumed")
    assert pick(replay(*rows[:2])[-1], "pct", "window_source", "reason") == (
        21,
        "inferred",
        "window",
    )
    assert pick(final(*rows), *WINDOW) == (1_000_000, "inferred")


@pytest.mark.parametrize(
    ("model", "used", "expected"),
    [
        ("made-up", 100_000, (50, 200_000, "assumed")),
        ("made-up", 300_000, (30, 1_000_000, "inferred")),
        ("claude-opus-4-8", 450_000, (45, 1_000_000, "inferred")),
        ("claude-haiku-4-5", 230_000, (100, 200_000, "registry")),
    ],
)
def test_a_large_call_moves_the_window_only_where_there_is_a_larger_size(model, used, expected):
    assert pick(final(call(used, model)), "pct", *WINDOW) == expected


def test_what_was_inferred_of_one_model_does_not_pass_to_the_next():
    assert (
        final(call(450_000, "claude-opus-4-8"), call(90_000, "claude-sonnet-5"))["window"]
        == 400_000
    )


def test_an_inferred_window_outlasts_a_spell_on_another_model():
    def opus(used):
        return call(used, "claude-opus-4-6", requestedModel=None)

    rows = opus(210_000), call(9000, "claude-haiku-4-5"), opus(165_000)
    assert pick(final(*rows), *WINDOW) == (1_000_000, "inferred")


def test_a_users_entry_names_one_model_and_without_a_size_yields_to_the_client(home):
    put(home.registry, "models:\n- {id: deepseek-v3, context_window: 64k}\n- {id: gpt-6}")
    assert final(call(1000, "deepseek-v4"))["window_source"] == "assumed"
    assert final(*codex_start("c"), codex_count(1000))["window"] == 258_400


def test_a_configured_window_is_never_inferred_away():
    record = final(call(300_000, "made-up"), flags=["--window", "128k"])
    assert pick(record, "pct", *WINDOW) == (100, 128_000, "config")


def test_the_users_registry_is_layered_over_ours(home):
    put(
        home.registry,
        "models:\n- {id: claude-sonnet-4-6, context_window: 150_000}\n- id: claude-opus-5",
    )
    assert pick(final(call(1000)), *WINDOW) == (150_000, "config")
    assert pick(final(call(1000, "claude-sonnet-4-6[1m]")), *WINDOW) == (1_000_000, "registry")
    assert pick(final(call(1000, "claude-opus-5")), *WINDOW) == (400_000, "registry")


def for_model(name, window):
    return {"autoCompactWindow": 500_000, "modelSettings": {name: {"autoCompactWindow": window}}}


@pytest.mark.parametrize(
    ("settings", "window"),
    [
        ({"autoCompactWindow": 500_000}, 500_000),
        ({"autoCompactWindow": 2_000_000}, 1_000_000),
        ({"autoCompactWindow": 50_000}, 400_000),
        ({"autoCompactEnabled": False}, 1_000_000),
        (for_model("opus", 300_000), 300_000),
        (for_model("claude-opus-5-6", "auto"), 400_000),
        ({"env": {"CLAUDE_CODE_AUTO_COMPACT_WINDOW": "50000"}}, 100_000),
        ({"env": {"CLAUDE_CODE_DISABLE_1M_CONTEXT": "1"}}, 200_000),
        ({"env": {"DISABLE_COMPACT": "1", "CLAUDE_CODE_MAX_CONTEXT_TOKENS": "128000"}}, 128_000),
        ({"env": [], "modelSettings": 3}, 400_000),
        ("{broken", 400_000),
    ],
)
def test_claude_codes_settings_give_the_window_that_it_uses(home, settings, window):
    put(home.claude_settings, settings)
    assert final(call(1000, "claude-opus-5-6"))["window"] == window


def test_a_projects_settings_outrank_the_users(home):
    put(home.claude_settings, {"autoCompactWindow": 500_000})
    put(home.path / "app/.claude/settings.local.json", {"autoCompactWindow": 250_000})
    assert final(call(1000, "claude-opus-5-6", cwd=f"{home.path}/app"))["window"] == 250_000


def test_load_windows_takes_the_users_file_else_ours(home):
    assert load_windows(home.path / ".hydra")["claude-opus-4-8"] == 1_000_000
    text = (
        "\ufeffmodels:\r\n- {id: a, provider: ollama, tier: 3}\r\n- {id: b, provider: x}\r\n"
        "- {id: c, context_window: 1e6}\r\n- {id: d, context_window: 0}\r\n"
        "- {id: 4.1, context_window: 128K}"
    )
    put(home.registry, text)
    windows = {"a": 32_768, "b": 200_000, "c": 1_000_000, "d": 200_000, "4.1": 128_000}
    assert load_windows(home.path / ".hydra") == windows


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("models:\n- {id: a, context_window: -5}", r"entry 1 \(a\): `context_window`: '-5' is not"),
        ("models:\n- {id: a}\n- {context_window: 5}", "entry 2: .* required field `id`"),
        ("models:\n- {id: a, context_window: 1}\n- {id: a, context_window: 2}", "listed twice"),
        (
            "models:\n- {id: a, price: {input: 1, output: 1}}\n"
            "- {id: a, price: {input: 1, output: 2}}",
            "listed twice with different prices",
        ),
        ("model:\n- id: a", "needs a `models:` list"),
        ("models:\n\t- id: a", "line 2: not valid YAML"),
    ],
)
def test_a_bad_registry_names_file_entry_and_field(home, text, complaint):
    put(home.registry, text)
    with pytest.raises(ConfigError, match=f"{home.registry}.*{complaint}"):
        load_windows(home.path / ".hydra")
