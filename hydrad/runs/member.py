"""What a run keeps of one of its agents: the step that it is in, and the hooks that it has sent."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

REMEMBERED_HOOKS = 256  # of one step; a repeat of a hook comes within moments of the first


class Work(NamedTuple):
    """Steps that have ended, with their tool calls and the bytes that those returned."""

    steps: int = 0
    calls: int = 0
    output_bytes: int = 0


class Caller(NamedTuple):
    """The process that sent a hook. A client may have hydrad's hook registered several times."""

    via: str = ""  # the registration
    invocation: str = ""  # the same each time that one process tries again


class CountedHook(NamedTuple):
    """A hook that has been counted, kept so that a retry or a duplicate is not counted again."""

    digest: str
    callers: dict[str, str]  # the invocation of each registration that has sent it, in order


class Member(Struct, gc=False):
    """The state of one session in a run. Its stored form is `MemberState`, field for field."""

    # Where it stands in the run's tree of agents.
    client: tuple[int, int] | None = None  # its process
    level: int = 0  # how many agents stand above that process
    depth: int = 0  # the same, plus the subagents above it within the process
    stands_in: bool = False  # it works in its parent's place, as a review does
    # Its steps.
    hooked_at: float = 0.0
    steps: int = 0  # that have ended
    in_step: bool = False
    running_tools: int = 0  # let through in the open step
    spawning: int = 0  # those of them that start a subagent
    counted: list[CountedHook] = []  # the open step's calls, or else the last step's end
    compared: Work | None = None  # how much of its transcript has been compared with its hooks
    steps_before: int = 0  # in its transcript, when it was last between two steps
    has_output: bool = False  # one of its tools has been seen to return some
    empty_steps: int = 0  # that ended before that
    started_at: float = 0.0  # in the run
    responses_at_start: int = 0  # in its transcript
    # How its transcript stood at the hook for its latest step's end, or else at its first hook.
    step_ended_at: float = 0.0
    responses: int = 0  # in the transcript then
    late: int = 0  # steps that had ended, and were not in the transcript yet
    # Whether its responses show any usage.
    has_paid: bool = False  # the run has been charged tokens for it or for a subagent of it
    has_answered: bool = False
    unpaid_answers: int = 0
    advised: list[str] = []  # the topics of the advice that it has had

    def note_hook(
        self, client: tuple[int, int] | None, level: int, depth: int, stands_in: bool, at: float
    ) -> None:
        """Record where the agent stands in the run, as of a hook that it sent at the time `at`."""
        self.client, self.level, self.depth = client, level, depth
        self.stands_in, self.hooked_at = stands_in, at
        self.step_ended_at = self.step_ended_at or at

    def rejoin(self) -> None:
        """Forget how far the transcript was compared, as the session has worked outside the run."""
        self.compared, self.started_at, self.step_ended_at, self.late = None, 0.0, 0.0, 0

    def compare(self, work: Work) -> Work:
        """Return the work that the transcript has gained since the last call; none at the first."""
        before, self.compared = self.compared or work, work
        return Work(*(max(now - then, 0) for now, then in zip(work, before, strict=True)))

    def open_step(self) -> None:
        if not self.in_step:
            self.in_step, self.counted = True, []

    def start_tool(self, spawns: bool) -> None:
        self.running_tools += 1
        if spawns:
            self.spawning += 1

    def close_step(self, ended: int = 0) -> None:
        """Leave the open step, if there is one. `ended` is how many steps have run to their end."""
        self.steps += ended
        if not self.has_output:
            self.empty_steps += ended
        self.in_step, self.running_tools, self.spawning, self.counted = False, 0, 0, []

    def note_place_in_transcript(self, steps: int) -> None:
        """Remember the transcript's count of steps, if the agent is between two steps."""
        if not self.in_step:
            self.steps_before = steps

    def late_steps(self, responses: int, responded_at: float, and_one_more: bool = False) -> int:
        """Return how many steps the hooks have reported as ended, and the transcript lacks.

        `responses` and `responded_at` are the transcript's count and the time of its latest
        response. A response that is dated after a step's end shows that all the earlier ones have
        come. `and_one_more` includes a step whose hook is not counted yet.
        """
        if responded_at >= self.step_ended_at > 0:
            return 0
        return max(self.late + and_one_more - max(responses - self.responses, 0), 0)

    def note_step_end(self, responses: int, responded_at: float, at: float) -> None:
        """Record how the transcript stood when a hook reported the end of a step."""
        self.late = self.late_steps(responses, responded_at, and_one_more=True)
        self.responses, self.step_ended_at = responses, at

    def note_start(self, responses: int, at: float) -> None:
        """Record the responses that the transcript had before the agent started in the run."""
        if not self.started_at:
            self.started_at, self.responses_at_start, self.responses = at, responses, responses

    def note_output(self, size: int) -> None:
        self.has_output |= size > 0

    def has_counted(self, digest: str, caller: Caller) -> bool:
        """Tell whether a hook has been counted, as `is_repeat` does, but without recording it."""
        return any(
            hook.digest == digest and hook.callers.get(caller.via) in (None, caller.invocation)
            for hook in self.counted
        )

    def is_repeat(self, digest: str, caller: Caller) -> bool:
        """Tell whether a hook is a retry, or another registration's copy of a counted one.

        A copy is recorded, so that each registration is matched once. Another invocation from the
        same registration is a new call, however alike the two look.
        """
        alike = [hook.callers for hook in self.counted if hook.digest == digest]
        if any(callers.get(caller.via) == caller.invocation for callers in alike):
            return True
        for callers in alike:
            if caller.via not in callers:
                callers[caller.via] = caller.invocation
                return True
        return False

    def remember(self, digest: str, caller: Caller) -> None:
        """Record a hook as counted, for `is_repeat`."""
        hook = CountedHook(digest, {caller.via: caller.invocation})
        self.counted = [*self.counted[-REMEMBERED_HOOKS:], hook]

    def other_registration_will_deny(self, digest: str, caller: Caller) -> bool:
        """Tell whether to leave the denial of a call to the registration that came first.

        Of several calls that look alike, two registrations might each deny a different one. One
        denial is enough to stop a call, so that would stop more calls than the limit asks.
        """
        first = next((hook for hook in self.counted if hook.digest == digest), None)
        return first is not None and next(iter(first.callers)) != caller.via

    def note_tokens(self) -> None:
        self.has_paid = True

    def note_answer(self) -> None:
        self.has_answered = True
        if not self.has_paid:
            self.unpaid_answers += 1

    def note_advice(self, topics: Iterable[str]) -> None:
        self.advised = [*dict.fromkeys([*self.advised, *topics])]

    def forget_advice(self, topics: Iterable[str]) -> None:
        """Allow advice on these topics again."""
        forgotten = set(topics)
        self.advised = [topic for topic in self.advised if topic not in forgotten]
