"""A request and its answer, whatever the API."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

OUTPUT, REASONING = 40, 15  # tokens in every response; the reasoning is part of the output
SUMMED_UP = "All is summed up."  # in each summary


@dataclass
class Step:
    tools: list = field(default_factory=list)  # (name, input); a text is the input of a custom tool
    used: int = 20_000  # the context, as the client counts it
    text: str = "done"
    tool_id: str | None = None  # for every call, as some backends do
    cache_write: int = 0  # only the Messages API has these
    status: int = 200  # any other is an error, with `text` as its message
    error: dict = field(default_factory=dict)  # more fields for an error
    headers: dict = field(default_factory=dict)
    hits_cache: bool = True  # False charges the whole context as fresh input
    held_until: threading.Event | None = None  # no byte of the answer is sent before it is set
    then: Callable | None = None  # called as it is served, so as to affect the very next request


class Request(NamedTuple):
    model: str
    conversation: list
    said: list  # the text of each of the user's messages
    is_aside: bool  # a title, or some other call that is no step of the agent
    is_streamed: bool


class Usage(NamedTuple):
    """As in hydrad's `spend`, the four do not overlap."""

    input: int
    cache_write: int
    cache_read: int
    output: int

    @property
    def prompt(self):
        return self.input + self.cache_write + self.cache_read


class Answer(NamedTuple):
    """A line of the ledger."""

    number: int
    kind: str  # "step", "summary", "aside" or "error"
    model: str
    step: Step
    usage: Usage

    def calls(self, prefix):
        for index, (name, input) in enumerate(self.step.tools):
            yield self.step.tool_id or f"{prefix}_{self.number}_{index}", name, input


def text_of(content):
    if isinstance(content, str):
        return content
    return " ".join(p.get("text") or p.get("encrypted_content") or "" for p in content or ())


def said_in(messages, content="content"):
    return [text_of(m.get(content)) for m in messages if m.get("role") == "user"]
