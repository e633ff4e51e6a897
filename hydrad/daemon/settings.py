"""The user's settings as the daemon follows them.

A mistake in an edit leaves the last good ones.
"""

from hydrad.agents import configuration
from hydrad.config.settings import MOST_LOG_FILES, Settings
from hydrad.errors import ConfigError
from hydrad.system.files import has_changed, signature_of
from hydrad.system.health import Health
from hydrad.windows import Windows


class LiveSettings:
    def __init__(self, health: Health, lenient: bool) -> None:
        """Read the files. A mistake raises ConfigError, or if `lenient`, is a problem to report."""
        self.problem: str | None = None  # why the files, as last read, are not in force
        self._health, self._files = health, configuration.files()
        self._signatures = list(map(signature_of, self._files))
        try:
            self.settings, self.registry = configuration.read()
        except ConfigError as error:
            if not lenient:
                raise
            self.settings, self.registry = Settings(event_log_files=MOST_LOG_FILES), Windows()
            self._refuse(error, "The defaults apply")

    @property
    def were_edited(self) -> bool:
        """Whether a file has changed, and its editor has had the time to finish."""
        return any(map(has_changed, self._files, self._signatures))

    @property
    def are_being_edited(self) -> bool:
        return list(map(signature_of, self._files)) != self._signatures

    def reload(self) -> bool:
        """Read the files again. Returns False if they are refused."""
        self._signatures = list(map(signature_of, self._files))
        try:
            self.settings, self.registry = configuration.read()
        except ConfigError as error:
            self._refuse(error, "The last good settings stay")
            return False
        self.problem = None
        self._health.clear("settings")
        return True

    def _refuse(self, error: ConfigError, outcome: str) -> None:
        self.problem = said = str(error)
        self._health.report("settings", f"{said}{'' if said.endswith('?') else '.'} {outcome}")
