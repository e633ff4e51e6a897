"""Where Qwen Code's sessions live, and whose each file is.

projects/<project>/chats/<id>.jsonl, and in newer releases <id>.telemetry.json
projects/<project>/subagents/<id>/agent-<a subagent's id>.jsonl, and .meta.json
"""

import itertools
import os
import re
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Any

from msgspec import Raw, Struct, ValidationError, convert
from msgspec.json import Decoder

from hydrad.agents.interface.reading import LinesWithSidecar
from hydrad.agents.qwen.rows import Row
from hydrad.protocol.bounds import Name
from hydrad.protocol.hooks import Identity
from hydrad.system import jsonl
from hydrad.system.files import head, settings_in, tail

_CHAT = re.compile(r"(agent-.*|[0-9a-fA-F-]{32,36})\.jsonl")
_TIMESTAMP = re.compile(rb'"timestamp": ?"([^"]*)"')
_UNSAFE_IN_A_NAME = re.compile(r"[^a-zA-Z0-9_-]")


class _Owner(Struct, rename="camel"):
    class Message(Struct):
        parts: Raw = Raw()

    session_id: Name
    agent_id: Name | None = None
    message: Message | None = None
    system_payload: Raw = Raw()


class Flags(Struct, rename="camel"):
    model: Name | None = None
    auth_type: Name | None = None


class _Meta(Struct, rename="camel"):
    persisted_cli_flags: Flags


_OWNER, _ROW = Decoder(_Owner), Decoder(Row)


class Projects(LinesWithSidecar):
    folder = "projects"
    suffix, sidecar_suffix = ".jsonl", ".telemetry.json"

    def time_of(self, line: bytes) -> bytes:
        found = _TIMESTAMP.search(line)  # a row's own comes before its content
        return found[1] if found else b""

    def matches(self, file_name: str) -> bool:
        return bool(_CHAT.fullmatch(file_name))

    def wrote(self, head: Iterable[bytes]) -> bool:
        rows = jsonl.readable(_OWNER, head)
        return any(row.system_payload or (row.message and row.message.parts) for row in rows)

    def owner(self, path: str, head: Iterable[bytes]) -> Identity | None:
        row = next(jsonl.readable(_OWNER, head), None)
        return identity(row.session_id, row.agent_id) if row else None

    def family_folder(self, path: str) -> str:
        chats, name = os.path.split(path)
        return f"{os.path.dirname(chats)}/subagents/{name.removesuffix('.jsonl')}"


def identity(session: str, agent_id: str | None) -> Identity:
    return Identity(f"{session}/{agent_id}", session) if agent_id else Identity(session)


def subagent_file(main_file: str, agent_id: str) -> str:
    name = _UNSAFE_IN_A_NAME.sub("_", agent_id)
    return f"{Projects().family_folder(main_file)}/agent-{name}.jsonl"


def meta_of(subagent_file: str) -> dict[str, Any]:
    return settings_in(f"{subagent_file.removesuffix('.jsonl')}.meta.json")


def release_of(path: str) -> str | None:
    """Return the version of the client that last wrote to a chat."""
    rows = jsonl.readable(_ROW, itertools.chain(reversed(tail(path)), head(path)))
    return next((row.version for row in rows if row.version), None)


def subagent_flags(path: str) -> Flags:
    """Return the settings that a subagent was started with, which its own rows do not name."""
    try:
        return convert(meta_of(path), _Meta).persisted_cli_flags
    except ValidationError:
        return Flags()


def subagent_model(path: str) -> tuple[str | None, int | None]:
    """Return a subagent's model and window. Only its parent's rows can have the window."""
    model = subagent_flags(path).model
    folder = PurePosixPath(path).parent
    for row in jsonl.readable(
        _ROW, reversed(tail(f"{folder.parent.parent}/chats/{folder.name}.jsonl"))
    ):
        if row.type == "assistant" and row.model and model in (None, row.model):
            return row.model, row.context_window_size
    return model, None
