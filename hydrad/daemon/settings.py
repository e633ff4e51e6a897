"""The user's settings as the daemon follows them.

After an edit with a mistake, the last good settings stay in force. While those have budgets, a copy
is kept in the state directory. The copy outlasts a restart, and its presence tells each hook to
wait for the daemon's answer.
"""

from contextlib import suppress
from pathlib import Path

from hydrad.agents import configuration
from hydrad.config import paths
from hydrad.config.notify import read_notify
from hydrad.config.settings import MOST_LOG_FILES, Settings
from hydrad.errors import ConfigError
from hydrad.hook import BUDGETS_FILE
from hydrad.system.files import has_changed, read_document, signature_of, write_atomically
from hydrad.system.health import Health
from hydrad.windows import Windows


class LiveSettings:
    def __init__(self, state_dir: Path, health: Health, lenient: bool) -> None:
        """Read the files. A mistake is a problem to report, if there are budgets or `lenient`.

        Otherwise it raises ConfigError.
        """
        self.problem: str | None = None  # why the files, as last read, are not in force
        self._health, self._files = health, configuration.files()
        self._copy = state_dir / BUDGETS_FILE
        self._text = self._copied = b""  # of the last good file, and of the copy
        try:
            self._read()
        except ConfigError as error:
            with suppress(ConfigError):
                self.settings, self.registry = configuration.read_copy(self._copy)
                if self.settings.budgets:
                    self._refuse(error, "The last good settings stay")
                    return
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
        """Whether a file has changed since it was read, however recently."""
        return list(map(signature_of, self._files)) != self._signatures

    def reload(self) -> bool:
        """Read the files again. Returns False if they are refused."""
        try:
            self._read()
        except ConfigError as error:
            self._refuse(error, "The last good settings stay")
            return False
        self.problem = None
        self._health.clear("settings")
        return True

    def keep_copy(self) -> None:
        """Write the copy if it is missing or out of date, or remove it if there are no budgets."""
        with suppress(OSError):  # the store, which is beside it, reports a failing disk
            if not self.settings.budgets:
                self._copy.unlink(missing_ok=True)
            elif self._text and (self._text != self._copied or not self._copy.exists()):
                write_atomically(self._copy, self._text)
                self._copied = self._text

    def _read(self) -> None:
        self._signatures = list(map(signature_of, self._files))
        text = b""
        with suppress(OSError, ValueError):
            text = read_document(paths.settings_file())
        self.settings, self.registry = configuration.read()
        if not self.are_being_edited:  # or else the text may not be what was read
            self._text = _for_the_copy(text) if self.settings.budgets else b""
        self.keep_copy()
        try:
            read_notify(paths.settings_file())
            self._health.clear("notify")
        except ConfigError as error:
            self._health.report("notify", str(error))

    def _refuse(self, error: ConfigError, outcome: str) -> None:
        self.problem = said = str(error)
        self._health.report("settings", f"{said}{'' if said.endswith('?') else '.'} {outcome}")


def _for_the_copy(text: bytes) -> bytes:
    from hydrad.config.yaml_syntax import without_notify  # slow to import

    return without_notify(text, paths.settings_file())
