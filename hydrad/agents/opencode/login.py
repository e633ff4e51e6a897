"""Whether OpenCode is on a subscription."""

from hydrad.agents.interface.paying import ClientSetup, LoginRules
from hydrad.agents.shared.provider_logins import login_with
from hydrad.config import paths
from hydrad.sessions.login import Login


class OpenCodeLogin(LoginRules):
    def login_of(self, client: ClientSetup) -> Login | None:
        data = paths.folder_in(client.environ, "XDG_DATA_HOME", ".local/share")
        return login_with(client.provider, f"{data}/opencode/auth.json")
