"""Adding hydrad's hooks to one invocation of an agent's client."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol

from hydrad.agents.interface.headless import Headless
from hydrad.budget.limits import LIMITS
from hydrad.errors import CannotGovern
from hydrad.hook import is_budgeted

SCRATCH_PREFIX = "hydrad-"  # of the folder that holds a run's files
LAUNCHED = "HYDRAD_LAUNCHED"  # the agent that was last given its hooks, and in which process
ASK_PATIENCE = 20.0
FLAGS = "HYDRAD_FLAGS"

_VERSION = re.compile(r"\d{1,9}(?:\.\d{1,9}){2}")


class Host(Protocol):
    """The machine on which `hydrad run` is about to start an agent."""

    @property
    def environ(self) -> Mapping[str, str]: ...
    @property
    def cwd(self) -> str: ...
    @property
    def home(self) -> str:
        """The agent's own folder."""

    @property
    def hook(self) -> str:
        """The path of `hydrad-hook`."""

    @property
    def hook_variables(self) -> Mapping[str, str]:
        """What the hook must find in its environment, for a client that does not pass all on."""

    def scratch(self, documents: Mapping[str, object]) -> str:
        """Write JSON files into a folder that lasts as long as the run, and return it.

        A `Path` in place of a document makes a link to it, and bytes are written as they are.
        """

    def output(self, argv: Sequence[str]) -> str:
        """The first line that a quick command prints; empty if it prints none."""

    def ask(
        self,
        argv: Sequence[str],
        requests: Sequence[dict[str, Any]],
        is_answer: Callable[[dict[str, Any]], bool],
        env: Mapping[str, str] | None = None,
        patience: float = ASK_PATIENCE,
    ) -> dict[str, Any] | None:
        """Send JSON lines to a server on stdio, and return its answer; None if it gives none."""


class Needs(NamedTuple):
    """What a run's options ask of the agent."""

    hooks: bool
    gate: bool  # a hook that fails must deny the tool
    context: bool  # its use of tokens must be known
    flags: Sequence[str] = ()  # those of `hydrad run` that were given, such as `--max-depth`

    @classmethod
    def inherited(cls, environ: Mapping[str, str], own_flags: Sequence[str] = ()) -> "Needs":
        """Those of the run that this environment is in, and of one more inside that."""
        run = environ.get("HYDRAD_RUN", "")
        flags = sorted({*own_flags, *environ.get(FLAGS, "").split() * bool(run)})
        limits = [limit for limit in LIMITS if limit.flag in flags]
        gate = is_budgeted(run) or "--stop-at" in flags or any(x.needs_hooks for x in limits)
        context = bool({"--stop-at", "--advise"} & {*flags}) or any(
            x.needs_transcript for x in limits
        )
        return cls(gate or context, gate, context, flags)

    def variables(self) -> dict[str, str]:
        return {FLAGS: " ".join(self.flags)} if self.hooks else {}


class Origin(Enum):
    """Of a client that is found running."""

    LAUNCHED = auto()  # by us; or it is what that process has started itself again as
    DESCENDED = auto()  # from another process of the same client
    ELSEWHERE = auto()


class Launch(NamedTuple):
    argv: Sequence[str]
    env: Mapping[str, str] = {}
    unattended: bool = False  # no person is waited for, so its first hook follows its input
    can_stop: bool = True  # a hook can end its turn, so it gets a moment to exit by itself
    starts_within: float = 20.0  # seconds to its first hook, even on a busy machine


class Launcher(ABC):
    programs: tuple[str, ...]  # the names that its client goes by, the usual one first
    floor: "Floor"  # the oldest release that can be held to every limit
    chores: tuple[str, ...] = ()  # subcommands that call no model

    @abstractmethod
    def launch(self, argv: Sequence[str], needs: Needs, host: Host) -> Launch:
        """Raises CannotGovern if what the run needs would not be there."""

    def headless(self, argv: Sequence[str]) -> Headless:
        """For `--handoffs`. Raises CannotGovern for a command that is not one headless task."""
        raise CannotGovern(f"--handoffs does not work with {self.programs[0]}")

    def resume_command(self, session: str) -> Sequence[str]:
        """With which a person goes on with that session."""
        return self.programs[0], "--resume", session

    def does_work(self, argv: Sequence[str]) -> bool:
        """False for an invocation that calls no model."""
        return not {*argv[1:2]} & {"--version", "-v", "-V", "--help", "-h", *self.chores}

    def inherited(self, needs: Needs, host: Host) -> Mapping[str, str]:
        """Variables that give the client our hooks, whatever starts it. Runs no program."""
        return {}

    def is_governed(self, argv: Sequence[str], needs: Needs, host: Host, origin: Origin) -> bool:
        """Of a running client, whose environment `host` has. May raise CannotGovern, to say why."""
        if origin is Origin.LAUNCHED:
            return True
        if not (names := self.inherited(needs, host)) or not Needs.inherited(host.environ).gate:
            return False
        has_ours = all(SCRATCH_PREFIX in host.environ.get(name, "") for name in names)
        return has_ours and self.launch(argv, needs, host).argv == argv


class Floor(NamedTuple):
    """The oldest release of a client that can do something."""

    title: str
    version: str
    lacks: str  # what goes wrong before it

    def complaint(self, version_output: str) -> str | None:
        """None if the client is new enough, or does not say how new it is."""
        found = _VERSION.search(version_output)
        if found is None or not is_older(found[0], than=self.version):
            return None
        return f"{self.title} {found[0]} {self.lacks}; upgrade it to {self.version} or later"

    def check(self, program: str, host: Host) -> None:
        if complaint := self.complaint(host.output([program, "--version"])):
            raise CannotGovern(complaint)


def is_older(version: str | None, than: str) -> bool:
    """Compare two versions of the form 1.2.3. An unknown version is not older."""
    found = _VERSION.search(version or "")
    return found is not None and _release(found[0]) < _release(than)


def _release(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]
