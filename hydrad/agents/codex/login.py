"""Whether Codex is on a ChatGPT plan."""

from typing import Any

from hydrad.agents.codex.arguments import SYNTAX
from hydrad.agents.interface.paying import ClientSetup, LoginRules
from hydrad.agents.interface.sizing import table_at, text_at
from hydrad.sessions.login import API_KEY, SUBSCRIPTION, Login
from hydrad.system.files import settings_in


class CodexLogin(LoginRules):
    shows_quota = True
    why_hidden = "a gateway may drop its headers"

    def login_of(self, client: ClientSetup) -> Login:
        given = SYNTAX.parse(client.args)
        if given.has("--oss"):
            return API_KEY
        options = list(given.pairs())
        profiles = (f"{value}.config" for flag, value in options if flag == "--profile")
        layers = [settings_in(f"{client.home}/{name}.toml") for name in ("config", *profiles)]
        overrides = (value.partition("=") for flag, value in options if flag == "--config")
        layers += ({key.strip(): value.strip(" \"'")} for key, _, value in overrides)
        provider = next(filter(None, (text_at(x, "model_provider") for x in layers[::-1])), "")
        if provider not in ("", "openai") and not _uses_openai_login(provider, layers):
            return Login(is_subscription=False, gateway=provider)
        saved = settings_in(f"{client.home}/auth.json")
        kind = saved.get("auth_mode") or (saved.get("OPENAI_API_KEY") and "apikey")
        return API_KEY if kind == "apikey" or client.environ.get("CODEX_API_KEY") else SUBSCRIPTION


def _uses_openai_login(provider: str, layers: list[dict[str, Any]]) -> bool:
    name = "requires_openai_auth"
    return any(
        table_at(layer, "model_providers", provider).get(name)
        or layer.get(f"model_providers.{provider}.{name}") == "true"
        for layer in layers
    )
