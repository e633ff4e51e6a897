"""`claude -p`, taken apart so that its task can go on."""

from collections.abc import Sequence

from hydrad.agents.claude_code.arguments import SYNTAX
from hydrad.agents.interface.headless import Headless, Invocation
from hydrad.errors import CannotGovern

_OF_ONE_SESSION = frozenset(
    "-c --continue -r --resume --fork-session --session-id --from-pr --teleport "
    "--resume-session-at".split()
)
_OF_THE_FIRST_PROMPT = frozenset({"--file"})  # a second download would undo the agent's edits
_OF_OUTPUT_AND_TOOLS = frozenset(
    "--output-format --json-schema --include-partial-messages --include-hook-events "
    "--forward-subagent-text --prompt-suggestions --tools --mcp-config --permission-prompt-tool "
    "--brief --chrome".split()
)


class Print(Headless):
    input_timeout = 3.0

    def __init__(self, argv: Sequence[str]) -> None:
        self._program, self._given = argv[0], SYNTAX.parse(argv[1:])
        given, operands = dict(self._given.pairs()), self._given.operands
        if not given.keys() & {"-p", "--print"}:
            raise CannotGovern("needs a headless command; add -p")
        if given.get("--input-format") == "stream-json":
            raise CannotGovern("needs one task, not --input-format stream-json")
        if given.keys() & {"-w", "--worktree"}:
            raise CannotGovern("cannot follow --worktree; start the run in a worktree")
        if len(operands) > 1:
            raise CannotGovern(
                "cannot tell which argument is the task; quote it, and write each "
                "option as --name=value"
            )
        self.task = "".join(operands)
        self.streams = given.get("--output-format") == "stream-json"

    def afresh(self, prompt: str) -> Invocation:
        return Invocation([self._program, *self._given.without(_OF_ONE_SESSION)], prompt)

    def resumed(self, session: str, prompt: str) -> Invocation:
        kept = self._given.without(_OF_ONE_SESSION | _OF_THE_FIRST_PROMPT)
        return Invocation([self._program, *kept, f"--resume={session}"], prompt)

    def without_tools(self, session: str, prompt: str) -> Invocation:
        kept = self._given.without(_OF_ONE_SESSION | _OF_THE_FIRST_PROMPT | _OF_OUTPUT_AND_TOOLS)
        own = f"--resume={session}", "--tools=", "--strict-mcp-config"
        return Invocation([self._program, *kept, *own], prompt)
