"""`copilot -p`, for a hand-off."""

from collections.abc import Collection, Sequence

from hydrad.agents.interface.headless import Headless, Invocation
from hydrad.errors import CannotGovern

_LONG = {
    "-p": "--prompt",
    "-i": "--interactive",
    "-r": "--resume",
    "-n": "--name",
    "-s": "--silent",
}
_OF_ONE_SESSION = "--prompt", "--resume", "--continue", "--session-id", "--name"
_OF_OUTPUT_AND_TOOLS = (
    "--output-format --silent --share --share-gist --available-tools --attachment "
    "--autopilot --fleet --plan --mode"
).split()


class Prompt(Headless):
    input_patience = 0

    def __init__(self, argv: Sequence[str]) -> None:
        self._program, self._options = argv[0], _options_in(argv[1:])
        if (task := self._value("--prompt")) is None:
            raise CannotGovern("--handoffs needs a headless command; give the task with -p")
        self.task, self.streams = task, self._value("--output-format") == "json"

    def afresh(self, prompt: str) -> Invocation:
        return Invocation([self._program, *self._without(_OF_ONE_SESSION)], prompt)

    def without_tools(self, session: str, prompt: str) -> Invocation:
        kept = self._without([*_OF_ONE_SESSION, *_OF_OUTPUT_AND_TOOLS])
        own = f"--resume={session}", "--silent", "--available-tools=none"  # an empty list is all
        return Invocation([self._program, *kept, *own], prompt)

    def _value(self, wanted: str) -> str | None:
        for name, words in reversed(self._options):
            if name == wanted:
                return words[1] if words[1:] else words[0].partition("=")[2]
        return None

    def _without(self, names: Collection[str]) -> list[str]:
        return [word for name, words in self._options if name not in names for word in words]


def _options_in(words: Sequence[str]) -> list[tuple[str, list[str]]]:
    """Each by its long name, with its words. The client has no operands, only values."""
    options: list[tuple[str, list[str]]] = []
    for word in words:
        is_prompt = bool(options) and options[-1][1] in (["-p"], ["--prompt"])
        if options and (is_prompt or not word.startswith("-")):
            options[-1][1].append(word)
        else:
            flag = word.partition("=")[0]
            options.append((_LONG.get(flag, flag), [word]))
    return options
