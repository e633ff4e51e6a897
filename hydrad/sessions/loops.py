"""Noticing that an agent does the same thing over and over, from digests and in constant memory."""

from msgspec import Struct

from hydrad.system.structs import fast_assignment

LONGEST_CYCLE = 4  # tool calls
LOOPING_AT = 4  # times running


@fast_assignment
class Loops(Struct, gc=False, array_like=True):
    recent: list[int] = []  # the latest calls, each with its result; the newest is first
    # For each length of cycle, how many calls running have equalled the one that far back.
    matches: list[int] = []
    repeats: int = 0  # the times running that a call or a cycle has occurred; 0 unless it recurs
    waits: int = 0  # how many of the latest calls only waited

    def add(self, call: int, result: int) -> None:
        """A negative `call` only waits for other work. A cycle of nothing else is no loop."""
        self.waits = self.waits + 1 if call < 0 else 0
        step, recent = hash((call, result)), self.recent  # the same in every process, for numbers
        if step in recent:
            before = self.matches + [0] * LONGEST_CYCLE
            self.matches = [before[i] + 1 if old == step else 0 for i, old in enumerate(recent)]
            cycles = enumerate(self.matches[self.waits :], self.waits + 1)
            again = max((count // length for length, count in cycles), default=0)
            self.repeats = again + 1 if again else 0
        elif self.matches:
            self.matches, self.repeats = [], 0
        recent.insert(0, step)
        del recent[LONGEST_CYCLE:]

    def reset(self) -> None:
        self.recent, self.matches, self.repeats, self.waits = [], [], 0, 0
