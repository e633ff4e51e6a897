"""Where Codex's rollouts live, and whose each one is."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from msgspec import Raw, Struct
from msgspec.json import Decoder

from hydrad.agents.interface.reading import Lines
from hydrad.protocol.bounds import Name
from hydrad.protocol.hooks import Identity
from hydrad.system import files, jsonl

_ID_IN_NAME = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}(?=(?:_[^/]*)?\.jsonl$)")


class Meta(Struct):
    id: Name
    session_id: Name | None = None
    parent_thread_id: Name | None = None
    source: Any = None
    history_base: Any = None

    @property
    def spawn(self) -> dict[str, Any]:
        found = self.source
        for key in "subagent", "thread_spawn":
            found = found.get(key) if isinstance(found, dict) else None
        return found if isinstance(found, dict) else {}

    @property
    def parent(self) -> str | None:
        """The root of the tree. Old versions name only the thread one level up."""
        known = self.session_id, self.parent_thread_id, self.spawn.get("parent_thread_id")
        return next((name for name in known if isinstance(name, str) and name != self.id), None)


class Envelope(Struct):
    type: str
    payload: Raw


_ENVELOPE, _META = Decoder(Envelope), Decoder(Meta)


class Rollouts(Lines):
    folder = "sessions"

    def matches(self, file_name: str) -> bool:
        return file_name.startswith("rollout-") and file_name.endswith(".jsonl")

    def wrote(self, head: Iterable[bytes]) -> bool:
        return any(jsonl.readable(_ENVELOPE, head))

    def owner(self, path: str, head: Iterable[bytes]) -> Identity | None:
        lines = list(head)
        if meta := first_meta(lines):
            return Identity(meta.id, meta.parent)
        if not self.wrote(lines):
            return None
        name = os.path.basename(path).removesuffix(".jsonl")  # its first line is damaged
        return Identity(thread_named_by(path) or name)

    def archives(self, root: str) -> list[str]:
        home, _, name = root.rpartition("/")
        return [f"{home}/archived_sessions"] if name == self.folder else []

    def continues(self, path: str) -> tuple[str, int] | None:
        meta = first_meta(islice(files.head(path), 1))
        base = meta.history_base if meta and isinstance(meta.history_base, dict) else {}
        thread, offset = base.get("thread_id"), base.get("end_byte_offset")
        if not (isinstance(thread, str) and isinstance(offset, int) and 0 < offset < 1 << 62):
            return None
        return next(((x, offset) for x in _others(path, f"*{glob.escape(thread)}")), None)

    def earlier_files(self, path: str) -> list[str]:
        """Each rewind opens `rollout-<time>-<thread>_<id>`.

        A later one may go back to a point before it, so `history_base` does not lead to them all.
        """
        meta, own = first_meta(islice(files.head(path), 1)), os.path.basename(path)
        if not (meta and meta.history_base and f"{meta.id}_" in own):
            return []
        by_name = {os.path.basename(x): x for x in _others(path, f"*{glob.escape(meta.id)}*")}
        return [by_name[name] for name in sorted(by_name) if name < own]


def _others(path: str, pattern: str) -> Iterator[str]:
    """The rollouts with such a name, in this one's folder and in those of the other days."""
    folder, name = os.path.dirname(path) or ".", f"rollout-{pattern}.jsonl"
    for where in name, f"../../../*/*/*/{name}":
        for found in glob.iglob(where, root_dir=folder):
            if (file := os.path.normpath(f"{folder}/{found}")) != path:
                yield file


def thread_named_by(path: str) -> str | None:
    return found[0] if (found := _ID_IN_NAME.search(os.path.basename(path))) else None


def first_meta(head: Iterable[bytes]) -> Meta | None:
    """Only the first is its own: a fork or a subagent goes on to replay its parent's."""
    metas = (bytes(r.payload) for r in jsonl.readable(_ENVELOPE, head) if r.type == "session_meta")
    return next(jsonl.readable(_META, metas), None)
