"""A budget for a script: counters that raise at their limits."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import cast

from hydrad.budget.limits import (
    BYTES,
    CALLS,
    COST,
    DEPTH,
    LIMITS,
    STEPS,
    TOKENS,
    DeadlineExceeded,
    Limit,
    Limits,
    Rule,
    StepLimitExceeded,
)
from hydrad.protocol.records import Counters


class Budget:
    """Counters and a deadline for a script. Each charge past a limit raises `LimitExceeded`.

    Unlike a run, a budget does not stay spent: after an exception, a charge that fits still
    succeeds. It is not thread-safe.
    """

    __slots__ = ("_clock", "_deadline", "_spent", "_start", "limits")

    def __init__(self, limits: Limits, clock: Callable[[], float] = time.monotonic) -> None:
        self.limits, self._clock, self._start = limits, clock, clock()
        self._spent: dict[str, float] = {x.counter: 0 for x in LIMITS if x.rule is not Rule.WATCH}
        self._deadline = math.inf if limits.timeout is None else self._start + limits.timeout

    @classmethod
    def start(
        cls, limits: Limits | None = None, clock: Callable[[], float] = time.monotonic
    ) -> "Budget":
        """Return a budget whose clock starts now, with the default limits if none are given."""
        return cls(limits or Limits(), clock)

    @property
    def steps(self) -> int:
        return int(self._spent[STEPS.counter])

    @property
    def capability_calls(self) -> int:
        return int(self._spent[CALLS.counter])

    @property
    def value_bytes(self) -> int:
        return int(self._spent[BYTES.counter])

    @property
    def recursion_depth(self) -> int:
        return int(self._spent[DEPTH.counter])

    @property
    def cost(self) -> float:
        return self._spent[COST.counter]

    @property
    def tokens(self) -> int:
        return int(self._spent[TOKENS.counter])

    def counters(self) -> Counters:
        """Return all the counters, with the seconds since the start as `elapsed`."""
        return cast(Counters, {**self._spent, "elapsed": round(self._clock() - self._start, 3)})

    def charge_step(self, n: int = 1) -> None:
        """Count steps, and raise if they pass their limit or the deadline has passed.

        This repeats `_charge` inline, because scripts call it in their inner loops.
        """
        if type(n) is not int or n < 0:
            STEPS.check("steps", n)
        self._spent["steps"] = steps = self._spent["steps"] + n
        maximum = self.limits.max_steps
        if maximum is not None and steps > maximum:
            raise StepLimitExceeded(maximum)
        if self._clock() >= self._deadline:
            self.check_deadline()

    def charge_capability_call(self, n: int = 1) -> None:
        """Count calls, and raise if they do not all fit. Only those that fit are counted."""
        self._charge(CALLS, n)

    def charge_value_bytes(self, n: int) -> None:
        """Count bytes, and raise if they pass their limit. Bytes are never released."""
        self._charge(BYTES, n)

    def charge_cost(self, dollars: float) -> None:
        """Count dollars, and raise if they pass their limit."""
        self._charge(COST, dollars)

    def charge_tokens(self, n: int) -> None:
        """Count tokens, and raise if they pass their limit."""
        self._charge(TOKENS, n)

    def enter_call(self) -> None:
        """Go one level deeper, or raise if that would pass the limit on recursion."""
        self._charge(DEPTH, self.recursion_depth + 1)

    def leave_call(self) -> None:
        self._spent[DEPTH.counter] = max(self.recursion_depth - 1, 0)

    @contextmanager
    def call(self) -> Iterator[None]:
        """Count one level of recursion for the length of a `with` block."""
        self.enter_call()
        try:
            yield
        finally:
            self.leave_call()

    def check_deadline(self) -> None:
        if self._clock() >= self._deadline:
            raise DeadlineExceeded(self.limits.timeout or 0)

    def remaining(self) -> float | None:
        """Return the seconds to the deadline, never negative, or None if there is no deadline."""
        return None if self.limits.timeout is None else max(self._deadline - self._clock(), 0.0)

    def _charge(self, limit: Limit, amount: float) -> None:
        limit.check(limit.counter, amount)
        maximum, spent = getattr(self.limits, limit.field), self._spent
        spent[limit.counter], fitted = limit.count(spent[limit.counter], amount, maximum)
        if not fitted:
            raise limit.error(maximum)
