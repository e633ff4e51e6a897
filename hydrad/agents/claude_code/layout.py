"""Where Claude Code's sessions live, and whose each file is."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from msgspec import Struct
from msgspec.json import Decoder

from hydrad.agents.interface.reading import Lines
from hydrad.protocol.bounds import Name
from hydrad.protocol.hooks import Identity
from hydrad.system import jsonl


class _Owner(Struct, rename="camel"):
    session_id: Name


class _OwnRow(Struct, rename="camel"):
    """Fields that no other client's rows have together."""

    user_type: str
    is_sidechain: bool


class _Kind(Struct):
    type: str


_OWNER, _OWN_ROW, _KIND = Decoder(_Owner), Decoder(_OwnRow), Decoder(_Kind)
_NO_TRANSCRIPTS = "journal.jsonl", "audit.jsonl"  # a workflow's, and Cowork's


class Projects(Lines):
    folder = "projects"

    def matches(self, file_name: str) -> bool:
        return file_name.endswith(".jsonl") and file_name not in _NO_TRANSCRIPTS

    def wrote(self, head: Iterable[bytes]) -> bool:
        return any(jsonl.readable(_OWN_ROW, head))

    def owner(self, path: str, head: Iterable[bytes]) -> Identity | None:
        file = PurePosixPath(path)
        if not file.stem.startswith("agent-"):
            return Identity(file.stem)
        parent = next((f.parent.name for f in file.parents if f.name == "subagents"), None)
        # Old versions keep the file beside the main one, so only its rows name the parent.
        parent = parent or next((row.session_id for row in jsonl.readable(_OWNER, head)), None)
        return Identity(f"{parent}/{file.stem.removeprefix('agent-')}", parent) if parent else None

    def can_resume(self, lines: Iterable[bytes]) -> bool:
        """Look for a prompt. The client makes the file before it writes one, and needs one."""
        return any(row.type == "user" for row in jsonl.readable(_KIND, lines))

    def family_folder(self, path: str) -> str:
        return path.removesuffix(".jsonl")

    def file_beside(self, path: str, session: str) -> str | None:
        is_a_name = re.fullmatch(r"[\w-]+", session, re.ASCII)
        return f"{PurePosixPath(path).parent}/{session}.jsonl" if is_a_name else None
