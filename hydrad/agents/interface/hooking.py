"""An agent's hook dialect: its client's payloads in, and the answers that it obeys out."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from hashlib import blake2b

from hydrad.protocol.hooks import HookEvent, HookKind, Identity, Verdict


class Dialect(ABC):
    variables: tuple[
        str, ...
    ] = ()  # those in the client's environment that set its window or files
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
        """Raises one of `jsonl.UNREADABLE`."""

    def file_of(self, who: Identity, variables: Mapping[str, str], home: str) -> str | None:
        """For a payload that names no file. `home` is the agent's folder as the daemon knows it."""
        return None

    @abstractmethod
    def guess_kind(self, payload: bytes) -> HookKind:
        """For a payload that cannot be read, such as one that is cut short."""

    @abstractmethod
    def answer(self, kind: HookKind, verdict: Verdict) -> dict[str, object]:
        """What the hook prints. Empty where the client is to go on as it would have."""


def digest(parts: Iterable[bytes | memoryview]) -> str:
    hasher = blake2b(digest_size=8)
    for part in parts:
        hasher.update(b"%d:" % len(part))
        hasher.update(part)
    return hasher.hexdigest()
