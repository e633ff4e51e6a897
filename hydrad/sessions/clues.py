"""What can be known of a session's window. `hydrad.windows.choose` weighs it.

The highest clue for the model in force decides. A newer clue replaces an older one of its kind.

    Clue             It is                                   It holds until
    --- the model in force ---------------------------------------------------------------------
    Named "chosen"   the model that the user selected        a restart, or three calls unrenewed
    Named "stand-in" a skill's or a fallback's, once it has  its turn ends
                     made more than three calls
    Named "called"   the model that the last call asked for
    --- its window -----------------------------------------------------------------------------
    Size "config"    the user's word to hydrad
    Size "stated"    written down by the agent
    Shown            the sizes that fit its own percentages  its set-up changes
    Size "answered"  its reply when asked                    its set-up changes
    Size "expected"  worked out from its rules
    --- corrections to the last two ------------------------------------------------------------
    Opening          the first call, which can widen it      a restart or a compaction
    Outgrown         a call too large for a guess
    Ceiling          the model's own window                  its set-up changes

Clues are dated in calls, not seconds: idleness ages nothing, and a replay gives the same result.
"""

from typing import Literal, NamedTuple

from msgspec import Struct

from hydrad.protocol.bounds import LARGEST
from hydrad.protocol.records import WindowSource

SizeKind = Literal["config", "stated", "answered", "expected"]


class Trigger(Struct, frozen=True, gc=False, omit_defaults=True):
    """Where a client compacts. It is a rule, so that it follows a corrected window."""

    reserve: int = 0  # kept free for the reply
    margin: int = 0  # kept free below the reserve
    share: float = 1.0  # of the window less the reserve
    limit: int | None = None  # in tokens, whatever the window

    def point(self, window: int) -> int:
        room = window - self.reserve
        return max(1, min(room - self.margin, round(room * self.share), self.limit or room))


class _Clue(Struct, frozen=True, kw_only=True, omit_defaults=True, tag=True, gc=False):
    model: str = ""  # in one spelling, which the agent picks; empty for every model
    at: int = 0  # how many calls the session had made; `Evidence.add` fills it in


class Named(_Clue, frozen=True):
    kind: Literal["chosen", "stand-in", "called"]
    spelling: str = ""  # as the user would list it in a registry
    exact: bool = True  # False if the id may have lost a suffix such as `[1m]`


class Size(_Clue, frozen=True):
    kind: SizeKind
    size: int
    source: WindowSource = "client"
    trigger: Trigger | None = None  # None if it never compacts, or nobody knows where
    widens_to: int = 0  # how far a large opening can widen it
    if_outgrown: int = 0  # the next size, should a call prove this one too small
    lowered_to: int | None = None  # a subagent's own limit, whatever its parent measured
    may_be_lower: bool = False  # it may have one that could not be found
    setup: str | None = None  # the user's settings behind it, in short; None until all are seen


class Shown(_Clue, frozen=True):
    used: int
    low: int
    high: int

    @classmethod
    def percentage(cls, model: str, used: int, pct: int) -> "Shown":
        """The windows in which `used` rounds half up to `pct`."""
        low = 1 if pct >= 100 else 200 * used // (2 * pct + 1) + 1
        high = LARGEST if pct <= 0 else 200 * used // (2 * pct - 1)
        return cls(used, low, high, model=model)

    def fits(self, size: int) -> bool:
        return self.low <= size <= self.high


class Ceiling(_Clue, frozen=True):
    size: int


class Outgrown(_Clue, frozen=True):
    used: int


class Opening(_Clue, frozen=True):
    fixed: int  # the tokens that no compaction could remove; 0 in a resumed session


class Pause(_Clue, frozen=True):
    """A restart or a switch of model, which the next percentage may not yet reflect."""

    used: int = 0  # the context that was first shown after it


Clue = Named | Size | Shown | Ceiling | Outgrown | Opening | Pause


class Window(NamedTuple):
    size: int
    source: WindowSource
    compacts_at: int | None = None
