"""How an agent's client sizes its window, and where it compacts."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from msgspec.structs import replace

from hydrad.protocol.bounds import LARGEST
from hydrad.sessions.clues import Named, Size, Trigger
from hydrad.sessions.evidence import Evidence
from hydrad.sessions.session import Session

T = TypeVar("T")
Reduce = Callable[[dict[str, Any]], T]


class SettingsFiles(Protocol):
    """JSON and TOML files that set a window. When one changes, the window is chosen again."""

    def read(self, path: str, reduce: Reduce[T], comments: bool = False) -> T | None:
        """Return what `reduce` makes of a file; None if it is missing or was never readable.

        Only that result is cached, keyed on `reduce` itself: pass the same function each time.
        """

    def is_broken(self, path: str, reduce: Reduce[object]) -> bool:
        """Return whether the file cannot be parsed now, so that `read` gave an earlier content."""

    def names(self, folder: str) -> list[str]: ...

    def repository(self, folder: str) -> str | None:
        """Return the root of the main checkout that a folder belongs to."""


class Situation(NamedTuple):
    """The facts from which `WindowRules` work out a session's window."""

    session: Session  # its `evidence.environment` has the dialect's `variables`, once a hook ran
    named: Named  # the model in force
    listed: Size  # that model's whole window, from the registries
    home: str  # the agent's own folder
    files: SettingsFiles


class RunningClient(NamedTuple):
    program: str  # the file that it runs
    argv: Sequence[str]
    environ: Mapping[str, str]


class Question(ABC):
    """One exchange of JSON lines with a second copy of a client, which exits at end of input."""

    args: Sequence[str]
    env: Mapping[str, str]
    requests: Sequence[dict[str, Any]]

    @abstractmethod
    def read(self, message: dict[str, Any]) -> bool:
        """Take in one message from the client. Return True once all the replies have come."""

    @abstractmethod
    def size(self) -> Size | None: ...


class WindowRules:
    """The default rules: a client uses its model's whole window, and compacts at one `trigger`."""

    pid_variable = ""  # names the client's process to its hooks, for `read_flags` and `question`
    announces_switches = False  # a hook tells of each change of model that the user makes
    names_provider = False  # it names a model as `provider/model`

    def __init__(self, trigger: Trigger | None = None) -> None:
        self._trigger = trigger

    def trigger(self, situation: Situation) -> Trigger | None:
        """Return where the client compacts by itself. None if it never does, or that is unknown."""
        return self._trigger

    def expect(self, situation: Situation) -> Size:
        """Return the expected window.

        A window that the client's files state ranks higher, but keeps this trigger.
        """
        return replace(situation.listed, trigger=self.trigger(situation))

    def split_name(self, spelling: str) -> tuple[str, str]:
        """Return the provider and the model. The provider is empty if the client names none."""
        provider, slash, model = spelling.partition("/")
        return (provider, model) if self.names_provider and slash else ("", spelling)

    def model_key(self, model: str) -> str:
        """Return one spelling for all the model ids that have the same window."""
        return model

    def read_flags(self, argv: Sequence[str], environ: Mapping[str, str]) -> dict[str, Any] | None:
        """Return the window's settings from the client's command line and environment.

        `argv` is empty if it cannot be read.
        """
        return None

    def model_at_resume(self, evidence: Evidence) -> str:
        """Return the model chosen at start-up, for a resume whose first hooks name none."""
        return ""

    def question(self, client: RunningClient, scratch: str, model: str | None) -> Question | None:
        """Return how `hydrad run` asks a client for the window of `model`, or of its first model.

        The exchange must call no model, run nothing of the user's, and write only into `scratch`.
        """
        return None


def table_at(document: object, *keys: str) -> dict[str, Any]:
    """Return the table under `keys`, or an empty one: a user's settings can hold anything."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}


def count_at(document: object, key: str) -> int | None:
    value = table_at(document).get(key)
    return value if type(value) is int and 0 <= value <= LARGEST else None


def text_at(document: object, key: str) -> str:
    value = table_at(document).get(key)
    return value if isinstance(value, str) else ""
