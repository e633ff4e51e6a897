"""Messages in the form of Google's API, a list of parts, as Gemini CLI and Qwen Code store them."""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise

from msgspec import Raw, Struct

from hydrad.agents.interface.reading import Parsed
from hydrad.agents.shared.content import is_empty_text
from hydrad.agents.shared.tools import call_digest, keep_until_result, result_digest
from hydrad.sessions.observations import Input, Observation, Output, Text, Tool, Turn

_LABELS = ("description",)
_PROCESS_GROUP = re.compile(rb"Process Group PGID: \d+")  # in each output of the shell
_RESULT_TEXT: dict[str, Text] = {
    **dict.fromkeys(("run_shell_command", "grep_search", "glob", "list_directory"), "listing"),
    **dict.fromkeys(("invoke_agent", "agent"), "prose"),
}


class FunctionCall(Struct, gc=False):
    id: str = ""
    name: str = ""
    args: Raw = Raw()


class FunctionResponse(Struct, gc=False):
    class Response(Struct, gc=False):
        output: Raw = Raw()
        error: Raw = Raw()

    id: str = ""
    name: str = ""
    response: Response | None = None
    parts: list[Raw] | None = None  # pictures

    @property
    def text(self) -> Raw:
        return (self.response.output or self.response.error) if self.response else Raw()

    @property
    def size(self) -> int:
        return max(len(self.text) - 2, 0)


class Part(Struct, gc=False, rename="camel"):
    text: Raw = Raw()
    inline_data: Raw = Raw()
    function_call: FunctionCall | None = None
    function_response: FunctionResponse | None = None


def calls_in(parts: Iterable[Part]) -> list[FunctionCall]:
    return [part.function_call for part in parts if part.function_call]


def any_named(calls: Iterable[FunctionCall], names: Collection[str]) -> bool:
    return any(call.name in names for call in calls)


def results_in(parts: Iterable[Part]) -> list[FunctionResponse]:
    return [part.function_response for part in parts if part.function_response]


def text_size(parts: Iterable[Part]) -> int:
    return sum(len(part.text) for part in parts)


def prompt(time: str, parts: Sequence[Part]) -> Input:
    images = sum(bool(part.inline_data) for part in parts)
    return Input(time, text_size(parts), images, prompt=True, text="prose")


def drop_early_ends(parsed: Parsed) -> None:
    """Keep a turn working if its response was written before its tool calls.

    The client may write a response without its calls, which follow at once in another row.
    """
    for at, ((number, found), (_, following)) in enumerate(pairwise(parsed)):
        if found and following and type(following[0]) is Output:
            first, last = found[-1], following[-1]
            if (
                type(first) is Turn
                and type(last) is Turn
                and first.state != last.state in ("working", "waiting")
            ):
                parsed[at] = number, (*found[:-1], Turn(first.time, "working"))


class OpenCalls(Struct, gc=False):
    """Tool calls that await their results."""

    digests: dict[str, int] = {}  # by id

    def request(self, time: str, tokens: int, calls: Sequence[FunctionCall]) -> list[Observation]:
        """Remember a response's tool calls, and return their outputs.

        `tokens` are those of the whole response.
        """
        for call in calls:
            keep_until_result(self.digests, call.id, call_digest(call.name, call.args, _LABELS))
        return [Output(time, tokens, len(call.args), call.id or None) for call in calls]

    def answer(self, time: str, results: Sequence[FunctionResponse]) -> list[Observation]:
        found: list[Observation] = []
        for result in results:
            text = _RESULT_TEXT.get(result.name, "code")
            found.append(Input(time, result.size, len(result.parts or ()), text=text))
            if (call := self.digests.pop(result.id, None)) is not None:
                digest = result_digest(_PROCESS_GROUP.sub(b"", result.text))
                found.append(Tool(time, call, digest, is_empty_text(result.text)))
        return found
