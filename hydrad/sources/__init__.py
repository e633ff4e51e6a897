"""From the disk to rows. File events are hints; sizes and cursors are the truth."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from hydrad.agents.interface.agent import Agent
from hydrad.agents.interface.reading import (
    Database,
    Document,
    Layout,
    Lines,
    LinesOrDocument,
    LinesWithSidecar,
)
from hydrad.sources.database import DatabaseSource
from hydrad.sources.document import DocumentSource
from hydrad.sources.interface import Source
from hydrad.sources.lines import LinesSource
from hydrad.sources.old_documents import LinesOrDocumentSource
from hydrad.sources.sidecar import SidecarSource
from hydrad.system.files import open_regular


@cache
def source_for(layout: Layout) -> Source[Any]:
    match layout:
        case LinesWithSidecar():
            return SidecarSource(layout)
        case LinesOrDocument():
            return LinesOrDocumentSource(layout)
        case Lines():
            return LinesSource(layout)
        case Document():
            return DocumentSource(layout)
        case Database():
            return DatabaseSource(layout)
    raise TypeError(f"no source reads a {type(layout).__name__}")


def has_session(agent: Agent, path: str, session: str) -> bool:
    """Return whether the agent's client could resume a session that it kept in `path`."""
    match agent.layout:
        case Database() as layout:
            return DatabaseSource(layout).has_session(path, session)
        case Lines() as layout:
            with suppress(OSError, ValueError), open(open_regular(path)[0], "rb") as file:
                return layout.can_resume(file)
    return False


def watched(roots: Mapping[str, Agent]) -> list[str]:
    return [path for root, x in roots.items() for path in source_for(x.layout).watched(root)]
