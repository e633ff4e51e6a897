"""What the words of a filter stand for, among the projects and sessions that have spent."""

from collections import defaultdict
from collections.abc import Collection

from hydrad.errors import BadQuery
from hydrad.protocol.display import short_id
from hydrad.system.repositories import project_of


def project_named(folder: str, projects: Collection[str | None]) -> str:
    """Return the project that a folder means. A deleted project is still known by its path."""
    return folder if folder in projects else project_of(folder)


def family_of(given: str, sessions: Collection[tuple[str, str | None]]) -> set[str]:
    """Return a session and its subagents. `sessions` has each id with its parent's."""
    children = defaultdict(list)
    for session, parent in sessions:
        children[parent].append(session)
    known = {name for pair in sessions for name in pair if name}
    found = [given] if given in known else sorted(x for x in known if short_id(x) == given)
    if len(found) > 1:
        raise BadQuery(f"{given} is short for {' and '.join(found[:5])}; give the full id")
    for session in found:  # which grows meanwhile
        found += children.pop(session, ())
    return set(found)
