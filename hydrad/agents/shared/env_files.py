"""The `.env` files from which Gemini CLI and Qwen Code take more variables."""

import io
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from hydrad.system.files import read_document

# The clients' parser takes two forms that ours does not: `NAME: value` and `NAME=value#comment`.
_NAME = r"^([ \t]*(?:export[ \t]+)?[\w.-]+)"
_WITH_COLON = re.compile(rf"{_NAME}:[ \t]", re.MULTILINE)
_WITH_COMMENT = re.compile(rf"{_NAME}[ \t]*=([^#'\"\r\n]*)#.*", re.MULTILINE)


class Environment(dict[str, str]):
    """A client's variables once it has loaded its files, and the file that each came from."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        super().__init__(environ)
        self._sources: dict[str, str] = {}

    def load(self, name: str, value: str, source: object) -> None:
        self[name], self._sources[name] = value, str(source)

    def described(self, name: str) -> str:
        """Return a variable's name for a message, with the file that sets it, if one does."""
        return f"{name} in {self._sources[name]}" if name in self._sources else name


def upwards(cwd: str, own_folder: str, up_to: Path | None = None) -> Iterator[Path]:
    """Yield the `.env` files in `cwd` and above it, nearest first, until the folder `up_to`.

    In each folder, the one inside the client's `own_folder` comes first.
    """
    for folder in Path(cwd), *Path(cwd).parents:
        if folder == up_to:
            return
        yield from filter(os.path.exists, (folder / own_folder / ".env", folder / ".env"))


def is_excluded(name: str, file: Path, own_folder: str, excluded: object) -> bool:
    """Return whether the setting `advanced.excludedEnvVars` keeps a file's variable out.

    The setting does not apply to a file inside the client's `own_folder`.
    """
    return isinstance(excluded, list) and name in excluded and file.parent.name != own_folder


def variables_in(path: Path) -> dict[str, str]:
    """Return the variables that a file sets, with no `${NAME}` expanded; none if unreadable."""
    try:
        text = read_document(str(path)).decode("utf-8-sig", errors="replace")
    except (OSError, ValueError):
        return {}
    from dotenv.parser import parse_stream  # slow to import, and most folders have no such file

    text = _WITH_COMMENT.sub(r"\1=\2", _WITH_COLON.sub(r"\1=", text))
    lines = parse_stream(io.StringIO(text, newline=None))
    return {line.key: line.value for line in lines if line.key and line.value is not None}
