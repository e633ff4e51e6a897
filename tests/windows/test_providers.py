"""A window depends on the provider, and one that was borrowed from elsewhere is `assumed`."""

import pytest

from hydrad.agents import configuration
from hydrad.windows import Windows
from tests.rig.home import put


@pytest.mark.parametrize(
    ("model", "provider", "size", "source"),
    [
        ("gpt-5.6-sol", "openai", 1_050_000, "registry"),
        ("gpt-5.6-sol", "", 1_050_000, "registry"),
        ("gpt-5.6-sol", "github-copilot", 400_000, "registry"),
        ("gpt-5.6-sol", "openai-codex", 1_050_000, "assumed"),
        ("gpt-5.6-sol", "my-gateway", 1_050_000, "assumed"),
        ("claude-haiku-4.5", "github-copilot", 144_000, "registry"),
        ("claude-opus-4-8", "google-vertex-anthropic", 1_000_000, "registry"),
        ("claude-opus-4-8", "my-gateway", 1_000_000, "assumed"),
        ("anthropic/claude-opus-5.5-fast", "my-gateway", 1_000_000, "assumed"),
        ("gpt-oss-120b", "cerebras", 131_072, "registry"),
        ("glm-5.3", "some-host", 1_000_000, "assumed"),
        ("glm-5.3", "ollama", 200_000, "assumed"),
        ("deepseek-v4-pro-lite", "", 200_000, "assumed"),
        ("gemini-9-pro", "google", 1_048_576, "assumed"),
    ],
)
def test_a_window_is_listed_only_for_that_model_at_that_provider(model, provider, size, source):
    listed = Windows().listed(model, provider)
    assert (listed.size, listed.source) == (size, source)


def test_the_users_window_can_be_for_one_provider(home):
    text = (
        "models:\n- {id: m, provider: groq, context_window: 8k}\n- {id: work/m, context_window: 9k}"
    )
    put(home.settings, text)
    windows = configuration.read()[1]
    assert [windows.configured("m", x, False) for x in ("groq", "work")] == [8000, 9000]
