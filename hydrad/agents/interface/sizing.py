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
        """What `reduce` makes of the file; None if there is none, or it was never readable.

        Only that result is kept, under `reduce` itself: pass the same function each time.
        """

    def is_broken(self, path: str, reduce: Reduce[object]) -> bool:
        """Whether `read` gave an earlier content, as the present one cannot be parsed."""

    def names(self, folder: str) -> list[str]: ...

    def repository(self, folder: str) -> str | None:
        """The root of the main checkout that a folder belongs to."""


class Situation(NamedTuple):
    """What a client's rules have to go on."""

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
        """True once it has all its replies."""

    @abstractmethod
    def size(self) -> Size | None: ...


class WindowRules:
    """As it stands, a client that uses its model's whole window and compacts at one `trigger`."""

    pid_variable = ""  # names the client's process to its hooks, for `read_flags` and `question`
    announces_switches = False  # a hook tells of each change of model that the user makes
    names_provider = False  # it names a model as `provider/model`

    def __init__(self, trigger: Trigger | None = None) -> None:
        self._trigger = trigger

    def trigger(self, situation: Situation) -> Trigger | None:
        """Where it compacts by itself. None if it never does, or nobody knows."""
        return self._trigger

    def expect(self, situation: Situation) -> Size:
        """Its window. One that its files state ranks higher, but keeps this trigger."""
        return replace(situation.listed, trigger=self.trigger(situation))

    def split_name(self, spelling: str) -> tuple[str, str]:
        """Return the provider and the model. The provider is empty if the client names none."""
        provider, slash, model = spelling.partition("/")
        return (provider, model) if self.names_provider and slash else ("", spelling)

    def model_key(self, model: str) -> str:
        """One spelling for all the ids that have the same window."""
        return model

    def read_flags(self, argv: Sequence[str], environ: Mapping[str, str]) -> dict[str, Any] | None:
        """What the way it was started does to the window. `argv` is empty if it cannot be read."""
        return None

    def model_at_resume(self, evidence: Evidence) -> str:
        """The one that the way it was started selects, where its first hooks name none."""
        return ""

    def question(self, client: RunningClient, scratch: str, model: str | None) -> Question | None:
        """How `hydrad run` asks for the window of `model`, or else of the one that it starts with.

        It must call no model, run nothing of the user's, and write only into `scratch`.
        """
        return None


def table_at(document: object, *keys: str) -> dict[str, Any]:
    """Empty unless there is a table: a user's settings can hold anything."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}


def count_at(document: object, key: str) -> int | None:
    value = table_at(document).get(key)
    return value if type(value) is int and 0 <= value <= LARGEST else None


def text_at(document: object, key: str) -> str:
    value = table_at(document).get(key)
    return value if isinstance(value, str) else ""
