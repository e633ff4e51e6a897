"""Adding hydrad's hooks to one invocation of an agent's client."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple, Protocol

from hydrad.agents.interface.headless import Headless
from hydrad.agents.shared.command_line import Arguments, Syntax
from hydrad.budget.limits import LIMITS
from hydrad.errors import CannotGovern
from hydrad.hook import is_budgeted

SCRATCH_PREFIX = "hydrad-"  # of the folder that holds a run's files
LAUNCHED = "HYDRAD_LAUNCHED"  # the agent that was last given its hooks, and in which process
FLAGS = "HYDRAD_FLAGS"

_VERSION = re.compile(r"\d{1,9}(?:\.\d{1,9}){2}")


class StillStarting(Exception):
    """A client has neither answered a question nor exited, as on a very busy machine.

    That is no reason to refuse it. If it turns out to have no hooks, its transcript shows that.
    """


class Host(Protocol):
    """The machine on which `hydrad run` is about to start an agent."""

    @property
    def environ(self) -> Mapping[str, str]: ...
    @property
    def cwd(self) -> str: ...
    @property
    def home(self) -> str:
        """Return the agent's own folder."""

    @property
    def hook(self) -> str:
        """Return the path of `hydrad-hook`."""

    @property
    def hook_variables(self) -> Mapping[str, str]:
        """Return the variables that the hook needs, for a client that filters its environment."""

    def scratch(self, documents: Mapping[str, object]) -> str:
        """Write JSON files into a folder that lasts as long as the run, and return it.

        Bytes in place of a document are written as they are.
        """

    def output(self, argv: Sequence[str]) -> str:
        """Run a quick command, and return its first line of output; empty if it prints none."""

    def ask(
        self,
        argv: Sequence[str],
        requests: Sequence[dict[str, Any]],
        is_answer: Callable[[dict[str, Any]], bool],
        env: Mapping[str, str] | None = None,
    ) -> dict[str, Any] | None:
        """Send JSON lines to a server on stdio, and return its answer.

        Returns None if the server exits without one. Raises StillStarting if it is only slow.
        """


class Needs(NamedTuple):
    """The things that a run's options require of the agent."""

    hooks: bool
    gate: bool  # a hook that fails must deny the tool
    context: bool  # its use of tokens must be known
    flags: Sequence[str] = ()  # those of `hydrad run` that were given, such as `--max-depth`

    @classmethod
    def inherited(cls, environ: Mapping[str, str], own_flags: Sequence[str] = ()) -> "Needs":
        """Return the needs of the run that `environ` is in, plus those of `own_flags`."""
        run = environ.get("HYDRAD_RUN", "")
        outer_flags = environ.get(FLAGS, "").split() if run else []
        flags = sorted({*own_flags, *outer_flags})
        limits = [limit for limit in LIMITS if limit.flag in flags]
        gate = is_budgeted(run) or "--stop-at" in flags or any(x.needs_hooks for x in limits)
        context = bool({"--stop-at", "--advise", "--max-wait"} & {*flags}) or any(
            x.needs_transcript for x in limits
        )
        return cls(gate or context, gate, context, flags)

    def variables(self) -> dict[str, str]:
        return {FLAGS: " ".join(self.flags)} if self.hooks else {}


class Launch(NamedTuple):
    argv: Sequence[str]
    env: Mapping[str, str] = {}
    can_stop: bool = True  # a hook can end its turn, so it gets a moment to exit by itself


class Signature(NamedTuple):
    """How a client that is in no npm package, or is behind a wrapper, shows what it is."""

    flag: str
    text: str  # which it prints for that flag


class Launcher(ABC):
    programs: tuple[str, ...]  # the names that its client goes by, the usual one first
    floor: "Floor"  # the oldest release that can be held to every limit
    packages: tuple[str, ...] = ()  # its names on npm, less any suffix such as `-linux-x64`
    signature: Signature
    syntax = Syntax()
    # Options are named as `syntax` names them.
    task_options: tuple[str, ...] = ()  # these give it a task to do with no person present
    chore_options: tuple[str, ...] = ("--help", "-h", "--version", "-v")  # it prints, and exits
    chores: tuple[str, ...] = ()  # subcommands that call no model, such as `agent list`
    servers: tuple[str, ...] = ()  # words with which one process works in any number of folders

    @abstractmethod
    def launch(self, argv: Sequence[str], needs: Needs, host: Host) -> Launch:
        """Return the command with our hooks added. Raises CannotGovern if `needs` cannot be met."""

    def headless(self, argv: Sequence[str]) -> Headless:
        """Take a headless command apart, so that a run can start its next attempt.

        Raises CannotGovern with words that follow a flag's name, as in "needs a headless command".
        """
        raise CannotGovern(f"does not work with {self.programs[0]}")

    def resume_command(self, session: str) -> Sequence[str]:
        """Return the command with which a person resumes a session."""
        return self.programs[0], "--resume", session

    def does_work(self, argv: Sequence[str]) -> bool:
        """Return whether a command may call a model, unlike `--help` or a login."""
        given = self.syntax.parse(list(takewhile("--".__ne__, argv[1:])))
        if any(map(given.switch, self.chore_options)):
            return False
        return given.has(*self.task_options) or not self.is_chore(argv, given)

    def is_chore(self, argv: Sequence[str], given: Arguments) -> bool:
        """Return whether a command's subcommand is one that calls no model."""
        return any(" ".join(given.operands[:words]) in self.chores for words in (1, 2))

    def is_server(self, argv: Sequence[str]) -> bool:
        """Return whether a command serves sessions that are driven from elsewhere."""
        return not set(argv).isdisjoint(self.servers)

    def has_task(self, argv: Sequence[str]) -> bool:
        """Return whether a command is certain to call a model, with no person to start it off."""
        return self.does_work(argv) and self.syntax.parse(argv[1:]).has(*self.task_options)

    def inherited(self, needs: Needs, host: Host) -> Mapping[str, str]:
        """Return variables that give the client our hooks, whatever starts it. Runs no program."""
        return {}

    def may_inherit(self, command: Sequence[str]) -> bool:
        """Tell whether a command that is not this client is to get the `inherited` variables."""
        return True

    def is_governed(self, argv: Sequence[str], needs: Needs, host: Host, is_launched: bool) -> bool:
        """Return whether a running client has our hooks. `host` holds that client's environment.

        `is_launched` means that hydrad started it, or started the process that restarted itself as
        this one. May raise CannotGovern, to say why it has no hooks.
        """
        if is_launched:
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
        """Return why the client is too old; None if it is new enough, or states no version."""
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
