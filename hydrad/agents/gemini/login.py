"""Whether Gemini CLI is signed in with a Google account, whose plan has a quota."""

from hydrad.agents.gemini.settings import settings_files
from hydrad.agents.interface.paying import ClientSetup, LoginRules
from hydrad.agents.shared.gemini_family import layers, setting
from hydrad.sessions.login import Login

_GOOGLE_ACCOUNT = "oauth-personal", "compute-default-credentials", "cloud-shell"


class GeminiLogin(LoginRules):
    def login_of(self, client: ClientSetup) -> Login:
        settings = layers(settings_files(client.home, client.cwd, client.environ))
        if chosen := setting(settings, "security.auth.selectedType"):
            return Login(chosen in _GOOGLE_ACCOUNT)
        return Login(client.environ.get("GOOGLE_GENAI_USE_GCA") == "true")
