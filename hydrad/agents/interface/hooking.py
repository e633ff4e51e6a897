"""An agent's hook dialect: its client's payloads in, and the answers that it obeys out."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from hashlib import blake2b

from hydrad.hook import TIMEOUT_ALONE, TIMEOUT_SUPERVISED
from hydrad.protocol.hooks import HookEvent, HookKind, Identity, Verdict


class Dialect(ABC):
    # The variables in the client's environment that set its window or its files.
    variables: tuple[str, ...] = ()
    # Whether a hook reports each step whole. If not, steps are charged from its files.
    reports_steps: bool = True
    can_stop: bool = True  # whether a hook can end the agent's turn
    says_goodbye: bool = True  # whether a hook always tells of an orderly exit
    subagents_start_empty: bool = False  # then all the work in one's file is charged to its run
    # Where no hook reports an approval: the variables that give a command its session's id and
    # its tool call's.
    session_variable: str = ""
    call_variable: str = ""
    callers: tuple[str, ...] = ()  # its inner scripts that run the hooks, each as `folder/name`

    @abstractmethod
    def read(self, payload: bytes, statusline: bool) -> HookEvent:
        """Return the neutral event in a hook's payload. Raises one of `jsonl.UNREADABLE`."""

    def file_of(self, who: Identity, variables: Mapping[str, str], home: str) -> str | None:
        """Return a session's transcript, if its payloads name none.

        `home` is the agent's folder as the daemon knows it.
        """
        return None

    def shows_notice(self, kind: HookKind) -> bool:
        """Tell whether the client would show the person a `Verdict.notice` at such a hook."""
        return False

    @abstractmethod
    def guess_kind(self, payload: bytes) -> HookKind:
        """Guess the kind of a payload that cannot be read, such as one that is cut short."""

    @abstractmethod
    def answer(self, kind: HookKind, verdict: Verdict) -> dict[str, object]:
        """Return what the hook prints. An empty answer lets the client go on as it would have."""


def client_timeout(via: str) -> int:
    """Return the seconds for which a client is told to wait for our hook.

    That is longer than the hook's own timeout, as a client runs the tool if the hook times out.
    """
    return int(TIMEOUT_SUPERVISED if via == "run" else TIMEOUT_ALONE) + 5


def digest(parts: Iterable[bytes | memoryview]) -> str:
    hasher = blake2b(digest_size=8)
    for part in parts:
        hasher.update(b"%d:" % len(part))
        hasher.update(part)
    return hasher.hexdigest()
