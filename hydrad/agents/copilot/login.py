"""Whether Copilot CLI is on a GitHub plan."""

from hydrad.agents.interface.paying import ClientSetup, LoginRules
from hydrad.sessions.login import API_KEY, SUBSCRIPTION, Login


class CopilotLogin(LoginRules):
    def login_of(self, client: ClientSetup) -> Login:
        return API_KEY if client.environ.get("COPILOT_PROVIDER_BASE_URL") else SUBSCRIPTION
