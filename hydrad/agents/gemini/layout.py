"""Where Gemini CLI's chats live, and whose each file is.

tmp/<project>/.project_root
tmp/<project>/chats/session-<time>-<first 8 of its id>.jsonl
tmp/<project>/chats/<its id>/<a subagent's id>.jsonl

Older releases wrote session-<time>-<first 8 of its id>.json instead, as one document.
"""

import glob
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from msgspec import Raw, Struct
from msgspec.json import Decoder, encode

from hydrad.agents.gemini.rows import Row
from hydrad.agents.interface.reading import LinesOrDocument
from hydrad.protocol.bounds import Name
from hydrad.protocol.hooks import Identity
from hydrad.system import jsonl
from hydrad.system.files import head, read_document

_CHAT = re.compile(r"(session-.*|[0-9a-f-]{36})\.jsonl|session-.*\.json")
_DOCUMENT_ID = re.compile(rb'"sessionId"\s*:\s*"([\w-]{1,200})"')
_DOCUMENT_ON_ONE_LINE = re.compile(rb'\{[^{\[]{0,1000}"messages"\s*:\s*\[')
_STUB_LINES = 3  # the first line, a message that describes the machine, and the time of that
_LONGEST_PATH = 4096


class _FirstLine(Struct, rename="camel"):
    session_id: Name
    project_hash: str
    kind: str | None = None


class _Document(Struct, rename="camel"):
    messages: list[Raw]
    start_time: Name = ""


_FIRST_LINE, _DOCUMENT, _ROW = Decoder(_FirstLine), Decoder(_Document), Decoder(Row)


class Chats(LinesOrDocument):
    folder = "tmp"
    document_suffix = ".json"
    document_release = (
        "an older Gemini CLI, which kept a chat as one JSON document. "
        "Its figures are read, but that release cannot be held to a budget"
    )

    def matches(self, file_name: str) -> bool:
        return bool(_CHAT.fullmatch(file_name))

    def wrote(self, head: Iterable[bytes]) -> bool:
        lines = list(head)
        return _first_line(lines) is not None or self.is_document(lines)

    def is_document(self, head: Iterable[bytes]) -> bool:
        return _session_of_document(list(head)) is not None

    def lines_of(self, document: bytes) -> list[bytes]:
        chat = jsonl.decode(_DOCUMENT, document)
        return [encode({"startTime": chat.start_time}), *map(bytes, chat.messages)]

    def can_resume(self, lines: Iterable[bytes]) -> bool:
        """Look for a response, or for a prompt that was not taken back after an error."""
        has_prompt = False
        for row in jsonl.readable(_ROW, lines):
            if row.type == "gemini":
                return True
            is_prompt = row.type == "user" and not row.describes_machine
            has_prompt = is_prompt or (has_prompt and not row.rewind_to)
        return has_prompt

    def owner(self, path: str, head: Iterable[bytes]) -> Identity | None:
        lines, file = list(head), PurePosixPath(path)
        if session := _session_of_document(lines):
            return Identity(session)
        if file.suffix == self.document_suffix:
            return None
        first = _first_line(lines)
        if first and first.kind == "subagent":
            return Identity(first.session_id, file.parent.name)
        if len(lines) <= _STUB_LINES:  # a resume makes such a file, with the id of the real one
            return None
        if first:
            return Identity(first.session_id)
        # Its first line is damaged.
        return Identity(file.stem, None if file.stem.startswith("session-") else file.parent.name)

    def is_known_to_cost_nothing(self, path: str, head: Sequence[bytes]) -> bool:
        """Recognise the stub that a resume leaves."""
        return _first_line(head) is not None and not any(b'"tokens"' in line for line in head)

    def family_folder(self, path: str) -> str:
        first = _first_line(head(path))
        return subagents_folder(path, first.session_id) if first else path.removesuffix(".jsonl")


def subagents_folder(path: str, session: str) -> str:
    return f"{os.path.dirname(path)}/{session}"


def resumed_file(stub: str, session: str) -> str:
    """The file that a resumed session goes on in."""
    named = glob.iglob(f"{glob.escape(os.path.dirname(stub))}/*-{glob.escape(session[:8])}.jsonl")
    return next((x for x in named if Chats().owner(x, head(x)) == Identity(session)), stub)


def project_of(path: str) -> str | None:
    """The folder that this file's session works in."""
    for folder in PurePosixPath(path).parents[1:3]:
        with suppress(OSError, ValueError):
            return read_document(folder / ".project_root", _LONGEST_PATH).decode().strip() or None
    return None


def _first_line(head: Iterable[bytes]) -> _FirstLine | None:
    return next(jsonl.readable(_FIRST_LINE, head), None)


def _session_of_document(head: list[bytes]) -> str | None:
    """Return the session's id if these lines start a chat that is one document."""
    if not head or not (head[0].strip() == b"{" or _DOCUMENT_ON_ONE_LINE.match(head[0])):
        return None
    start = b"".join(head)
    found = _DOCUMENT_ID.search(start) if b'"projectHash"' in start else None
    return found[1].decode() if found else None
