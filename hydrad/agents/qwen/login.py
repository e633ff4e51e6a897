"""Whether Qwen Code is signed in with a Qwen account, or is on one of Alibaba's plans."""

import re

from hydrad.agents.interface.paying import ClientSetup, LoginRules
from hydrad.agents.interface.sizing import text_at
from hydrad.agents.qwen.settings import settings_files
from hydrad.agents.shared.gemini_family import Layers, layers, setting
from hydrad.sessions.login import Login

_PLAN_URL = re.compile(r"//(?:coding(?:-intl)?\.dashscope|token-plan\.[\w.-]+)\.aliyuncs\.com")


class QwenLogin(LoginRules):
    def login_of(self, client: ClientSetup) -> Login:
        settings = layers(settings_files(client.home, client.cwd, client.environ))
        chosen = _option(client, "--auth-type") or setting(settings, "security.auth.selectedType")
        if chosen == "qwen-oauth" or (not chosen and client.environ.get("QWEN_OAUTH")):
            return Login(is_subscription=True)
        return Login(bool(_PLAN_URL.search(_base_url(client, settings, str(chosen)))))


def _base_url(client: ClientSetup, settings: Layers, auth_type: str) -> str:
    """Return the address of the model in use. One that the settings list has its own."""
    model = _option(client, "--model") or _option(client, "-m") or setting(settings, "model.name")
    listed = setting(settings, f"modelProviders.{auth_type}")
    for entry in listed if isinstance(listed, list) else ():
        if text_at(entry, "id") == model:
            return text_at(entry, "baseUrl")
    given = _option(client, "--openai-base-url") or client.environ.get("OPENAI_BASE_URL")
    return str(given or setting(settings, "security.auth.baseUrl"))


def _option(client: ClientSetup, flag: str) -> str:
    words = [part for word in client.args for part in word.split("=", 1)]
    return "".join(words[words.index(flag) + 1 :][:1]) if flag in words else ""
