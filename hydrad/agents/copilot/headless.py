"""`copilot -p`, taken apart so that its task can go on."""

from collections.abc import Sequence

from hydrad.agents.copilot.arguments import SYNTAX
from hydrad.agents.interface.headless import Headless, Invocation
from hydrad.errors import CannotGovern

_OF_ONE_SESSION = "--prompt", "--resume", "--continue", "--session-id", "--name"
_OF_OUTPUT_AND_TOOLS = (
    "--output-format --silent --share --share-gist --available-tools --attachment "
    "--autopilot --fleet --plan --mode"
).split()


class Prompt(Headless):
    input_timeout = 0

    def __init__(self, argv: Sequence[str]) -> None:
        self._program, self._given = argv[0], SYNTAX.parse(argv[1:])
        last = dict(self._given.pairs())
        if "--prompt" not in last:
            raise CannotGovern("needs a headless command; give the task with -p")
        self.task, self.streams = last["--prompt"], last.get("--output-format") == "json"

    def afresh(self, prompt: str) -> Invocation:
        return Invocation([self._program, *self._given.without(_OF_ONE_SESSION)], prompt)

    def resumed(self, session: str, prompt: str) -> Invocation:
        kept = self._given.without([*_OF_ONE_SESSION, "--attachment"])  # the session has those
        return Invocation([self._program, *kept, f"--resume={session}"], prompt)

    def without_tools(self, session: str, prompt: str) -> Invocation:
        kept = self._given.without([*_OF_ONE_SESSION, *_OF_OUTPUT_AND_TOOLS])
        own = f"--resume={session}", "--silent", "--available-tools=none"  # an empty list is all
        return Invocation([self._program, *kept, *own], prompt)
