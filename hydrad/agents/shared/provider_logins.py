"""The logins of the clients that can use many providers, and keep them all in one `auth.json`."""

import re

from hydrad.agents.interface.sizing import table_at
from hydrad.sessions.login import Login
from hydrad.system.files import settings_in

# These sell only subscriptions, though some hand out a key for theirs.
_PLANS = re.compile(r"github-copilot.*|openai-codex|opencode-go|.*-coding|.*-plan(?:-.*)?")


def login_with(provider: str, auth_file: str) -> Login | None:
    """Return the login for a provider, or None if no provider is named."""
    if not provider:
        return None
    is_signed_in = table_at(settings_in(auth_file), provider).get("type") == "oauth"
    return Login(is_signed_in or bool(_PLANS.fullmatch(provider)))
