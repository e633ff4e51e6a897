"""What the user is told of transcripts in a format that hydrad cannot fully follow.

A reader that recognises an older release's file sets `Reader.old_release`. If it only finds
responses without usage, the format is probably newer than hydrad.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Protocol

from hydrad.agents.interface.agent import Agent
from hydrad.agents.interface.reading import Reader
from hydrad.agents.processes import Client
from hydrad.agents.recognition import release_running
from hydrad.protocol.signs import WITHOUT, Sign
from hydrad.sessions.session import Session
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


def changed_clients(sessions: Iterable[tuple[Agent, Session, Client | None]]) -> list[Problem]:
    """Return a problem for each agent in whose sessions the hooks and the rows disagree."""
    found: dict[Agent, Problem] = {}
    for agent, session, client in sessions:
        missing = _missing_signs(agent, session)
        if missing and agent not in found:
            message = f"in session {session.id}, {lack_of(missing[0], agent, session, client)}"
            found[agent] = Problem("format_changed", message)
    return list(found.values())


def has_problem(file: OpenFile, sessions: Iterable[Session]) -> bool:
    """Return whether `problems` or `changed_clients` would tell of a file or of its sessions."""
    if file.reader.old_release or is_unreadable(file.reader):
        return True
    return any(_missing_signs(file.agent, session) for session in sessions)


def _missing_signs(agent: Agent, session: Session) -> list[Sign]:
    check = session.crosscheck
    reports_steps = agent.dialect is not None and agent.dialect.reports_steps
    return check.missing_from_file() + check.missing_from_hooks(reports_steps)


def lack_of(sign: Sign, agent: Agent, session: Session, client: Client | None) -> str:
    """Say what a session's client has not shown, with its version and the last one tested."""
    version = session.evidence.version or (session.path and version_in(session.path))
    if not version and client and agent.launcher:
        version = release_running(agent, client.process.pid)
    name = f"{agent.title} {version}" if version else agent.title
    return f"{name} {WITHOUT[sign]}{_last_tested(agent)}"


def unreadable_hook(agent: Agent) -> str:
    return (
        f"{agent.title} sent a hook that was over 64 MiB or not understood, so it could not be "
        f"charged{_last_tested(agent)}"
    )


def _last_tested(agent: Agent) -> str:
    return f" (the last release tested is {agent.support.tested})" if agent.support else ""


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
