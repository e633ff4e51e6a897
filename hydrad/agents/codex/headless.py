"""`codex exec`, taken apart so that its task can go on."""

from collections.abc import Collection, Sequence

from hydrad.agents.codex.arguments import SYNTAX
from hydrad.agents.interface.headless import Headless, Invocation
from hydrad.agents.shared.command_line import OPERAND, Arguments
from hydrad.errors import CannotGovern

_OF_ONE_SESSION = frozenset({"--last", "--all"})
_OF_THE_TASK = frozenset(
    "--json --experimental-json --output-last-message --output-schema --image --strict-config "
    "--sandbox --dangerously-bypass-approvals-and-sandbox --yolo --full-auto --approve-for-me "
    "--add-dir".split()
)
# No one switch turns its tools off, and none at all its patches. So it gets a sandbox too.
_TOOL_FEATURES = (
    "shell_tool unified_exec multi_agent multi_agent_v2 apps browser_use computer_use goals "
    "image_generation sleep_tool tool_suggest view_image"
).split()
_TOOLS_OFF = [f"--config=features.{name}=false" for name in _TOOL_FEATURES]
_TOOLS_OFF += ['--config=web_search="disabled"']


class Exec(Headless):
    def __init__(self, argv: Sequence[str]) -> None:
        self._program, self._given = argv[0], SYNTAX.parse(argv[1:])
        subcommand, *operands = self._given.operands or [""]
        if subcommand not in ("exec", "e") or operands[:1] == ["review"]:
            raise CannotGovern("needs a headless command with a task; use `codex exec`")
        if self._given.has("--worktree"):
            raise CannotGovern("cannot follow --worktree; start the run in a worktree")
        if resumes := operands[:1] in (["resume"], ["fork"]):
            operands = operands[1:][-1:] if self._given.has("--last") else operands[2:]
        self.task = "" if operands == ["-"] else "".join(operands)
        if resumes and self.task:
            self.input_timeout = 0
        self.streams = self._given.has("--json", "--experimental-json")

    def afresh(self, prompt: str) -> Invocation:
        return Invocation([*self._without(_OF_ONE_SESSION), "--", "-"], prompt)

    def resumed(self, session: str, prompt: str) -> Invocation:
        command = self._without(_OF_ONE_SESSION | {"--image"})  # the session has those already
        return Invocation([*command, "resume", session, "-"], prompt)

    def without_tools(self, session: str, prompt: str) -> Invocation:
        program, *words = self._without(_OF_ONE_SESSION | _OF_THE_TASK)
        argv = [program, *_TOOLS_OFF, *words, "--sandbox=read-only", "resume", session, "-"]
        return Invocation(argv, prompt)

    def with_bounded_retries(self, invocation: Invocation) -> Invocation:
        program, *words = invocation.argv
        bounded = "--config=features.unbounded_connection_retries=false"
        return invocation._replace(argv=[program, bounded, *words])

    def _without(self, names: Collection[str]) -> list[str]:
        """Return the command up to its task, less `names`. Options keep their side of `exec`."""
        at = [argument.name for argument in self._given].index(OPERAND)
        before, after = Arguments(self._given[:at]), Arguments(self._given[at:])
        return [self._program, *before.without(names), "exec", *after.without(names)]
