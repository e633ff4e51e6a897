"""`codex exec`, for a hand-off."""

from collections.abc import Collection, Sequence

from hydrad.agents.codex.arguments import each_argument
from hydrad.agents.interface.headless import Headless, Invocation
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
        self._program, self._arguments = argv[0], list(each_argument(argv[1:]))
        names = {name for name, _ in self._arguments}
        subcommand, *operands = [value for name, value in self._arguments if not name] or [""]
        if subcommand not in ("exec", "e") or operands[:1] == ["review"]:
            raise CannotGovern("--handoffs needs a headless command with a task; use `codex exec`")
        if "--worktree" in names:
            raise CannotGovern("--handoffs cannot follow --worktree; start the run in a worktree")
        if resumes := operands[:1] in (["resume"], ["fork"]):
            operands = operands[1:][-1:] if "--last" in names else operands[2:]
        self.task = "" if operands == ["-"] else "".join(operands)
        if resumes and self.task:
            self.input_patience = 0
        self.streams = bool(names & {"--json", "--experimental-json"})

    def afresh(self, prompt: str) -> Invocation:
        return Invocation([*self._without(_OF_ONE_SESSION), "--", "-"], prompt)

    def without_tools(self, session: str, prompt: str) -> Invocation:
        program, *words = self._without(_OF_ONE_SESSION | _OF_THE_TASK)
        argv = [program, *_TOOLS_OFF, *words, "--sandbox=read-only", "resume", session, "-"]
        return Invocation(argv, prompt)

    def _without(self, names: Collection[str]) -> list[str]:
        """Up to the task. Each option stays on its side of `exec`."""
        words, is_past_exec = [self._program], False
        for name, value in self._arguments:
            if not name and not is_past_exec:
                words.append("exec")
                is_past_exec = True
            elif name and name not in names:
                words.append(f"{name}={value}" if value else name)
        return words
