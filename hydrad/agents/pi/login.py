"""Whether pi is on a subscription."""

from hydrad.agents.interface.paying import ClientSetup, LoginRules
from hydrad.agents.shared.provider_logins import login_with
from hydrad.sessions.login import SUBSCRIPTION, Login


class PiLogin(LoginRules):
    def login_of(self, client: ClientSetup) -> Login | None:
        if client.provider == "anthropic" and client.environ.get("ANTHROPIC_OAUTH_TOKEN"):
            return SUBSCRIPTION
        return login_with(client.provider, f"{client.home}/auth.json")
