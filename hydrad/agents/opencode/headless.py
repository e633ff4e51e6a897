"""`opencode run`, taken apart so that its task can go on."""

from collections.abc import Sequence

from hydrad.agents.interface.headless import Headless, Invocation
from hydrad.agents.shared.yargs import YargsSyntax
from hydrad.errors import CannotGovern

SYNTAX = YargsSyntax(
    aliases={"c": "continue", "f": "file", "i": "interactive", "m": "model", "s": "session"},
    with_value=frozenset(
        "agent attach command dir format hostname log-level model p password port prompt session "
        "title u username variant".split()
    ),
    with_list=("file",),
)

_OF_ONE_SESSION = "continue", "session", "fork"
_OF_THE_TASK = "file", "format", "thinking", "title"
# A tool that is denied outright is not offered. A compaction would be followed by another call.
_ONLY_WORDS = {"OPENCODE_PERMISSION": '{"*":"deny"}', "OPENCODE_DISABLE_AUTOCOMPACT": "1"}


class Run(Headless):
    def __init__(self, argv: Sequence[str]) -> None:
        self._start, self._given = [argv[0], "run"], SYNTAX.parse(argv[1:])
        subcommand, *message = self._given.operands or [""]
        if subcommand != "run" or self._given.switch("interactive"):
            raise CannotGovern("needs a headless command; use `opencode run`")
        if self._given.has("command"):
            raise CannotGovern("needs the task in words, not --command")
        self.task = " ".join(message)
        self.streams = self._given.values("format")[-1:] == ["json"]

    def afresh(self, prompt: str) -> Invocation:
        return Invocation([*self._start, *self._given.without(_OF_ONE_SESSION)], prompt)

    def resumed(self, session: str, prompt: str) -> Invocation:
        kept = self._given.without([*_OF_ONE_SESSION, "file"])  # the session has those already
        return Invocation([*self._start, *kept, f"--session={session}"], prompt)

    def without_tools(self, session: str, prompt: str) -> Invocation:
        kept = self._given.without(_OF_ONE_SESSION + _OF_THE_TASK)
        return Invocation([*self._start, *kept, f"--session={session}"], prompt, _ONLY_WORDS)
