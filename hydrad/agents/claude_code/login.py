"""Whether Claude Code is on a subscription."""

from hydrad.agents.claude_code.arguments import options_in
from hydrad.agents.claude_code.layers import is_on
from hydrad.agents.claude_code.settings import (
    inline_or_file,
    managed_files,
    merged,
    own_files,
    setting,
)
from hydrad.agents.interface.paying import ClientSetup, LoginRules
from hydrad.sessions.login import API_KEY, SUBSCRIPTION, Login
from hydrad.system.files import settings_in

_CLOUDS = "BEDROCK", "VERTEX", "FOUNDRY", "MANTLE", "ANTHROPIC_AWS"
_KEYS = "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_API_KEY_FILE_DESCRIPTOR"


class ClaudeLogin(LoginRules):
    shows_quota = True
    why_hidden = "a gateway may drop its headers, or this client may not load mods"

    def login_of(self, client: ClientSetup) -> Login:
        """Return the login, in the client's own order: any key outranks a subscription."""
        settings = [
            *map(settings_in, own_files(client.home, client.cwd)),
            inline_or_file(options_in(client.args).get("--settings")),
            *map(settings_in, managed_files()),
        ]
        environ = {**client.environ, **merged(settings, "env")}
        is_on_cloud = any(is_on(environ.get(f"CLAUDE_CODE_USE_{name}")) for name in _CLOUDS)
        if is_on_cloud or any(map(environ.get, _KEYS)) or setting(settings, "apiKeyHelper"):
            return API_KEY
        if environ.get("CLAUDE_CODE_OAUTH_TOKEN"):
            return SUBSCRIPTION
        state_folder = environ.get("CLAUDE_CONFIG_DIR") or client.home.removesuffix("/.claude")
        is_on_console = "primaryApiKey" in settings_in(f"{state_folder}/.claude.json")
        return API_KEY if is_on_console else SUBSCRIPTION
