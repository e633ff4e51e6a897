"""Everything that one session has shown of its window. `hydrad.windows` weighs it."""

import re
from functools import lru_cache
from typing import Any, Literal, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from hydrad.sessions.clues import (
    Ceiling,
    Clue,
    Named,
    Opening,
    Outgrown,
    Pause,
    Shown,
    Size,
    SizeKind,
)
from hydrad.system.structs import fast_assignment

LONG_SUFFIX = "[1m]"
MAX_CLUES = 32
# A model that serves more calls than this is no passing figure: the client compacts by its window.
CHOICE_LASTS = 3

_PROVIDER_PREFIX = re.compile(r"^(?:.*/)?(?:(?:[a-z-]+\.)?anthropic\.)?")
_BEDROCK_REVISION = re.compile(r"^(claude-.*?)-v\d+(?::\d+)?(?=@|$)")  # deepseek-v3 is a model
_RELEASE_SUFFIX = re.compile(r"(?:[-@]\d{8})?(?:-latest|-preview)?$")
_PROMPT_BYTES_PER_TOKEN = 3

_C = TypeVar("_C", bound=Clue)


@lru_cache(maxsize=256)
def normalise(model: str) -> tuple[str, bool]:
    """The id without its provider's spelling, and whether it asks for the long window."""
    name = model.strip().lower()
    bare = _BEDROCK_REVISION.sub(r"\1", _PROVIDER_PREFIX.sub("", name.removesuffix(LONG_SUFFIX)))
    return _RELEASE_SUFFIX.sub("", bare, count=1).replace(".", "-"), name.endswith(LONG_SUFFIX)


@fast_assignment
class Evidence(Struct, gc=False):
    model: str | None = None  # the one that last answered; `named` is the one that sets the window
    version: str | None = None
    environment: dict[str, str] | None = None  # the variables that set the window, from a hook
    flags: dict[str, Any] | None = None  # what its command line does to it, in the agent's own form
    prompt_bytes: int = 0  # before its first call
    calls: int = 0
    clues: tuple[Clue, ...] = ()  # oldest first

    def find(self, type_: type[_C], model: str = "", kind: str | None = None) -> _C | None:
        for clue in reversed(self.clues):
            if type(clue) is not type_ or getattr(clue, "kind", None) != kind:
                continue
            if type_ is Named or clue.model == model or not clue.model:
                return clue
        return None

    def named(self) -> Named | None:
        """The model in force. One that serves a single turn does not displace the user's choice."""
        chosen, called = self.find(Named, kind="chosen"), self.find(Named, kind="called")
        stand_in = self.find(Named, kind="stand-in")
        if stand_in and (called is None or self.calls - stand_in.at > CHOICE_LASTS):
            called = stand_in
        if chosen and (called is None or self.calls - chosen.at <= CHOICE_LASTS):
            return chosen
        return called

    @property
    def key(self) -> str:
        """Of the model in force."""
        return named.model if (named := self.named()) else ""

    def widened(self, reckoned: Size) -> int:
        """A client that widens keeps what it cannot compact under half of its compaction point."""
        if not (reckoned.widens_to and reckoned.trigger and (opening := self.find(Opening))):
            return reckoned.size
        shortfall = 2 * opening.fixed - reckoned.trigger.point(reckoned.size)
        return max(reckoned.size, min(reckoned.size + shortfall, reckoned.widens_to))

    def is_widened(self) -> bool:
        return any(isinstance(c, Size) and self.widened(c) > c.size for c in self.clues)

    def add(self, clue: Clue) -> None:
        if isinstance(clue, Shown):
            clue = self._weigh_shown(clue)
        elif isinstance(clue, Named):
            clue = self._keep_suffix(clue)
        elif isinstance(clue, Size) and self._changes_setup(clue):
            self._forget_measurements(clue.model)
        old = self.find(type(clue), clue.model, kind := _kind(clue))
        if old and replace(clue, at=self.calls if kind == "chosen" else old.at) == old:
            return  # no news, and so nothing to store
        clues = [c for c in self.clues if c is not old] if _same_slot(old, clue) else [*self.clues]
        if len(clues) >= MAX_CLUES:
            current = "", self.key
            clues.remove(next((c for c in clues if c.model not in current), clues[0]))
        self.clues = (*clues, replace(clue, at=self.calls))

    def saw_first_prompt(self, size: int) -> None:
        self.prompt_bytes += size

    def saw_client(self, model: str | None = None, version: str | None = None) -> None:
        """Note the model that answers and the client's version, where they are given."""
        self.model, self.version = model or self.model, version or self.version

    def saw_environment(self, environment: dict[str, str] | None) -> None:
        self.environment = environment

    def saw_flags(self, flags: dict[str, Any] | None) -> None:
        self.flags = flags

    def withdraw(self, kind: SizeKind | Literal["chosen", "stand-in"]) -> None:
        self.clues = tuple(clue for clue in self.clues if _kind(clue) != kind)

    def taught(self) -> "Evidence":
        """Without what a second reading of its transcript will show again."""
        kept = (c for c in self.clues if not isinstance(c, Opening | Outgrown))
        clues = tuple(
            replace(clue, at=0) for clue in kept if _kind(clue) not in ("stated", "stand-in")
        )
        return replace(self, calls=0, prompt_bytes=0, clues=clues)

    def facts(self) -> object:
        """What hooks can change, dates aside."""
        undated = {replace(clue, at=0) for clue in self.clues}
        return self.model, self.version, self.environment, self.flags, undated

    def saw_call(self, used: int, window: int) -> bool:
        """True if the window must be chosen again."""
        self.calls += 1
        is_first, must_choose = True, False
        for clue in self.clues:  # one pass and no `find`: this runs for every call
            if type(clue) is Opening:
                is_first = False
            elif type(clue) is Named and clue.kind != "called":
                must_choose |= self.calls - clue.at == CHOICE_LASTS + 1
        if is_first:
            prompt = self.prompt_bytes // _PROMPT_BYTES_PER_TOKEN if self.calls == 1 else 0
            self.add(Opening(max(used - prompt, 0)))
        if used > window:
            self.add(Outgrown(used, model=self.key))
        return is_first or must_choose or used > window

    def saw_model(self, named: Named) -> None:
        """Its transcript names the model of the calls to come."""
        if named.kind == "called":
            self.withdraw("stand-in")
        self.add(named)

    def saw_switch(self, chosen: Named) -> None:
        self.add(chosen)
        self.saw_model(replace(chosen, kind="called"))
        self.add(Pause())

    def saw_restart(self) -> None:
        """A new process took the session up. What was learnt stays until better evidence comes."""
        self.saw_compaction()
        self.withdraw("chosen")
        self.add(Opening(0))
        self.add(Pause())

    def saw_compaction(self) -> None:
        """The next call opens the conversation anew."""
        # If it was widened, its percentages were of a window that has now gone.
        gone = (Opening, Shown) if self.is_widened() else (Opening,)
        self.clues = tuple(clue for clue in self.clues if not isinstance(clue, gone))

    def _weigh_shown(self, new: Shown) -> Shown | Pause:
        """Until its next call, a client that restarts or switches divides by the model's window."""
        old, pause = self.find(Shown, new.model), self.find(Pause)
        if old and (low := max(old.low, new.low)) <= (high := min(old.high, new.high)):
            narrowed = replace(new, low=low, high=high)
        else:
            narrowed = new
        if pause and not pause.used:
            self.add(pause := Pause(new.used))
        # The new percentage can also arrive before the news of the restart does.
        contradicts = old is not None and old.used == new.used and narrowed is new
        ceiling = self.find(Ceiling, new.model)
        early = contradicts or (pause is not None and pause.used == new.used)
        if new.low > new.high or (early and ceiling and new.fits(ceiling.size)):
            return Pause(new.used)
        return narrowed

    def _keep_suffix(self, new: Named) -> Named:
        old = self.find(Named, kind=new.kind)
        return old if old and not new.exact and old.model.partition("[")[0] == new.model else new

    def _changes_setup(self, new: Size) -> bool:
        old = self.find(Size, new.model, new.kind)
        return bool(old and old.setup and new.setup and old.setup != new.setup)

    def _forget_measurements(self, model: str) -> None:
        def is_measured(clue: Clue) -> bool:
            return isinstance(clue, Shown | Ceiling) or _kind(clue) == "answered"

        self.clues = tuple(c for c in self.clues if not (c.model == model and is_measured(c)))


def is_placeholder(shown: int, smallest_call: int) -> bool:
    """Some gateways report a token or two until a response ends. No rewind goes back that far."""
    return shown < smallest_call // 2


def _kind(clue: Clue) -> str | None:
    return clue.kind if isinstance(clue, Named | Size) else None


def _same_slot(old: Clue | None, new: Clue) -> bool:
    """Each model has one clue of each kind."""
    return old is not None and (isinstance(new, Named) or old.model == new.model)
