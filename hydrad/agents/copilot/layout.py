"""Where Copilot CLI keeps its sessions: a folder each, whose one file has the subagents too."""

from collections.abc import Iterable

from msgspec.json import Decoder

from hydrad.agents.copilot.rows import Row
from hydrad.agents.interface.reading import Lines
from hydrad.protocol.hooks import Identity
from hydrad.system import jsonl

HOME_VARIABLE = "COPILOT_HOME"
FILE_NAME = "events.jsonl"

_ROW = Decoder(Row)


class SessionState(Lines):
    folder = "session-state"

    def matches(self, file_name: str) -> bool:
        return file_name == FILE_NAME

    def wrote(self, head: Iterable[bytes]) -> bool:
        return any(row.id and "." in row.type for row in jsonl.readable(_ROW, head))

    def owner(self, path: str, head: Iterable[bytes]) -> Identity | None:
        lines = list(head)
        for row in jsonl.readable(_ROW, lines):
            if row.type == "session.start" and row.data.session_id:
                return Identity(row.data.session_id)
        return Identity(session_of(path)) if self.wrote(lines) else None  # its start is damaged


def session_of(path: str) -> str:
    return path.rpartition("/")[0].rpartition("/")[2] or path
