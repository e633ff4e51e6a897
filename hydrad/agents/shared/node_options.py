"""Having Node load a script of ours before a client's own code."""

from collections.abc import Mapping
from hashlib import blake2b
from pathlib import Path

from hydrad.agents.interface.launching import SCRATCH_PREFIX
from hydrad.config import paths
from hydrad.system.files import write_atomically

VARIABLE = "NODE_OPTIONS"


class Preload:
    """A script of this package. Make it at import: an upgrade may later remove the file."""

    def __init__(self, source: Path) -> None:
        self._source, self._content = source, source.read_bytes()

    def added_to(self, environ: Mapping[str, str]) -> dict[str, str]:
        """Return the variable that loads the script, after the options in `environ`."""
        quoted = str(self._lasting_copy()).replace("\\", "\\\\").replace('"', '\\"')
        given, ours = environ.get(VARIABLE, ""), f'--require="{quoted}"'
        return {VARIABLE: given if ours in given else f"{given} {ours}".lstrip()}

    def _lasting_copy(self) -> Path:
        """Return a copy that outlasts the run and any upgrade; the original if none can be made.

        A client loads it again each time that it restarts itself, and fails if the file is gone.
        The prefix lets `Launcher.is_governed` know the variable for ours.
        """
        digest = blake2b(self._content, digest_size=4).hexdigest()
        copy = paths.data_dir() / f"{SCRATCH_PREFIX}{digest}-{self._source.name}"
        try:
            if not copy.exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(copy, self._content, mode=0o644)
        except OSError:
            return self._source
        return copy
