"""The next call's context, and the chance that one of the next three reaches the line.

What is on disk but not yet in a call is *pending*, and gives `next_used`. The *reach* is the median
of what three calls add on top of that. The risk is one half where the reach equals the headroom,
and has a heavy tail beyond. docs/contributing/forecast.md has the method and the measurements.

This code runs on every row of every transcript. It writes `2.0` beside a float, and `if` rather
than `min` or `max`, because CPython does those several times as fast.
"""

from math import ceil

from msgspec import Struct

from hydrad.context.mode import EMERGENCY_PCT
from hydrad.protocol.records import Forecast
from hydrad.sessions.coefficients import Coefficients
from hydrad.sessions.observations import Call, Input, Output, Text
from hydrad.system.structs import fast_assignment
from hydrad.system.times import to_seconds

LINE = (EMERGENCY_PCT - 0.5) / 100  # percentages round half up
CEILING = 0.995  # the client may still drop what is pending
OFFSET = 300.0  # added to a growth before its power is taken, so that a tiny one says little

# Where the session is between two calls. From ANSWERED on, the next call's input is known.
RESPONDING, TURN_ENDED, ANSWERED, PROMPTED = STAGES = range(4)

_DENSITY: dict[Text, float] = {"prose": 0.9, "code": 1.0, "listing": 1.1}  # tokens, against code's
_FRAME_BYTES = 35  # around each result or attachment
_IMAGE_BYTES = 4000  # as dear as this much text
_ANSWER_BYTES_PER_TOKEN = 3.5
_TOOL_CALL_BYTES_PER_TOKEN = 3.0
_TOOL_CALL_TOKENS = 60.0
_TELLING_BYTES = 1000  # less than this says more about the overhead than about the tokenizer

# What is assumed of a new session's growth.
_USUAL_TYPICAL = 2500.0  # high, as a session starts by reading
_USUAL_JITTER = 0.5

_UNEVEN_JITTER = 0.4
_IDLE_SECONDS = 300.0


@fast_assignment
class Forecaster(Struct, gc=False, array_like=True):
    """One session's forecast. Its fields are its whole state."""

    bytes_per_token: float  # the agent's usual at first, then learnt
    coefficients: Coefficients = Coefficients()

    # How bytes become tokens.
    bytes_weighed: int = 4000  # the evidence for `bytes_per_token`, counting the default
    overhead: float = 0.0  # tokens a call that no row shows

    # Since the latest call.
    used: int = 0
    stage: int = RESPONDING
    output_guess: float = 0.0
    output_tokens: float = 0.0
    input_bytes: int = 0
    early_bytes: int = 0  # the part of the input that belongs to the call after next

    # Growth a call, since the history restarted.
    last_call: int = 0
    samples: int = 0
    typical: float = _USUAL_TYPICAL  # geometric mean of the last five or so
    drift: float = 0.0  # mean change of the last two hundred or so; 0 until there is growth
    latest: int = 0
    jitter: float = _USUAL_JITTER  # by what share the last few differed from the one before
    steady: float = 0.0  # the growth that an even climb vouches for

    # Seconds a call, while the agent works.
    busy_since: float | None = None
    pace: float | None = None

    def call(self, call: Call) -> None:
        if 0 < self.last_call < call.used:
            self._learn_growth(call.used - self.last_call)
        if self.samples:
            self._learn_drift(call.used - self.last_call)
        self._learn_pace(to_seconds(call.time))
        early = self.early_bytes
        self._move_to(call.used)
        self.last_call = call.used
        if early:
            self.input_bytes, self.stage = early, ANSWERED

    def output(self, block: Output) -> None:
        if block.tool:
            self.output_guess += block.size / _TOOL_CALL_BYTES_PER_TOKEN + _TOOL_CALL_TOKENS
        else:
            self.output_guess += block.size / _ANSWER_BYTES_PER_TOKEN
        guess, tokens = self.output_guess, float(block.tokens)
        # A count far under the text's size is a placeholder.
        self.output_tokens = tokens if 2.0 * tokens > guess else guess
        self.stage = TURN_ENDED if block.ends_turn else RESPONDING

    def input(self, item: Input) -> None:
        size = int(_DENSITY[item.text] * item.size) + item.images * _IMAGE_BYTES
        if not item.prompt:
            size += _FRAME_BYTES
        self.input_bytes += size
        if item.early:
            self.early_bytes += size
        if item.prompt:
            self.stage, self.busy_since = PROMPTED, to_seconds(item.time)
        elif self.stage == RESPONDING:
            self.stage = ANSWERED

    def level(self, used: int) -> None:
        """The context is `used`. A status line repeats itself, which leaves what is pending."""
        if used != self.used:
            self._move_to(used)

    def restart(self) -> None:
        """The history has restarted: earlier growth must not keep the mode raised."""
        self.last_call = self.samples = self.latest = 0
        self.typical, self.jitter = _USUAL_TYPICAL, _USUAL_JITTER
        self.drift = self.steady = 0.0

    def is_uneven(self) -> bool:
        """The last few calls grew by unlike amounts: a burst, not a climb."""
        return self.samples > 0 and self.jitter > _UNEVEN_JITTER

    def forecast(self, line: float) -> Forecast:
        """Forecast the next calls. `line` is the context to warn of, in tokens."""
        pending = self.output_tokens + self.input_bytes / self.bytes_per_token + self.overhead
        next_used = self.used + int(pending)
        headroom = line - next_used
        calls: int | None
        if headroom <= 0.0:
            risk, calls = CEILING, 1 if self.used < line else 0
        else:
            fit = self.coefficients
            reach = (
                fit.scales[self.stage]
                * self.typical**fit.growth_power
                * (pending + OFFSET) ** fit.pending_power
            )
            # Real bursts die down, and the fit expects that. A climb that stays even is believed.
            drift, steady = self.drift, self.steady
            if steady:
                climb = 3.0 * steady - pending if pending < steady else 2.0 * steady
                reach = climb if climb > reach else reach
            risk = CEILING / (1.0 + (headroom / reach) ** fit.steepness)
            if not self.samples:
                calls = None
            elif headroom > reach:
                calls = 3 + ceil((headroom - reach) / (steady if steady > drift else drift))
            elif self.stage < ANSWERED:
                calls = ceil(3.0 * headroom / reach)
            else:
                calls = 1 + ceil(2.0 * headroom / reach)
        pace = self.pace
        seconds = None if calls is None or pace is None else ceil(calls * pace)
        return {"next_used": next_used, "risk": risk, "calls_left": calls, "seconds_left": seconds}

    def _move_to(self, used: int) -> None:
        if self.last_call and used > self.used:
            self._learn_sizes(used - self.used)
        self.used, self.stage = used, RESPONDING
        self.output_guess = self.output_tokens = 0.0
        self.input_bytes = self.early_bytes = 0

    def _learn_sizes(self, growth: int) -> None:
        """Each step is bounded: the client adds and drops things that no row shows."""
        size = self.input_bytes - self.early_bytes
        expected = size / self.bytes_per_token
        error = growth - self.output_tokens - expected - self.overhead
        if size > _TELLING_BYTES:
            weight = size if size < 5000 else 5000
            weighed = self.bytes_weighed + weight
            self.bytes_weighed = weighed if weighed < 30_000 else 30_000
            share = _clamp(error / expected, -0.3, 0.3)
            learnt = self.bytes_per_token / (1.0 + share * weight / self.bytes_weighed)
            self.bytes_per_token = _clamp(learnt, 1.0, 8.0)
        else:  # a running median: a step towards the sample, however far off that is
            step = 4.0 + self.overhead / 10.0
            overhead = self.overhead + _clamp(error, -step, step)
            self.overhead = overhead if overhead > 0.0 else 0.0

    def _learn_growth(self, growth: int) -> None:
        if latest := self.latest:
            change = 1.0 - (growth / latest if growth < latest else latest / growth)
            self.jitter = jitter = (self.jitter + change) / 2.0
            self.steady = growth * (1.0 - (3.0 * jitter) ** 2.0) if 3.0 * jitter < 1.0 else 0.0
        self.latest = growth
        self.samples += 1
        self.typical *= ((growth + OFFSET) / self.typical) ** 0.2

    def _learn_drift(self, change: int) -> None:
        """Falls count too: some clients drop old reasoning or search results as they go."""
        drift = self.drift or self.coefficients.usual_growth
        step = _clamp(float(change), -5.0 * drift, 5.0 * drift)
        count = self.samples + 15  # a session's first calls say little about the long run
        drift += (step - drift) / (count if count < 200 else 200)
        self.drift = drift if drift > 1.0 else 1.0  # it is a divisor

    def _learn_pace(self, now: float | None) -> None:
        """A prompt restarts the clock, so the wait for a person is left out."""
        since, self.busy_since = self.busy_since, now
        if now is None or since is None or not 0.0 < (step := now - since) < _IDLE_SECONDS:
            return
        # A short wait at a permission dialog looks like a slow tool, so one step counts for little.
        pace = self.pace or step
        self.pace = pace + (_clamp(step, 0.0, 4.0 * pace) - pace) / 10.0


def _clamp(value: float, lowest: float, highest: float) -> float:
    if value < lowest:
        return lowest
    return highest if value > highest else value
