"""Where an agent keeps its sessions, and what their rows say."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from msgspec import Struct
from msgspec.json import Decoder

from hydrad.agents.interface.seen import SeenIds
from hydrad.protocol.hooks import Identity
from hydrad.sessions.observations import Observation
from hydrad.system import jsonl

NOTHING: Sequence[Observation] = ()

Parsed = list[tuple[int, Sequence[Observation] | None]]  # by row number; None for a damaged row


class Reader(Struct, gc=False):
    """One file's parser. Its fields are its whole state, and are stored with the cursor.

    Only numbers, ids, paths and digests leave it: never a prompt, or a tool's input or output.
    """

    decoder: ClassVar[Decoder[Any]]

    subagent: bool = False  # whether the file's owner is one
    spend_only: bool = False  # it may leave out whatever `Charging.charges_in` does not use
    blind_responses: int = 0  # responses since the last whose usage could be read
    # Set for a file of a release that hydrad cannot fully follow. It completes "This file is from",
    # as in "Some CLI 1.2, which records no usage". `formats.py` tells the user.
    old_release: str = ""
    read_up_to: str = ""  # the time of its latest row, where hooks have a `logged_at`

    @property
    def lacks_usage(self) -> bool:
        """Whether `old_release` has left responses so far whose usage is not in the file."""
        return bool(self.old_release and self.blind_responses)

    def begin(self, path: str) -> None:
        """Prepare to read `path`, for a client that keeps some facts in the files beside it."""

    def read(self, row: Any, seen: SeenIds) -> Sequence[Observation]:
        """Return a row's observations. They start with an `About` if it is another session's."""
        raise NotImplementedError

    def costs_nothing(self, line: bytes) -> bool:
        """Tell at a glance that a row has no bearing on spend. If in doubt, return False.

        With `spend_only`, such a row is not even decoded, and most bytes are in such rows.
        """
        return False

    def note_old_release(self, description: str) -> None:
        """Take in what the source found for `old_release`. Empty means a current release."""
        self.old_release = description

    def count_unknown_row(self) -> None:
        """Count a row of an unknown shape as a response whose usage could not be read."""
        self.blind_responses += 1

    def forget(self, session: str) -> None:
        """Drop the state of one session in a `Database`.

        If that session writes again, it is read again from its first row.
        """

    def revise(self, parsed: Parsed) -> None:
        """Correct rows by later ones that were read with them, before any takes effect."""


class Layout(ABC):
    """Each subclass is read by one of `hydrad.sources`."""

    folder: str = ""  # under the agent's home; empty if its files are in the home itself

    variables: tuple[str, ...] = ()  # those that say where its files and settings are

    def root(self, home: Path, environ: Mapping[str, str]) -> Path:
        """Return the folder that holds the agent's files."""
        return home / self.folder

    def more_roots(self, home: Path) -> list[Path]:
        """Return the folders besides `root` to which the client's settings send its files."""
        return []

    def settings_files(self, home: Path) -> list[Path]:
        """Return the files that `more_roots` reads."""
        return []

    @abstractmethod
    def owner(self, path: str, head: Iterable[bytes]) -> Identity | None:
        """Return whose file this is; None if too little is written, or it has no single owner."""

    def is_known_to_cost_nothing(self, path: str, head: Sequence[bytes]) -> bool:
        """Tell whether a file that has no owner is of a kind that adds nothing to any spend."""
        return False

    def archives(self, root: str) -> list[str]:
        """Return the folders to which the client moves finished sessions from this root."""
        return []


class Lines(Layout):
    """Files of JSON lines that grow, anywhere below the folder."""

    @abstractmethod
    def matches(self, file_name: str) -> bool: ...

    def wrote(self, head: Iterable[bytes]) -> bool:
        """Return whether these first lines show a file to be this agent's, whatever its name."""
        return False

    def can_resume(self, lines: Iterable[bytes]) -> bool:
        """Return whether the client would resume a session whose file has these lines."""
        return any(map(jsonl.is_whole, lines))

    def continues(self, path: str) -> tuple[str, int] | None:
        """Return the file and offset from which this file goes on, after a rewind or a fork."""
        return None

    def earlier_files(self, path: str) -> list[str]:
        """Return the files that this file's session wrote before it, oldest first."""
        return []

    def family_folder(self, path: str) -> str:
        """Return the folder in which the subagents of this file's session write theirs."""
        return path.rpartition("/")[0]

    def file_beside(self, path: str, session: str) -> str | None:
        """Return the file of another session of the same project, if its id is enough to tell."""
        return None


class LinesWithSidecar(Lines):
    """Each file may have a second one beside it, with more rows of the same session.

    The reader gets the rows of both, in the order of their times.
    """

    suffix: str  # of the main file's name
    sidecar_suffix: str  # which takes its place in the sidecar's

    @abstractmethod
    def time_of(self, line: bytes) -> bytes:
        """Return a row's time in a form that sorts. Empty if the row has none."""


class LinesOrDocument(Lines):
    """An older release kept each session in one JSON document, which it replaced whole."""

    document_suffix: str
    document_release: str  # for `Reader.old_release`

    @abstractmethod
    def is_document(self, head: Iterable[bytes]) -> bool:
        """Return whether a file that starts with these lines is such a document."""

    @abstractmethod
    def lines_of(self, document: bytes) -> list[bytes]:
        """Return the document as rows of the present format. Raises one of `jsonl.UNREADABLE`."""


class Document(Layout):
    """One JSON file that is replaced whole, and is one row."""

    file_name: str


class LevelFile(Document):
    """A document into which the agent's model types its level: `hydrad feed` can do that."""

    @abstractmethod
    def fields(self, pct: int, history: list[int]) -> dict[str, Any]:
        """Return the document's fields for a level of `pct`. 0 means unknown."""


class Database(Layout):
    """An SQLite file that logs many sessions. Only `recent` and `releases` may scan a table."""

    changes: str  # selects (position, unique id, session) for the log from position `?` on
    last_change: str  # the same for its last entry only
    recent: str  # selects the sessions that have written since the time `?`, the newest first
    rows: str  # selects (position, number, JSON row) for `:session`, from its row `:number` on
    session: str  # selects one row if the client still has the session `?`
    # Like `recent`, but it selects (session, the version of its client). By default, none.
    releases = "SELECT NULL, NULL WHERE ? IS NULL"
    # Like `rows`, for what the session has spent outside the log, as under an older release.
    unlogged_rows = "SELECT NULL, NULL, NULL WHERE :session IS NULL"
    empty_log = ""  # makes a temporary, empty log in a database that has none

    @property
    @abstractmethod
    def file_name(self) -> str: ...

    def matches(self, file_name: str) -> bool:
        """Return whether a file in the root is one of the agent's databases."""
        return file_name == self.file_name

    def old_release(self, version: str) -> str:
        """Return `Reader.old_release` for a session of this release that is not in the log."""
        return ""

    def wrote(self, head: Iterable[bytes]) -> bool:
        return next(iter(head), b"").startswith(b"SQLite format 3\0")

    def owner(self, path: str, head: Iterable[bytes]) -> None:
        return None
