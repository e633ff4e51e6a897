"""What the user is told of transcripts in a format that hydrad cannot fully follow.

A reader that recognises an older release's file sets `Reader.old_release`. If it only finds
responses without usage, the format is probably newer than hydrad.
"""

from collections.abc import Mapping

from hydrad.agents.interface.reading import Reader
from hydrad.system.files import as_text
from hydrad.system.health import Problem

BLIND_RESPONSES = 3


def unreadable(readers: Mapping[str, Reader]) -> list[str]:
    """Return the paths of the files whose usage cannot be read, for no known reason."""
    return [
        path
        for path, reader in readers.items()
        if reader.blind_responses >= BLIND_RESPONSES and not reader.old_release
    ]


def problems(readers: Mapping[str, Reader]) -> list[Problem]:
    """Return the health problems of the files that are being read. `readers` are by path."""
    found = []
    if blind := unreadable(readers):
        message = (
            f"{len(blind)} transcript(s) have responses but no usage that hydrad can read, "
            f"such as {as_text(blind[0])}. The client's format may have changed: upgrade hydrad"
        )
        found.append(Problem("format_changed", message))
    examples = {reader.old_release: path for path, reader in readers.items() if reader.old_release}
    for release, path in examples.items():
        found.append(Problem("old_client", describe(as_text(path), release)))
    return found


def describe(path: str, old_release: str) -> str:
    return f"{path} is from {old_release}"
