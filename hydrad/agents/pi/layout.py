"""Where pi's sessions live, and whose each one is."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.json import Decoder

from hydrad.agents.interface.reading import Lines
from hydrad.agents.interface.sizing import text_at
from hydrad.config import paths
from hydrad.protocol.bounds import Id
from hydrad.protocol.hooks import Identity
from hydrad.system import jsonl
from hydrad.system.files import settings_in

HOME_VARIABLE, HOME_DEFAULT = "PI_CODING_AGENT_DIR", ".pi/agent"

_MOVED_TO = "PI_CODING_AGENT_SESSION_DIR"


class Header(Struct):
    type: Literal["session"]
    id: Id


class FirstEvent(Struct):
    """Follows the header in saved output of `pi --mode json`, which repeats a session."""

    type: Literal["agent_start"]


_HEADER, _FIRST_EVENT = Decoder(Header), Decoder(FirstEvent)
_SESSION_FILE = re.compile(r"\d{4}-\d\d-\d\dT[\d-]+Z_(?P<id>.+)\.jsonl")


class SessionFiles(Lines):
    folder = "sessions"
    variables = (_MOVED_TO,)

    def root(self, home: Path, environ: Mapping[str, str]) -> Path:
        return (
            paths.folder_in(environ, _MOVED_TO, "")
            if environ.get(_MOVED_TO)
            else home / self.folder
        )

    def settings_files(self, home: Path) -> list[Path]:
        return [home / "settings.json"]

    def more_roots(self, home: Path) -> list[Path]:
        """Return the folder that the `sessionDir` setting names.

        A relative one lies in each project, so only the extension can tell of its sessions.
        """
        folder = text_at(settings_in(str(home / "settings.json")), "sessionDir")
        if "\0" in folder or not folder.startswith(("/", "~/")):
            return []
        return [Path(os.path.normpath(os.path.expanduser(folder)))]

    def matches(self, file_name: str) -> bool:
        return file_name.endswith(".jsonl")

    def wrote(self, head: Iterable[bytes]) -> bool:
        return any(jsonl.readable(_HEADER, islice(head, 1)))

    def owner(self, path: str, head: Iterable[bytes]) -> Identity | None:
        """Return the file's session; None for the logs that extensions keep among the sessions."""
        lines = list(islice(head, 2))
        if any(jsonl.readable(_FIRST_EVENT, lines)):
            return None
        for header in jsonl.readable(_HEADER, lines):
            return Identity(header.id)
        # If there is a second line, the first is complete, so the header is damaged.
        name = _SESSION_FILE.fullmatch(Path(path).name)
        return Identity(name["id"]) if name and len(lines) > 1 else None

    def is_known_to_cost_nothing(self, path: str, head: Sequence[bytes]) -> bool:
        """Recognise an extension's log, or saved output, which repeats a session."""
        return len(head) > 1 or not _SESSION_FILE.fullmatch(Path(path).name)
