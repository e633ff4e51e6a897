"""What the user is told of transcripts in a format that hydrad cannot fully follow.

A reader that recognises an older release's file sets `Reader.old_release`. If it only finds
responses without usage, the format is probably newer than hydrad.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Protocol

from hydrad.agents.interface.agent import Agent
from hydrad.agents.interface.reading import Reader
from hydrad.system.files import as_text, head, tail
from hydrad.system.health import Problem

BLIND_RESPONSES = 3

# This searches the bytes, because the reader may be unable to decode the rows.
_VERSION = re.compile(rb'"(?:version|cli_version|copilotVersion)": ?"(\d{1,9}\.\d{1,9}\.\d{1,9})')


class OpenFile(Protocol):
    """A file that is being read."""

    agent: Agent
    path: str
    reader: Reader


def is_unreadable(reader: Reader) -> bool:
    """Return whether a file's usage cannot be read, for no known reason."""
    return reader.blind_responses >= BLIND_RESPONSES and not reader.old_release


def unreadable(files: Iterable[OpenFile]) -> list[OpenFile]:
    return [file for file in files if is_unreadable(file.reader)]


def problems(files: Sequence[OpenFile]) -> list[Problem]:
    """Return the health problems of the files that are being read."""
    found = []
    if blind := unreadable(files):
        example = blind[0]
        message = (
            f"{len(blind)} transcript(s) have responses but no usage that hydrad can read, such as "
            f"{as_text(example.path)}. That is from {unknown_release(example.agent, example.path)}"
        )
        found.append(Problem("format_changed", message))
    examples = {x.reader.old_release: x.path for x in files if x.reader.old_release}
    for release, path in examples.items():
        found.append(Problem("old_client", describe(as_text(path), release)))
    return found


def unknown_release(agent: Agent, path: str) -> str:
    """Name the client that wrote an unreadable file, with its version if the file states one."""
    version = version_in(path)
    client = f"{agent.title} {version}" if version else f"a release of {agent.title}"
    tested = f". It was tested with {agent.support.tested}" if agent.support else ""
    return f"{client}, whose format hydrad cannot follow{tested}"


def version_in(path: str) -> str | None:
    """Return the latest version of its client that a file states near its end or its start."""
    versions = map(_VERSION.search, [*reversed(tail(path)), *head(path)])
    return next((found[1].decode() for found in versions if found), None)


def describe(path: str, release: str) -> str:
    return f"{path} is from {release}"
